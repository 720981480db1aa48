"""Our samples as DGL's blocks and pair graphs.

They are put together from DGL's graph indexes, because its constructors check and copy every id again.
"""

from typing import Any, NamedTuple

import dgl
import numpy as np
import torch
from dgl import frame, graph_index, heterograph_index
from dgl._ffi.object_generic import convert_to_object
from dgl.dataloading.negative_sampler import GlobalUniform
from dgl.heterograph import DGLBlock

from ..packing import Packer, Sender
from ..samplers import Graph, Pairs, Sample, Seeds
from ..stats import Stats
from ..stores import Column
from .columns import Demand
from .translate import EdgeSeeds

REAL = "_REAL"  # with buckets, the mask in each block's dstdata and each pair graph's edata
_FORMATS = convert_to_object(["coo", "csr", "csc"])  # once, instead of in every call
_NO_IDS = np.empty(0, np.int64)
_NO_PAIRS = Pairs(_NO_IDS, _NO_IDS, _NO_IDS, _NO_IDS.reshape(0, 0))


class Parts(NamedTuple):
    """A batch's tensors. Lists are indexed like a sample's, and masks are there only with buckets."""

    counts: list[list[int]]
    nodes: list[list[torch.Tensor]]  # the seeds, and then the sources of each hop
    hops: list[list[list[torch.Tensor]]]
    masks: list[list[torch.Tensor]]
    pairs: list[list[dict[str, torch.Tensor]]]  # positive and then negative, for each relation


