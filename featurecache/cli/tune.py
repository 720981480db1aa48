"""`featurecache tune`."""

from argparse import Namespace

import torch
from tqdm import tqdm

from ..samplers import tuning
from ..tuner import Trials, best_value
from .table import print_table


def main(args: Namespace) -> None:
    usable = list(tuning.SETTINGS if torch.cuda.is_available() else tuning.DEFAULTS["cpu"])
    if args.set:
        pairs = (text.partition("=") for text in args.set)
        changes: dict = {name: int(value) if value.isdecimal() else value for name, _, value in pairs}
        _need_gpu(changes.keys() & tuning.SETTINGS.keys(), usable)
        tuning.store(changes)
    elif args.reset:
        tuning.store(dict.fromkeys(tuning.SETTINGS))
    elif not args.show:
        trials = Trials()
        for name in tqdm(_chosen(args.only, usable), unit="setting", leave=False):
            value, gain = best_value(name, trials.work_for(name))
            tuning.store({name: value})
            tqdm.write(
                f"{name}: "
                + (f"{value} takes {gain:.0%} less time" if value else "nothing beats the default")
            )
    rows: list[tuple[object, ...]] = [("setting", "for", "choices", "default", "in use")]
    for name, (default, choices) in tuning.SETTINGS.items():
        rows.append(
            (name, tuning.architecture(name), " ".join(map(str, choices)), default, tuning.setting(name))
        )
    print_table(rows, left=3)
    print(f"Overrides are kept in {tuning.path()}")


def _chosen(wanted: list[str] | None, usable: list[str]) -> list[str]:
    names = []
    for key in wanted or ():
        if not (found := [name for name in tuning.SETTINGS if key in (name, name.partition(".")[0])]):
            tuning.check(key, None)
        names += found
    _need_gpu(set(names), usable)
    return names or usable


def _need_gpu(names: set[str], usable: list[str]) -> None:
    for name in sorted(names.difference(usable)):
        raise ValueError(f"{name} is a GPU's setting, but torch finds no CUDA device")
