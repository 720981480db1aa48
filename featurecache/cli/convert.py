"""`featurecache convert`."""

import signal
import sys
from argparse import Namespace

from ..datasets import Reading, convert
from ..samplers import Graph


def reading_of(args: Namespace) -> Reading:
    if args.separator is not None and len(args.separator) != 1:
        raise ValueError(f"--separator is {args.separator!r}, but must be one character")
    return Reading(*(getattr(args, name) for name in Reading._fields))


def main(args: Namespace) -> None:
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the partial folder goes
    try:
        notes = convert(args.data, args.out, reading_of(args))
    finally:
        signal.signal(signal.SIGTERM, before)
    print(f"{args.out}: {Graph.open(args.out)}", *notes, sep="\n  ")
