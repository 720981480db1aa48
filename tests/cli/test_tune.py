import json

import numpy as np
import pytest

import featurecache as fc
from featurecache import tuner
from featurecache.datasets.generated import RECIPES, Recipe
from featurecache.samplers import setting, tuning
from featurecache.stores.kernels import rows_ahead
from tests.helpers import epoch, make_loader, table


@pytest.fixture(autouse=True)
def file(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEATURECACHE_TUNING", str(tmp_path / "tuning.json"))
        yield tmp_path / "tuning.json"
    tuning.reload()


def test_setting_a_field_replaces_it_alone_and_reaches_the_kernels(cli, file):
    file.write_text('{"format": 1, "overrides": {"sm_90": {"fill.warps": 8}}}')
    tuning.reload()
    cli("tune", "--set", "gather.prefetch=24", "sample.lag=48"), cli("tune", "--set", "gather.prefetch=192")
    assert (rows_ahead(8), setting("sample.lag")) == (192, 48)
    assert cli("tune", "--show")[1].splitlines()[3].split()[-2:] == ["96", "48"]
    for bad in ("sample.lag=-1", "sample.lagg=48", "sample.lag"):
        assert cli("tune", "--set", "gather.prefetch=24", bad)[0] == 1 and rows_ahead(8) == 192
    assert json.loads(file.read_text())["overrides"]["sm_90"] == {"fill.warps": 8}
    cli("tune", "--reset")
    assert (rows_ahead(8), setting("sample.lag")) == (96, 96)


@pytest.mark.parametrize(
    "content", ["", "[]", "\x00", '{"format": 2}', '{"format": 1, "overrides": {"a": {"sample.lag": -5}}}']
)
def test_a_damaged_file_is_reported_and_kept(file, content):
    file.write_text(content)
    with pytest.warns(UserWarning, match=r"tuning\.json is damaged"):
        tuning.reload()
    assert setting("sample.lag") == 96
    tuning.store({"sample.lag": 48})
    assert setting("sample.lag") == 48 and file.with_name("tuning.json.old").read_text() == content


@pytest.mark.parametrize("sampler", [fc.NeighborSampler([9, 9]), fc.LaborSampler([9, 9])])
@pytest.mark.parametrize("end", [0, -1])
def test_settings_change_no_batch(sampler, end, device):
    expected = epoch(make_loader(table(), sampler=sampler))
    with tuning.trying({name: choices[end] for name, (_, choices) in tuning.SETTINGS.items()}):
        assert epoch(make_loader(table(), sampler=sampler, cache=50, threads=None, device=device)) == expected


@pytest.mark.parametrize(
    ("gain", "noise", "winner"), [(0.2, 0.02, 48), (0, 0.1, None), (0.05, 0.2, None), (0.01, 0, None)]
)
def test_only_a_gain_beyond_the_noise_wins(monkeypatch, gain, noise, winner):
    clock, rng = [0.0], np.random.default_rng(0)

    def work():
        clock[0] += (1 - gain * (setting("sample.lag") == 48)) * rng.lognormal(0, noise)

    monkeypatch.setattr(tuner, "perf_counter", lambda: clock[0])
    assert {tuner.best_value("sample.lag", work)[0] for _ in range(20)} == {winner}


def test_every_setting_is_measured(cli, monkeypatch):
    monkeypatch.setitem(RECIPES, "social-like", Recipe(300, 3000, 4, 0.3, 3, 0.5))
    monkeypatch.setattr(tuner, "_SCREENING", 1), monkeypatch.setattr(tuner, "_CONFIRMING", 2)
    status, output, _ = cli("tune")
    assert status == 0 and all(f"{name}: " in output for name in tuning.DEFAULTS["cpu"])
