import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

from featurecache.cli import main

os.environ["FEATURECACHE_TUNING"] = str(Path(__file__).with_name("no-overrides.json"))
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


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and returns its status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run
