"""Run a call on random bytes, check it against NumPy, and time it."""

from collections.abc import Callable
from math import prod
from statistics import median
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch

from ..fill import Lane, synchronize
from ..samplers import free_memory
from .calls import ASCEND, Call, Input


class Move(NamedTuple):
    """One launch, on tables with rows of `width` bytes, of which so many are `moved`."""

    assembles: bool
    slots: int
    staged: int
    moved: int
    width: int

    @property
    def nbytes(self) -> int:
        return (self.slots + self.staged + self.moved * self.assembles) * self.width + 16 * (
            self.moved + self.slots
        )


def rerun(call: Call, lane: Lane, repeats: int) -> tuple[float, int]:
    """The median seconds of a call, and the bytes that it moves."""
    moves = _ascend(*call.inputs) if call.kernel == ASCEND else [_ours(call.kernel, *call.inputs)]
    needed = sum(move.nbytes for move in moves)
    for place, need, free in (
        ("the device", needed, lane.free_bytes()),
        ("the host", 3 * needed, free_memory()),
    ):
        if 0 < free < need:
            raise ValueError(f"it needs {need:,} bytes on {place} with its check, but {free:,} are free")
    launches, times = [_checked(move, lane, call.kernel == ASCEND) for move in moves], []
    for _ in range(repeats):
        start = perf_counter()
        lane.run(lambda: [launch() for launch in launches])()
        synchronize(lane.device)
        times.append(perf_counter() - start)
    return median(times), sum(move.moved * move.width for move in moves)


def _ascend(key: Input, value: Input, keys: Input, values: Input, mapping: Input) -> list[Move]:
    moves = []
    for name, rows, cache in (("key", key, keys), ("value", value, values)):
        if len(cache.shape) < 2 or prod(rows.shape[1:]) != prod(cache.shape[2:]) or rows.dtype != cache.dtype:
            raise ValueError(f"a token of its {name}, {rows}, does not fit a slot of its cache, {cache}")
        if mapping.shape != rows.shape[:1] or "INT" not in mapping.dtype:
            raise ValueError(f"its slot mapping must have an integer for each of {rows.shape[0]} tokens")
        width = prod(rows.shape[1:]) * rows.itemsize
        moves.append(Move(False, prod(cache.shape[:2]), rows.shape[0], rows.shape[0], width))
    if moves[0].slots != moves[1].slots:
        raise ValueError(
            f"its caches have {moves[0].slots} and {moves[1].slots} slots, but share one mapping"
        )
    return list(map(_possible, moves))


def _ours(kernel: str, slots: Input, staged: Input, *indices: Input) -> Move:
    if (slots.shape[1:], slots.dtype) != (staged.shape[1:], staged.dtype):
        raise ValueError(f"its staged rows, {staged}, do not fit its slots, {slots}")
    if len({index.shape for index in indices}) > 1 or len(indices[0].shape) != 1:
        raise ValueError("its indices must be lists, and of one length")
    sizes = slots.shape[0], staged.shape[0], indices[0].shape[0]
    return _possible(Move(kernel == "assemble", *sizes, prod(slots.shape[1:]) * slots.itemsize))


def _possible(move: Move) -> Move:
    if not move.assembles and move.moved > min(move.slots, move.staged):
        room = f"{move.slots:,} slots" if move.moved > move.slots else f"{move.staged:,} staged rows"
        raise ValueError(f"it has {move.moved:,} tokens, but only {room}")
    if max(move.slots, move.staged) >= 2**31 - 1:
        raise ValueError("its tensors have 2^31 rows or more, beyond what the kernels and memory can hold")
    return move


def _checked(move: Move, lane: Lane, in_order: bool) -> Callable[[], object]:
    """Launch once and check the result. Returns the launch."""
    rng = np.random.default_rng(0)
    slots, staged = (rng.integers(0, 256, (rows, move.width), np.uint8) for rows in (move.slots, move.staged))
    if move.assembles:
        places = rng.integers(1, move.slots + 1, move.moved) if move.slots else np.zeros(move.moved, np.int64)
        missed = np.sort(rng.choice(move.moved, min(move.staged, move.moved), replace=False))
        places[missed] = ~np.arange(len(missed))
        indices, expected = [places], np.zeros((move.moved, move.width), np.uint8)
        expected[places > 0], expected[missed] = slots[places[places > 0] - 1], staged[: len(missed)]
    else:
        targets = rng.choice(move.slots, move.moved, replace=False)
        origins = (
            np.arange(move.moved) if in_order else np.sort(rng.choice(move.staged, move.moved, replace=False))
        )
        indices, expected = [targets, origins], slots.copy()
        expected[targets] = staged[origins]
    tensors = lane.run(
        lambda: [
            *(lane.upload(torch.from_numpy(table)) for table in (slots, staged)),
            *(lane.send(index.astype(np.int32)) for index in indices),
        ]
    )()

    def launch() -> torch.Tensor:
        if move.assembles:
            return lane.assemble(*tensors)
        lane.admit(*tensors)
        return tensors[0]

    if not torch.equal(lane.run(launch)().cpu(), torch.from_numpy(expected)):
        raise ValueError("the kernel gave wrong rows")
    return launch
