"""An induced sample as `ShaDowKHopSampler` yields it."""

from typing import Any

import dgl
import torch

from ..stores import Column
from .blocks import BlockPacker, Parts, join


class SubgraphPacker(BlockPacker):
    def _layers(self, batch: Parts, rows: dict[Column, torch.Tensor]) -> Any:
        g, (relations, edge_frames) = self._g, self._edges(batch, 1, rows, block=False)
        node_frames = [
            self._frame(parent, dgl.NID, ids, Column("features", "", kind), rows)
            for kind, (parent, ids) in enumerate(zip(g._node_frames, batch.nodes[-1], strict=True))
        ]
        index = join(g._graph.metagraph, relations, batch.counts[-1])
        return dgl.DGLGraph(index, g.ntypes, g.etypes, node_frames, edge_frames)
