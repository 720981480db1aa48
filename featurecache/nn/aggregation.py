"""Sums over neighbours, in operations that have static shapes and never wait for the device."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import Block


def targets_of(indptr: Tensor, edges: int) -> Tensor:
    """Each edge's destination."""
    starts = indptr.new_zeros(edges + 1).index_add(0, indptr[1:], torch.ones_like(indptr[1:]))
    return starts.cumsum(0)[:edges]


def _bags(indptr: Tensor, indices: Tensor, x: Tensor, weights: Tensor | None) -> Tensor:
    return F.embedding_bag(
        indices, x, indptr, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class _Sum(torch.autograd.Function):
    """The gradient is the same sum over the flipped edges, which is faster than scattering and repeatable."""

    @staticmethod
    def forward(ctx: Any, indptr: Tensor, indices: Tensor, x: Tensor, weights: Tensor | None) -> Tensor:
        ctx.save_for_backward(indptr, indices, x if ctx.needs_input_grad[3] else None, weights)
        ctx.sources = x.shape[0]
        return _bags(indptr, indices, x, weights)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        indptr, indices, x, weights = ctx.saved_tensors
        grad, targets, to_x, to_weights = grad.contiguous(), targets_of(indptr, indices.shape[0]), None, None
        if ctx.needs_input_grad[2]:
            order = indices.argsort(stable=True)
            counts = indices.new_zeros(ctx.sources + 1).index_add(0, indices + 1, torch.ones_like(indices))
            to_x = _bags(counts.cumsum(0), targets[order], grad, None if weights is None else weights[order])
        if ctx.needs_input_grad[3]:
            dtype = torch.float32 if x.is_cuda and x.dtype == torch.bfloat16 else x.dtype  # it has no kernel
            to_weights = torch.ops.aten._embedding_bag_per_sample_weights_backward(
                grad.to(dtype), x.to(dtype), indices, indptr, targets, 0
            ).to(x.dtype)
        return None, None, to_x, to_weights


def weighted_sum(indptr: Tensor, indices: Tensor, x: Tensor, weights: Tensor | None) -> Tensor:
    if indices.shape[0] == 0:
        return x[:0].sum(0).expand(indptr.shape[0] - 1, -1).contiguous()
    return _Sum.apply(indptr, indices, x.contiguous(), None if weights is None else weights.to(x.dtype))


def aggregate(block: Block, x: Tensor, reduce: str = "mean", weights: Tensor | None = None) -> Tensor:
    """For each destination, the "mean" or "sum" of its neighbours' rows, each times its edge's weight."""
    if reduce not in ("mean", "sum"):
        raise ValueError(f"reduce is {reduce!r}, but must be 'mean' or 'sum'")
    if x.shape[0] != block.num_src:
        raise ValueError(f"x has {x.shape[0]} rows, but the block has {block.num_src} sources")
    total = weighted_sum(block.indptr, block.indices, x.unsqueeze(-1).flatten(1), weights)
    if reduce == "mean":
        total = total / block.indptr.diff().clamp(min=1).unsqueeze(1)
    return total.view(block.num_dst, *x.shape[1:])
