"""A whole SAGE layer on the CPU, a few thousand rows at a time.

The pieces stay in the CPU's cache from the mean to the ReLU, and the only large tensors come from a pool.
Products go to oneDNN, which unlike torch's BLAS uses the widest vectors on every maker's processors.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..batch import Block
from ..samplers import BufferPool, kernel, prefetch

_PIECE = 2048  # rows
_pool = BufferPool(spare=6)


def fusable(block: Block, x: Tensor, mean: Tensor | None, own: nn.Module, neighbors: nn.Module) -> bool:
    """Whether nothing, such as a hook, autocast or a compiler, needs to see the layer's parts."""
    if (
        torch.compiler.is_compiling()
        or block.num_dst < _PIECE // 4
        or not torch.backends.mkldnn.is_available()
    ):
        return False
    plain = all(
        type(m) is nn.Linear and not (m._forward_hooks or m._forward_pre_hooks) for m in (own, neighbors)
    )
    tensors = [x, *own.parameters(), *neighbors.parameters(), *([] if mean is None else [mean])]
    return (
        plain
        and all(
            t.is_cpu and t.dtype == torch.float32 and t.layout == torch.strided and t.numel() for t in tensors
        )
        and not torch._C._is_any_autocast_enabled()
        and x.ndim == 2
        and (len(x) == block.num_src if mean is None else mean.shape == (block.num_dst, x.shape[1]))
    )


def _empty(rows: int, width: int) -> Tensor:
    return torch.from_numpy(_pool.empty(rows * width, np.float32).reshape(rows, width))


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "relu" if relu else "none", [], "")


def _weight_gradient(grad: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    return torch.ops.aten.mkldnn_linear_backward_weights(grad.to_mkldnn(), x.to_mkldnn(), weight, False)[0]


@kernel
def _spread_kernel(
    indptr: np.ndarray, indices: np.ndarray, first: int, grads: np.ndarray, out: np.ndarray
) -> None:
    """Add the gradients of destinations' own rows and of their means, which are side by side, to `out`."""
    width = out.shape[1]
    for i in range(len(grads)):
        own, mean, row = grads[i, :width], grads[i, width:], out[first + i]
        begin, end = indptr[first + i], indptr[first + i + 1]
        share = np.float32(1 / max(end - begin, 1))
        for j in range(width):
            row[j] += own[j]
        for at in range(begin, end):
            soon, row = out[indices[min(at + 4, len(indices) - 1)]], out[indices[at]]
            for j in range(0, width, 16):
                prefetch(soon, j)
            for j in range(width):
                row[j] += share * mean[j]


class FusedSage(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        block: Block,
        x: Tensor,
        mean: Tensor | None,
        own: Tensor,
        bias: Tensor | None,
        neighbors: Tensor,
        relu: bool,
    ) -> Tensor:
        size, x, indptr, indices = block.num_dst, x.detach().contiguous(), block.indptr, block.indices
        weight, out = torch.cat([own, neighbors], 1), _empty(size, len(own))
        means = _empty(size, x.shape[1]) if mean is None else mean
        for first in range(0, size, _PIECE):
            rows = slice(first, min(first + _PIECE, size))
            if mean is None:  # embedding_bag checks the indices, which the backward kernel then trusts
                cuts = indptr[first : rows.stop + 1]
                means[rows] = F.embedding_bag(
                    indices[cuts[0] : cuts[-1]], x, cuts - cuts[0], mode="sum", include_last_offset=True
                ).div_(cuts.diff().clamp_(min=1)[:, None])
            out[rows] = _product(torch.cat([x[rows], means[rows]], 1), weight, bias, relu)
        ctx.save_for_backward(indptr, indices, x, means, weight, out if relu else None)
        ctx.given_mean = mean is not None
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        indptr, indices, x, means, weight, out = ctx.saved_tensors
        width, (_, wants_x, wants_mean, _, wants_bias, *_) = x.shape[1], ctx.needs_input_grad
        to_x = _empty(*x.shape).zero_() if wants_x else None
        to_mean = _empty(*means.shape) if wants_mean else None
        to_weight = torch.zeros_like(weight)
        to_bias = grad.new_zeros(len(weight))
        flipped = weight.T.contiguous()
        for first in range(0, len(grad), _PIECE):
            rows = slice(first, min(first + _PIECE, len(grad)))
            g = (
                grad[rows].contiguous()
                if out is None
                else torch.ops.aten.threshold_backward(grad[rows], out[rows], 0)
            )
            to_weight += _weight_gradient(g, torch.cat([x[rows], means[rows]], 1), weight)
            to_bias += g.sum(0)
            if wants_x or wants_mean:
                both = _product(g, flipped)
                if to_mean is not None:
                    to_mean[rows] = both[:, width:]
                if to_x is not None and ctx.given_mean:
                    to_x[rows] = both[:, :width]
                elif to_x is not None:
                    _spread_kernel(indptr.numpy(), indices.numpy(), first, both.numpy(), to_x.numpy())
        return (
            None,
            to_x,
            to_mean,
            to_weight[:, :width],
            to_bias if wants_bias else None,
            to_weight[:, width:],
            None,
        )
