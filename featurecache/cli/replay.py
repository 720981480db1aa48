"""`featurecache replay`."""

import sys
from argparse import Namespace

import torch

from ..fill import lane_for, resolve_device
from ..replay import parse_call, read_rows, rerun


def main(args: Namespace) -> int:
    lane, rows, failed = lane_for(resolve_device(args.device)), read_rows(args.file), 0
    for number, (line, row) in enumerate(rows, 1):
        try:
            call = parse_call(row)
            seconds, moved = rerun(call, lane, args.repeats)
        except (ValueError, MemoryError, torch.cuda.OutOfMemoryError) as error:
            print(f"row {number} (line {line}) is refused: {error}", file=sys.stderr, flush=True)
            failed += 1
        else:
            print(
                f"row {number}: {call}: correct, {seconds * 1e6:,.1f} us, {moved / seconds / 1e9:.2f} GB/s",
                flush=True,
            )
    print(f"{len(rows) - failed} of {len(rows)} rows ran correctly on {lane.device}")
    return bool(failed)
