import subprocess
import sys

from featurecache.samplers.kernels.csc import count_kernel

READ_ONLY = """
import numba.core.caching, featurecache

def refuse(_):
    raise PermissionError

numba.core.caching._CacheLocator.ensure_cache_path = refuse
print(featurecache.Graph.from_edges([[0], [1]]))
"""


def test_kernels_run_where_no_folder_can_be_written_to():
    assert "edges=1" in subprocess.check_output([sys.executable, "-c", READ_ONLY], text=True)


def test_processes_never_write_the_same_kernel_file():
    script = (
        f"from {count_kernel.__module__} import count_kernel as k; print(k._cache._cache_file._data_name(1))"
    )
    theirs = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    assert theirs != count_kernel._cache._cache_file._data_name(1)
