"""The cache's policies with their state on the device: three scores, and one way of swapping by them."""

from collections.abc import Sequence
from typing import Any

import torch

from ..fill import Lane
from ..planning.policies import Outlook, Uses, under_hand
from .kernels import launch_flat, plan


def mark(needs: torch.Tensor, ids: torch.Tensor, keep: int, add: int) -> None:
    launch_flat(plan.mark_kernel, len(ids), needs, ids, len(ids), keep, add)


def _count(uses: torch.Tensor, ids: torch.Tensor) -> None:
    launch_flat(plan.count_kernel, len(ids), uses, ids, len(ids))


class DevicePlanner:
    """The directory of one node type's slots. No shape depends on how many rows miss."""

    def __init__(self, policy: str, num_nodes: int, capacity: int, lane: Lane) -> None:
        self._lane, self._recency = lane, policy == "lru"
        self._directory = torch.zeros(max(num_nodes, 1), dtype=torch.int32, device=lane.device)
        self._owners = torch.full((capacity,), -1, device=lane.device)
        self._stamps = self._owners.new_zeros(1 + capacity * self._recency)  # by place, so misses touch 0
        self._uses = Uses(torch.zeros_like(self._directory, dtype=torch.uint8), _count)
        self._clock, self._hand = 1, 0
        self._urgencies: dict[bytes, torch.Tensor] = {}

    def held(self) -> Any:
        """The node in each slot, or -1."""
        return self._owners

    def plan(
        self, batches: Sequence[Any], outlook: Outlook, size: int, misses: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        """`size` places, the positions that missed, and admissions from the assembled batch.

        Place 0 is a miss or padding, and target -1 is none. `misses` begins at 0, and ends as their number.
        """
        ids = batches[0]
        count, places, missed = len(ids), self._directory.new_zeros(size), self._directory.new_empty(size)
        launch_flat(plan.look_up_kernel, count, self._directory, ids, count, places, missed, misses)
        start, held, offered = (
            self._by_recency(places[:count]) if self._recency else self._by_demand(batches, outlook)
        )
        launch_flat(plan.offer_kernel, count, self._directory, ids, count, offered)
        pairs = min(count, len(held))
        (low, slots), (high, origins) = held.sort(stable=True), offered.sort(stable=True, descending=True)
        targets = torch.where(high[:pairs] > low[:pairs], slots[:pairs] + start, -1).int()
        origins = origins[:pairs].int()
        launch_flat(plan.commit_kernel, pairs, self._directory, self._owners, ids, targets, origins, pairs)
        if self._recency:
            self._stamps.scatter_(0, targets.long() + 1, high[:pairs])
        return places, missed, targets, origins

    def _by_recency(self, places: torch.Tensor) -> tuple[int, torch.Tensor, torch.Tensor]:
        times = torch.arange(self._clock, self._clock + len(places), device=places.device)
        self._stamps.scatter_reduce_(0, places.long(), times, "amax")
        self._clock += 2 * len(places)
        return 0, self._stamps[1:], times + len(places)

    def _by_demand(self, batches: Sequence[Any], outlook: Outlook) -> tuple[int, torch.Tensor, torch.Tensor]:
        fresh, urgency = outlook.advance(batches)
        for ids in fresh:
            self._uses.add(ids)
        if (key := urgency.tobytes()) not in self._urgencies:
            self._urgencies[key] = self._lane.send(urgency)
        demand = self._uses.counts, outlook.needs, self._urgencies[key]
        under, self._hand = under_hand(self._hand, 2 * len(batches[0]), len(self._owners))
        scores = []
        for nodes in (self._owners[under], batches[0]):
            scores.append(torch.empty_like(nodes, dtype=torch.int16))
            launch_flat(plan.score_kernel, len(nodes), *demand, nodes, len(nodes), scores[-1])
        return under.start, scores[0], scores[1]
