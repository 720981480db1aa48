"""Every setting that changes a kernel's speed and nothing else, and this machine's overrides."""

import json
import os
import platform
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from llvmlite import binding

FORMAT = 1


class Setting(NamedTuple):
    default: int
    choices: tuple[int, ...]


_WARPS = Setting(4, (2, 4, 8))
DEFAULTS: dict[str, dict[str, Setting]] = {
    "cpu": {
        "build.prefetch": Setting(64, (16, 32, 64, 128)),  # distances are in items
        "sample.prefetch": Setting(32, (16, 32, 64, 128)),
        "sample.lag": Setting(96, (24, 48, 96, 192)),  # picks between starting a load and using it
        "scan.prefetch": Setting(6, (3, 6, 12, 24)),
        "relabel.prefetch": Setting(64, (16, 32, 64, 128)),
        "plan.prefetch": Setting(48, (12, 24, 48, 96)),
        "keyed.prefetch": Setting(16, (8, 16, 32, 64)),
        "gather.prefetch": Setting(96, (24, 48, 96, 192)),  # cache lines
        "gather.stream_from": Setting(8 << 20, (1 << 20, 8 << 20, 64 << 20, 1 << 40)),  # bytes of output
        "gather.grain": Setting(4 << 20, (1 << 20, 4 << 20, 16 << 20)),  # bytes that are worth a thread
        "loader.serial_below": Setting(20_000, (5_000, 20_000, 80_000)),  # edges, with 512 bytes as one
        "loader.together_below": Setting(128 << 20, (32 << 20, 128 << 20, 256 << 20)),  # bytes in flight
    },
    "gpu": {
        "assemble.block": Setting(2048, (512, 1024, 2048, 4096)),  # blocks are items for each program
        "assemble.warps": _WARPS,
        "pick.block": Setting(1024, (256, 512, 1024, 2048)),
        "pick.warps": _WARPS,
        "index.block": Setting(1024, (256, 512, 1024, 2048)),
        "index.warps": _WARPS,
        "fill.block": Setting(1024, (512, 1024, 2048, 4096)),
        "fill.warps": _WARPS,
        "fill.programs": Setting(32, (8, 16, 32, 64)),
    },
}
SETTINGS = DEFAULTS["cpu"] | DEFAULTS["gpu"]

Overrides = dict[str, dict[str, int]]  # by architecture, since machines may share a home folder

_tried: dict[str, int] = {}
_cells = {name: np.zeros(1, np.int64) for name in DEFAULTS["cpu"]}  # which compiled kernels read


def path() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(os.environ.get("FEATURECACHE_TUNING") or Path(folder, "featurecache", "tuning.json"))


def architecture(name: str) -> str:
    """That of the processor which a setting is for, such as "x86_64-znver5" or "sm_90"."""
    if name in DEFAULTS["cpu"]:
        return f"{platform.machine()}-{binding.get_host_cpu_name()}"
    import torch

    return "sm_{}{}".format(*torch.cuda.get_device_capability()) if torch.cuda.is_available() else "no GPU"


def check(name: str, value: object) -> None:
    if name not in SETTINGS:
        raise ValueError(f"{name!r} is no setting: there are {', '.join(SETTINGS)}")
    if type(value) is not int or value not in SETTINGS[name].choices:
        raise ValueError(f"{name} is {value!r}, but must be one of {SETTINGS[name].choices}")


@cache
def overrides() -> Overrides:
    """The stored ones. A damaged file is reported, and counts as none."""
    try:
        stored = json.loads(path().read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError(f"it has format {stored['format']!r}, and this release reads {FORMAT}")
        for fields in stored["overrides"].values():
            for name, value in fields.items():
                check(name, value)
        return stored["overrides"]
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        warnings.warn(f"{path()} is damaged, so the default settings are used: {error!r}", stacklevel=1)
        return {}


def store(changes: Mapping[str, int | None]) -> None:
    """Replace just these fields for this machine. `None` goes back to the default."""
    for name, value in changes.items():
        check(name, SETTINGS[name].default if value is None and name in SETTINGS else value)
    file, before = path(), overrides()
    stored = {machine: dict(fields) for machine, fields in before.items()}
    for name, value in changes.items():
        fields = stored.setdefault(architecture(name), {})
        fields.pop(name, None) if value is None else fields.update({name: value})
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.exists() and not before:  # it may be damaged, or a later release's
        file.replace(file.with_name(f"{file.name}.old"))
    partial = file.with_name(f"{file.name}.{os.getpid()}")
    partial.write_text(json.dumps({"format": FORMAT, "overrides": stored}, indent=1) + "\n")
    partial.replace(file)
    reload()


@cache
def setting(name: str) -> int:
    if name in _tried:
        return _tried[name]
    return overrides().get(architecture(name), {}).get(name, SETTINGS[name].default)


@contextmanager
def trying(values: Mapping[str, int]) -> Iterator[None]:
    """Use other values for a while. No kernel may be running as they change."""
    _tried.update(values)
    try:
        reload()
        yield
    finally:
        _tried.clear()
        reload()


def reload() -> None:
    overrides.cache_clear()
    setting.cache_clear()
    for name, cell in _cells.items():
        cell[0] = setting(name)


def symbol(name: str) -> str:
    """The name under which compiled code finds a setting, so that a new value needs no new compile."""
    binding.add_symbol(linked := f"featurecache.{name}", _cells[name].ctypes.data)
    return linked


reload()
