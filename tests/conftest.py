import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def data_file():
    folder = os.environ.get("FEATURECACHE_DATA")
    if not folder:
        pytest.skip("FEATURECACHE_DATA does not name a folder of real graphs")
    return lambda name: Path(folder) / f"{name}.npz"


@pytest.fixture
def real_graph(data_file):
    return lambda name: dict(np.load(data_file(name)))
