"""`featurecache run`."""

from argparse import Namespace

from ..launch import run


def main(args: Namespace) -> int:
    return run(
        [*["-m"] * args.m, args.script, *args.arguments],
        args.device,
        vars(args).get("cache", "auto"),
        args.log,
    )