class BlockPacker(Packer):
    def __init__(
        self,
        g: Any,
        graph: Graph,
        seeds: Seeds,
        as_dict: bool,
        negatives: Any,
        demand: Demand,
        stats: Stats,
        device: torch.device,
    ) -> None:
        super().__init__(graph, seeds.types)
        self._g = g
        self._as_dict = as_dict
        self._negatives = negatives
        self._demand = demand
        self._stats = stats
        self._edge_ids = seeds.edge_ids if isinstance(seeds, EdgeSeeds) else None
        self._dtype = np.int32 if g.idtype == torch.int32 else np.int64
        self._id_scheme = frame.Scheme((), g.idtype)
        self._in_order = torch.empty(0, dtype=g.idtype, device=device)  # as edge ids, to DGL
        types, relations = len(graph.sizes), graph.relations
        ends = [r.src for r in relations], [types + r.dst for r in relations]
        self._metagraph = graph_index.from_coo(2 * types, *ends, True)

    def rows(self, column: Column, real: Sample, padded: Sample) -> tuple[np.ndarray, int]:
        if column.group != "links":
            return super().rows(column, real, padded)
        ids = self._link_ids(real, column.kind)
        return ids, len(
            padded.request.links.get(column.kind, _NO_PAIRS).sources
        ) if real is not padded else len(ids)

    def structure(self, send: Sender, real: Sample, padded: Sample) -> Parts:
        def ids(array: np.ndarray) -> torch.Tensor:
            return send(array.astype(self._dtype, copy=False))

        pairs, seeds = [], zip(real.nodes, real.counts[0], padded.counts[0], strict=True)
        if self._edge_ids is not None:
            both = [self._pairs(real, padded, number) for number in range(len(self.graph.relations))]
            for side in list(zip(*both, strict=True))[: 1 if self._negatives is None else 2]:
                pairs.append([{k: (send if k == REAL else ids)(a) for k, a in part.items()} for part in side])
        levels = [] if real is padded else list(zip(real.counts, padded.counts, strict=True))[:-1]
        sources = [
            [ids(a[:count]) for a, count in zip(padded.nodes, level, strict=True)]
            for level in padded.counts[1:]
        ]
        return Parts(
            padded.counts,
            [
                [send.padded(nodes[:count].astype(self._dtype), size) for nodes, count, size in seeds],
                *sources,
            ],
            [[[ids(array) for array in edges] for edges in hop] for hop in padded.hops],
            [[send.mask(*sizes) for sizes in zip(*level, strict=True)] for level in levels],
            pairs,
        )

    def finish(self, batch: Parts, rows: dict[Column, torch.Tensor]) -> Any:
        blocks, names = self._layers(batch, rows), self.graph.node_types
        inputs = batch.nodes[-1][0] if len(names) == 1 else dict(zip(names, batch.nodes[-1], strict=True))
        if batch.pairs:
            return [
                inputs,
                *(self._pair_graph(batch, side, rows) for side in range(len(batch.pairs))),
                blocks,
            ]
        outputs = {names[kind]: batch.nodes[0][kind] for kind in self.seed_types if len(batch.nodes[0][kind])}
        return [inputs, outputs if self._as_dict else batch.nodes[0][0], blocks]

    def _layers(self, batch: Parts, rows: dict[Column, torch.Tensor]) -> Any:
        return [self._block(batch, hop, rows) for hop in reversed(range(len(batch.hops)))]

    def _link_ids(self, sample: Sample, number: int) -> np.ndarray:
        assert self._edge_ids is not None
        return self._edge_ids.get(number, _NO_IDS)[sample.request.links.get(number, _NO_PAIRS).ids]

    def _pairs(self, real: Sample, padded: Sample, number: int) -> list[dict[str, np.ndarray]]:
        """One relation's edges in the positive and in the negative graph."""
        sources, targets, _, others = padded.request.links.get(number, _NO_PAIRS)
        ids, at = self._link_ids(real, number), np.arange(len(sources))
        positive = {
            "u": sources,
            "v": targets,
            dgl.EID: np.pad(ids, (0, len(at) - len(ids))),
            REAL: at < len(ids),
        }
        if isinstance(self._negatives, GlobalUniform):
            wanted = (at >= len(ids)) & (at < len(real.request.links.get(number, _NO_PAIRS).sources))
            u, v = (
                padded.nodes[k][e]
                for k, e in zip(self.graph.relations[number][1:3], (sources, targets), strict=True)
            )
            wanted &= (u != v) | (not self._negatives.exclude_self_loops)
            if not self._negatives.replace:
                wanted &= np.isin(at, np.unique(sources << 32 | targets, return_index=True)[1])
            negative = {"u": sources.copy(), "v": targets.copy(), REAL: wanted}
        else:
            count = others.shape[1]
            negative = {"u": sources.repeat(count), "v": others.ravel(), REAL: positive[REAL].repeat(count)}
        if real is not padded:
            return [positive, negative]
        return [{k: a[side[REAL]] for k, a in side.items() if k != REAL} for side in (positive, negative)]

    def _edges(
        self, batch: Parts, hop: int, rows: dict[Column, torch.Tensor], block: bool
    ) -> tuple[list[Any], list[Any]]:
        """Each relation's index and frame. In a block, sources and destinations are always two types."""
        (num_dst, num_src), relations, frames = batch.counts[hop : hop + 2], [], []
        for number, (indptr, indices, ids) in enumerate(batch.hops[hop]):
            _, src, dst, _ = self.graph.relations[number]
            sizes = (1 + (block or src != dst), num_src[src], num_dst[dst])
            arrays = (indptr, indices, self._in_order)
            relations.append(heterograph_index.create_unitgraph_from_csr(*sizes, *arrays, _FORMATS, True))
            place = Column("edge_features", "", number, hop)
            frames.append(self._frame(self._g._edge_frames[number], dgl.EID, ids, place, rows))
        return relations, frames

    def _block(self, batch: Parts, hop: int, rows: dict[Column, torch.Tensor]) -> Any:
        g, (num_dst, num_src) = self._g, batch.counts[hop : hop + 2]
        relations, edge_frames = self._edges(batch, hop, rows, block=True)
        sources, targets = [], []
        for kind, parent in enumerate(g._node_frames):
            features = Column("features", "", kind) if hop == len(batch.hops) - 1 else None
            sources.append(self._frame(parent, dgl.NID, batch.nodes[hop + 1][kind], features, rows))
            labels = None if hop else Column("labels", "", kind)
            targets.append(self._frame(parent, dgl.NID, batch.nodes[hop][kind], labels, rows))
            if batch.masks:
                targets[-1][REAL] = batch.masks[hop][kind]
        index = join(self._metagraph, relations, num_src + num_dst)
        return DGLBlock(index, (g.ntypes, g.ntypes), g.etypes, sources + targets, edge_frames)

    def _pair_graph(self, batch: Parts, side: int, rows: dict[Column, torch.Tensor]) -> Any:
        g, sizes, relations, edge_frames = self._g, batch.counts[0], [], []
        for number, part in enumerate(batch.pairs[side]):
            _, src, dst, _ = self.graph.relations[number]
            relations.append(
                heterograph_index.create_unitgraph_from_coo(
                    1 + (src != dst), sizes[src], sizes[dst], part["u"], part["v"], _FORMATS
                )
            )
            if side == 0:
                links = Column("links", "", number)
                edge_frames.append(self._frame(g._edge_frames[number], dgl.EID, part[dgl.EID], links, rows))
            else:
                edge_frames.append(frame.Frame(num_rows=len(part["u"])))
            if REAL in part:
                edge_frames[-1][REAL] = part[REAL]
        node_frames = [
            self._frame(frame.Frame() if side else parent, dgl.NID, ids, None, rows)
            for parent, ids in zip(g._node_frames, batch.nodes[0], strict=True)
        ]
        return dgl.DGLGraph(
            join(g._graph.metagraph, relations, sizes), g.ntypes, g.etypes, node_frames, edge_frames
        )

    def _frame(
        self, parent: Any, key: str, ids: torch.Tensor, place: Column | None, rows: dict[Column, torch.Tensor]
    ) -> Any:
        """Lazy columns as in DGL, except that those at a `place` are watched and may have been fetched."""
        made = frame.Frame(num_rows=ids.shape[0])
        made._initializers, made._default_initializer = parent._initializers, parent._default_initializer
        for name, whole in parent._columns.items():
            found = place and Column(place.group, name, place.kind, place.hop)
            column = (
                frame.Column(rows[found], whole.scheme) if found and found in rows else whole.subcolumn(ids)
            )
            if column.index is not None and not ids.is_cpu:
                column.device = (ids.device, {})
            if found:
                kind = self.graph.node_types[found.kind] if found.group == "features" else ""
                column = self._demand.watch(found._replace(hop=0), column, self._stats, kind)
            made._columns[name] = column
        made._columns[key] = frame.Column(ids, self._id_scheme)
        return made


def join(metagraph: Any, relations: list[Any], sizes: list[int]) -> Any:
    return heterograph_index.create_heterograph_from_relations(metagraph, relations, dgl.utils.toindex(sizes))
