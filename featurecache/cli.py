"""The `featurecache` command."""

import argparse
from collections.abc import Sequence

from . import launch
from .cache import Budget


def cache_size(text: str) -> int | str | None:
    size = int(text) if text.isdecimal() else None if text.lower() == "none" else text
    try:
        Budget.parse(size)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return size


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("featurecache")
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser("run", help="run a DGL or PyG script, unchanged, with the drop-in loaders")
    run.add_argument("--device", help="for loaders that the script gives none")
    run.add_argument("--cache", type=cache_size, default="auto", help="rows, 20%%, 4GiB, auto or none")
    run.add_argument("-m", action="store_true", help="the script is a module's name, as in python -m")
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER)

    args = parser.parse_args(arguments)
    return launch.run([*["-m"] * args.m, args.script, *args.arguments], args.device, args.cache)
