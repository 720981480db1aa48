"""Sample a whole batch on the device without looking at it, in room that earlier batches have measured."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import triton

from ..fill import Lane
from ..samplers import (
    ALL,
    Edges,
    Graph,
    LaborSampler,
    NeighborSampler,
    Request,
    Sample,
    hop_key,
    normal_quantiles,
    setting,
    spell_out,
)
from .graph import DeviceGraph
from .kernels import launch, launch_flat, pick, relabel

_HEADROOM = 1.25
_SCAN = 64  # edges of a node in each step


class DeviceSampler:
    """A bound sampler whose samples hold device tensors. Their counts are read once the batch is done."""

    def __init__(self, graph: Graph, sampler: NeighborSampler | LaborSampler, lane: Lane) -> None:
        self._graph, self._lane, self._placed = graph, lane, DeviceGraph.of(graph, lane)
        self._fanouts = spell_out(sampler.fanouts, graph)
        self._labor = sampler.variates() if isinstance(sampler, LaborSampler) else None
        self._resample = isinstance(sampler, LaborSampler) or sampler.resample
        self._quantiles = lane.run(partial(lane.send, normal_quantiles()))() if self._labor else None
        hops = len(self._fanouts)
        self._nodes = np.ones((hops + 1, len(graph.sizes)), np.int64)
        self._edges = np.ones((hops, len(graph.relations)), np.int64)
        self.redone = 0

    def __call__(self, request: Request) -> Sample:
        while True:
            with self._placed.lock:
                self._nodes = np.maximum(self._nodes, [len(seeds) for seeds in request.seeds])
                room = self._nodes, self._edges
                nodes, layers, read = self._lane.queue(partial(self._walk, request, *room))
            counts, totals = np.split(read(), [room[0].size])
            counts, totals = counts.reshape(room[0].shape[::-1]).T, totals.reshape(room[1].shape)
            if (counts <= room[0]).all() and (totals <= room[1]).all():
                break
            self._grow(counts, totals)
        hops = [
            [
                Edges(edges.indptr[: level[r.dst] + 1], edges.indices[:total], edges.edge_ids[:total])
                for edges, total, r in zip(layer, sizes, self._graph.relations, strict=True)
            ]
            for layer, sizes, level in zip(layers, totals.tolist(), counts.tolist(), strict=False)
        ]
        return Sample(
            request,
            [ids[:n] for ids, n in zip(nodes, counts[-1].tolist(), strict=True)],
            counts.tolist(),
            hops,
        )

    def _grow(self, counts: np.ndarray, totals: np.ndarray) -> None:
        if (largest := max(counts.max(), totals.max(initial=0))) * _HEADROOM >= relabel.CLAIMED:
            raise ValueError(
                f"a layer would have {largest:,} nodes or edges: lower batch_size or the fanouts"
            )
        with self._placed.lock:
            self._nodes = np.maximum.accumulate(
                np.maximum(self._nodes, (_HEADROOM * counts).astype(np.int64))
            )
            self._edges = np.maximum(self._edges, (_HEADROOM * totals).astype(np.int64))
            self.redone += 1

    def _walk(
        self, request: Request, room: np.ndarray, edge_room: np.ndarray
    ) -> tuple[Any, Any, Callable[[], Any]]:
        """Queue one attempt. What does not fit is counted but not written."""
        graph, lane, labels = self._graph, self._lane, self._placed.take_labels()
        plans = [self._plan(request, number) for number in range(len(graph.relations))]
        counts, sent, *all_seeds = self._send(
            np.repeat([len(seeds) for seeds in request.seeds], len(room)),
            np.array(plans, np.int64).ravel(),
            *request.seeds,
        )
        counts, nodes, totals = counts.view(-1, len(room)), [], []
        layers: list[list[Any]] = []
        for kind, seeds in enumerate(all_seeds):
            nodes.append(seeds.new_zeros(int(room[-1, kind])))
            nodes[kind][: len(seeds)] = seeds
            first = labels[kind], nodes[kind], counts[kind], len(seeds)
            launch_flat(relabel.claim_kernel, len(seeds), *first, BASE=0)
        bans = {number: lane.send(excluded.pairs()) for number, excluded in request.excluded.items()}
        for hop in range(len(room) - 1):
            counts[:, hop + 1].copy_(counts[:, hop])
            layers.append([])
            for number, (_, src, dst, _) in enumerate(graph.relations):
                front = (
                    nodes[dst],
                    counts[dst],
                    sent[number * len(edge_room) * pick.PLAN.value :],
                    hop,
                    int(room[hop, dst]),
                )
                drift = plans[number][hop][4] != 0
                edges = self._pick(number, front, bans.get(number), int(edge_room[hop, number]), drift)
                _relabel(edges, labels[src], nodes[src], counts[src, hop + 1 : hop + 2])
                layers[hop].append(edges)
                totals.append(edges.indptr[-1:])
        for known, ids in zip(labels, nodes, strict=True):
            known.index_fill_(0, ids, relabel.UNKNOWN)
        self._placed.give_back(labels)
        return nodes, layers, lane.read_back(torch.cat([counts.ravel(), *totals]))

    def _send(self, *arrays: np.ndarray) -> tuple[torch.Tensor, ...]:
        return self._lane.send(np.concatenate(arrays)).split_with_sizes([len(array) for array in arrays])

    def _plan(self, request: Request, number: int) -> list[tuple[int, ...]]:
        rows: list[tuple[int, ...]] = []
        for hop, fanouts in enumerate(self._fanouts):
            keys, shares = (hop_key(request.clock, hop, number), 0), (0, 0)
            if self._labor:
                keys, shares, _ = self._labor(hop, self._graph.relations[number].src, request.clock)
            rows.append((fanouts[number], *keys, *shares))
        return rows

    def _pick(self, number: int, front: Any, banned: Any, room: int, drift: bool) -> Any:
        hop, count = front[-2:]
        indptr = front[0].new_zeros(count + 1)
        sources = front[0].new_empty(room)
        ids = front[0].new_empty(room)
        bans = (indptr, 0) if banned is None or len(banned) == 0 else (banned, len(banned) // 2)
        arguments = [*self._placed.relations[number], *front, *bans, indptr, sources, ids, room]
        widest = max(fanouts[number] for fanouts in self._fanouts[hop * self._resample : hop + 1])
        constants: dict[str, Any] = {"RESAMPLE": self._resample}
        if self._labor or widest == ALL:
            kernel, picks, constants["DRIFT"] = pick.scan_kernel, _SCAN, drift
            arguments.append(indptr if self._quantiles is None else self._quantiles)
        else:
            kernel, picks = pick.floyd_kernel, triton.next_power_of_2(max(widest, 2))
        rows = setting("pick.block") // picks
        constants |= {"ROWS": rows, "PICKS": picks, "num_warps": setting("pick.warps")}
        launch(kernel, count, rows, *arguments, WRITE=False, **constants)
        indptr.cumsum_(0)
        launch(kernel, count, rows, *arguments, WRITE=True, **constants)
        return Edges(indptr, sources, ids)


def _relabel(edges: Any, labels: torch.Tensor, nodes: torch.Tensor, count: torch.Tensor) -> None:
    room, ranks = len(edges.indices), torch.empty_like(edges.indices)
    ids = labels, edges.indices, edges.indptr[-1:], room
    launch_flat(relabel.claim_kernel, room, *ids, BASE=relabel.CLAIMED)
    launch_flat(relabel.flag_kernel, room, *ids, ranks)
    launch_flat(relabel.assign_kernel, room, *ids, ranks.cumsum_(0), count, nodes, len(nodes))
    launch_flat(relabel.label_kernel, room, *ids)
    count += ranks[-1:]
