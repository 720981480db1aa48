"""Each layer is called as `layer(block, x)`, with a row of `x` for each source.

Where a block joins two node types, `x` is a pair: the rows of the sources' type, and of the destinations'.
"""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..batch import Block
from .aggregation import aggregate, targets_of, weighted_sum
from .fused import FusedSage, fusable

Rows = Tensor | tuple[Tensor, Tensor]


def _pair(value: Any) -> Any:
    return value if isinstance(value, tuple) else (value, value)


class SAGE(nn.Module):
    """GraphSAGE: `own(x) + neighbors(mean of the neighbours' x)`, as DGL's and PyG's `SAGEConv`.

    `relu=True` applies a ReLU, which on the CPU saves a pass over the output in each direction.
    """

    def __init__(
        self, inputs: int | tuple[int, int], outputs: int, *, bias: bool = True, relu: bool = False
    ) -> None:
        super().__init__()
        sources, targets = _pair(inputs)
        self.own, self.neighbors = nn.Linear(targets, outputs, bias), nn.Linear(sources, outputs, False)
        self.relu = relu

    def forward(self, block: Block, x: Rows, mean: Tensor | None = None) -> Tensor:
        """With the `mean` that a loader's `aggregate` gives, `x` needs only the destinations' rows."""
        weights = self.own.weight, self.own.bias, self.neighbors.weight
        if isinstance(x, Tensor) and fusable(block, x, mean, self.own, self.neighbors):
            return FusedSage.apply(block, x, mean, *weights, self.relu)
        sources, targets = _pair(x)
        out = self.own(targets[: block.num_dst]) + self.neighbors(
            aggregate(block, sources) if mean is None else mean
        )
        return out.relu() if self.relu else out


class GCN(nn.Module):
    """Kipf and Welling's layer, as DGL's `GraphConv`. Add self-loops to the graph if you want them."""

    def __init__(self, inputs: int, outputs: int, *, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(outputs, inputs)))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, block: Block, x: Rows, degrees: Tensor | None = None) -> Tensor:
        """Degrees are counted in the block, as in DGL, unless you give the graph's for each source.

        The result is then an unbiased estimate of the full graph's, and exact with a fanout of -1.
        """
        x, received = _pair(x)[0], block.indptr.diff().clamp(min=1)
        if degrees is None:
            sent = block.indices.new_zeros(block.num_src).index_add(
                0, block.indices, torch.ones_like(block.indices)
            )
            scale = received.to(x.dtype).rsqrt()
        else:
            sent, scale = degrees, degrees[: block.num_dst].to(x.dtype).sqrt() / received
        narrows = self.weight.shape[0] < self.weight.shape[1]
        h = F.linear(x, self.weight) if narrows else x
        h = aggregate(
            block, h, "sum", sent[block.indices].clamp(min=1).to(x.dtype).rsqrt()
        ) * scale.unsqueeze(1)
        h = h if narrows else F.linear(h, self.weight)
        return h if self.bias is None else h + self.bias


class GAT(nn.Module):
    """Graph attention, as PyG's `GATConv` without added self-loops. The heads are concatenated."""

    def __init__(
        self,
        inputs: int | tuple[int, int],
        outputs: int,
        heads: int = 1,
        *,
        bias: bool = True,
        dropout: float = 0.0,
        negative_slope: float = 0.2,
    ) -> None:
        super().__init__()
        self.heads, self.dropout, self.negative_slope = heads, dropout, negative_slope
        self.source = nn.Linear(_pair(inputs)[0], heads * outputs, False)
        self.target = nn.Linear(inputs[1], heads * outputs, False) if isinstance(inputs, tuple) else None
        self.attention = nn.Parameter(
            torch.stack([nn.init.xavier_uniform_(torch.empty(heads, outputs)) for _ in "st"])
        )
        self.bias = nn.Parameter(torch.zeros(heads * outputs)) if bias else None

    def forward(self, block: Block, x: Rows) -> Tensor:
        sources, targets = _pair(x)
        heads, edges, size = self.heads, block.indices.shape[0], block.num_dst
        h = self.source(sources).unflatten(1, (heads, -1))
        own = h[:size]
        if targets is not sources or self.target is not None:
            own = (self.target or self.source)(targets[:size]).unflatten(1, (heads, -1))
        to = targets_of(block.indptr, edges)
        sent, received = (h * self.attention[0]).sum(2), (own * self.attention[1]).sum(2)
        scores = F.leaky_relu(
            sent.index_select(0, block.indices) + received.index_select(0, to), self.negative_slope
        )
        peaks = scores.new_zeros(size, heads).scatter_reduce(
            0, to[:, None].expand_as(scores), scores.detach(), "amax", include_self=False
        )
        odds = (scores - peaks[to]).exp()
        shares = odds / odds.new_zeros(size, heads).index_add(0, to, odds).index_select(0, to)
        shares = F.dropout(shares, self.dropout, self.training)

        head = torch.arange(heads, device=to.device).unsqueeze(1)  # one bag for each head and destination
        indptr = F.pad((block.indptr[1:] + head * edges).flatten(), (1, 0))
        out = weighted_sum(
            indptr, (block.indices * heads + head).flatten(), h.flatten(0, 1), shares.T.flatten()
        )
        out = out.unflatten(0, (heads, size)).transpose(0, 1).flatten(1)
        return out if self.bias is None else out + self.bias


class Relational(nn.Module):
    """A layer for each relation, summed for each destination type, as DGL's `HeteroGraphConv`.

    It takes one layer's dict of blocks and a dict of rows by node type, and returns such a dict.
    """

    def __init__(self, layers: Mapping[tuple[str, str, str], nn.Module]) -> None:
        super().__init__()
        self.relations, self.layers = list(layers), nn.ModuleList(layers.values())

    def forward(
        self, blocks: Mapping[Any, Block], x: Mapping[str, Tensor], means: Any = None
    ) -> dict[str, Tensor]:
        """`means` is a loader's aggregate, by relation, for `SAGE` layers."""
        out: dict[str, Tensor] = {}
        for name, layer in zip(self.relations, self.layers, strict=True):
            src, _, dst = name
            rows = x[src] if src == dst else (x[src], x[dst])
            result = layer(blocks[name], rows) if means is None else layer(blocks[name], rows, means[name])
            out[dst] = out[dst] + result if dst in out else result
        return out
