import json
import subprocess
import sys

import numpy as np
import pytest

from featurecache.fill.cpu import CpuLane
from featurecache.monitor import open_runs
from tests.helpers import EDGES, table

SMALL = ["--fanouts", "4,3", "--batch-size", 16, "--batches", 8]
HEADER = "OP State,Input Shapes,Input Data Types,Input Formats,Duration(us)\n"
TYPES = "DT_BF16;DT_BF16;DT_BF16;DT_BF16;INT32,ND;ND;ND;ND;ND,3.5\n"
GOOD = f'dynamic,"""4,8,128;4,8,128;10,16,8,128;10,16,8,128;4""",{TYPES}'


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "featurecache", "bench", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--json" in done.stdout and not {"torch", "numpy"} & set(done.stderr.split())


def test_a_sweep_is_recorded_and_replays(cli, tmp_path, device):
    np.savez(data := tmp_path / "a.npz", edge_index=EDGES, x=table())
    options = ["--json", "--record", tmp_path / "calls.csv", "--log", tmp_path / "runs", "--device", device]
    results = json.loads(cli("bench", data, *SMALL, *options)[1])["results"]
    rates = {(r["sampler"], r["cache"], r["policy"]): r["miss_rate"] for r in results}
    assert len(rates) == len(open_runs(tmp_path / "runs")) == 14
    assert (
        1
        == rates["labor", None, None]
        > rates["labor", "5%", "lookahead"]
        > rates["labor", "20%", "lookahead"]
    )
    status, output, _ = cli("replay", tmp_path / "calls.csv", "--device", device)
    assert status == 0 and output.count(": assemble") == output.count(": admit") > 8


def test_bench_needs_no_data_and_takes_typed_graphs(cli, data_file):
    for data in ([], [data_file("imdb")]):
        status, output, _ = cli("bench", *data, *SMALL, "--caches", "none", "--samplers", "neighbor")
        assert status == 0 and "100.0%" in output.splitlines()[-1]


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ("9,1,2;9,1,2;2,4,1,2;2,4,1,2;9", "9 tokens, but only 8 slots"),
        ("4,1,2;4,1,2;2,4,1,2;4", "has 5 inputs"),
        ("4,8,128;4,8,128;1000000,1000,8,128;1000000,1000,8,128;4", "are free"),
        ("4,1,2;4,1,2;2,4,1,3;2,4,1,2;4", "does not fit"),
        ("4,1,2;4,1,2;2,4,1,2;2,4,1,2;3", "for each of 4 tokens"),
        ("4,1,2;4,1,2;2,-4,1,2;2,4,1,2;4", "must be like"),
    ],
)
def test_a_bad_row_is_refused_and_the_others_run(cli, tmp_path, shapes, cause):
    (tmp_path / "a.csv").write_text(f'{HEADER}{GOOD}\ndynamic,"{shapes}",{TYPES}{GOOD}')
    status, output, errors = cli("replay", tmp_path / "a.csv")
    assert status == 1 and "2 of 3 rows" in output and "row 2 (line 4)" in errors and cause in errors


def test_a_file_from_a_spreadsheet_replays(cli, tmp_path):
    rows = 'Kernels;;\r\ninput shapes ;Input Data Types;Input Formats\r\n;;\r\n"1,2;1,2;2,4,2;2,4,2;1";'
    (tmp_path / "a.csv").write_text(rows + '"FLOAT;FLOAT;FLOAT;FLOAT;INT64";"ND;ND;ND;ND;ND"', "utf-8-sig")
    assert "1 of 1 rows" in cli("replay", tmp_path / "a.csv")[1]


def test_a_wrong_kernel_fails_the_check(cli, tmp_path, monkeypatch):
    admit = CpuLane.admit
    monkeypatch.setattr(CpuLane, "admit", lambda lane, a, b, c, d: admit(lane, a, b, c, d.flip(0)))
    (tmp_path / "a.csv").write_text(HEADER + GOOD)
    status, _, errors = cli("replay", tmp_path / "a.csv", "--device", "cpu")
    assert status == 1 and "wrong rows" in errors
