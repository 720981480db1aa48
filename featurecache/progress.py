"""Where a loader is in its run: its rank's share of the seeds, its epoch and its batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from .ranks import gather, launched_place
from .samplers import Epoch, Schedule, as_count, as_integers

FORMAT = 1  # of `state_dict`


@dataclass
class _Position:
    """`done` batches of the epoch `number` have been handed over. `listed` is that of a batch sampler."""

    number: int
    done: int = 0
    listed: tuple[Any, Any] | None = None


class Trainer:
    """Hears Lightning's epoch, which it tells `loader.batch_sampler.sampler` before a pass's first batch.

    It begins passes that it never reads, and restores no loader's state at the end of an epoch.
    """

    epoch: int | None = None

    @property
    def sampler(self) -> Trainer:
        return self

    def set_epoch(self, number: int) -> None:
        self.epoch = number


class Progress:
    def __init__(self, schedule: Schedule, seed: int, distributed: bool | str) -> None:
        if distributed not in (False, True, "eval"):
            raise ValueError(f"distributed is {distributed!r}, but must be False, True or 'eval'")
        if distributed and schedule.batch_sampler is not None:
            raise ValueError("batch_sampler decides the batches, so it does not go with distributed")
        if distributed == "eval" and schedule.drop_last:
            raise ValueError("distributed='eval' counts every seed, so it does not go with drop_last")
        self.seed, self._distributed, self._agreed = seed, distributed, False
        self._schedule = replace(schedule, remainder="keep" if distributed == "eval" else "spread")
        self._next, self.trainer = _Position(0), Trainer()
        self._running: _Position | None = None  # the latest pass, until its iterator is exhausted

    @property
    def schedule(self) -> Schedule:
        """The ranks are looked up late, because Lightning starts them after its loaders are built."""
        if not self._distributed:
            return self._schedule
        rank, ranks = launched_place()
        if self._distributed != "eval" and 0 < len(self._schedule.seeds) < ranks:
            raise ValueError(f"{ranks} ranks cannot train on {len(self._schedule.seeds)} seeds")
        return replace(self._schedule, rank=rank, ranks=ranks)

    def set_epoch(self, number: int) -> None:
        if number != self._next.number:  # or a resumed epoch would begin again
            self._next = _Position(number)
        self._running = None

    def begin(self) -> tuple[Epoch, int]:
        """Start the next pass: its epoch, and the number of its first batch."""
        schedule, position = self.schedule, self._next
        if schedule.ranks > 1 and not self._agreed:
            self.seed, self._agreed = self._agree(), True
        if position.listed:
            schedule = replace(schedule, batch_sampler=())
        epoch = schedule.epoch(self.seed, position.number)
        if position.listed:
            epoch = replace(epoch, order=position.listed[0], cuts=position.listed[1])
        elif schedule.batch_sampler is not None:
            position.listed = epoch.order, epoch.cuts
        self._running, self._next = position, _Position(position.number + 1)
        return epoch, min(position.done, len(epoch))

    def follow(self, batches: Iterator[Any], again: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        """Count the batches of the pass that has just begun. `again` begins the next."""

        def counted(position: Any) -> Iterator[Any]:
            told, self.trainer.epoch = self.trainer.epoch, None
            if told is not None and told != position.number:
                self.set_epoch(told)
                yield from again()
                return
            for batch in batches:
                position.done += 1
                yield batch
            if self._running is position:
                self._running = None

        return counted(self._running)

    def state(self) -> dict[str, Any]:
        position = self._running or self._next
        listed = position.listed and [torch.tensor(part, device="cpu") for part in position.listed]
        state = {"epoch": position.number, "batches": position.done, "listed": listed}
        return {"format": FORMAT, "seed": self.seed, "settings": self._settings(), **state}

    def restore(self, state: Mapping[str, Any]) -> None:
        if not state:  # as in torchdata
            return
        if state.get("format") != FORMAT:
            raise ValueError(f"the state has format {state.get('format')!r}, but must have format {FORMAT}")
        position = _Position(as_count(state["epoch"], "epoch"), as_count(state["batches"], "batches"))
        for name, value in self._settings().items():
            if position.done and (was := state["settings"][name]) != value:
                raise ValueError(f"the state is from mid-epoch with {name}={was}, but here {name}={value}")
        if state["listed"] and position.done:
            order = as_integers(state["listed"][0], "the state's order", len(self._schedule.seeds))
            position.listed = order, as_integers(state["listed"][1], "the state's cuts", len(order) + 1)
        self.seed, self._next, self._running, self._agreed = state["seed"], position, None, False

    def _settings(self) -> dict[str, Any]:
        schedule = self.schedule
        settings = {name: getattr(schedule, name) for name in ("batch_size", "shuffle", "drop_last", "ranks")}
        return settings | {"seeds": len(schedule.seeds), "batch_sampler": schedule.batch_sampler is not None}

    def _agree(self) -> int:
        """Ranks must cut one order in one way, so all take rank 0's seed."""
        ours = self._settings()
        everyone = gather((self.seed, ours))
        for rank, (_, theirs) in enumerate(everyone):
            for name in ours:
                if theirs[name] != ours[name]:
                    raise ValueError(f"this rank has {name}={ours[name]}, but rank {rank} has {theirs[name]}")
        return everyone[0][0]
