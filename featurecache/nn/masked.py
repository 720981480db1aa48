"""What mixes rows must leave the padding out."""

import torch
from torch import Tensor, nn


def _only(values: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask.view(-1, *[1] * (values.ndim - 1)), values, 0)


def masked_mean(losses: Tensor, mask: Tensor) -> Tensor:
    """The mean over the real rows, for a loss computed with `reduction="none"`. With none, it is 0."""
    if losses.shape[:1] != mask.shape:
        raise ValueError(
            f"losses has shape {tuple(losses.shape)}, but needs a row for each of {len(mask)} flags"
        )
    return _only(losses, mask).sum() / (mask.sum() * losses.shape[1:].numel()).clamp(min=1)


class BatchNorm(nn.BatchNorm1d):
    """`BatchNorm1d` over the rows that a mask, such as `block.dst_mask`, marks as real."""

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        if not self.training and self.track_running_stats:
            return super().forward(x)
        count, exact = mask.sum(), x.to(torch.promote_types(x.dtype, torch.float32))
        mean = _only(exact, mask).sum(0) / count.clamp(min=1)
        centred = _only(exact - mean, mask)
        variance = centred.square().sum(0) / count.clamp(min=1)
        if self.training and self.track_running_stats:
            self._track(mean.detach(), variance.detach(), count)
        out = centred * (variance + self.eps).rsqrt()
        return (out * self.weight + self.bias if self.affine else out).to(x.dtype)

    def _track(self, mean: Tensor, variance: Tensor, count: Tensor) -> None:
        """A batch of fewer than two rows has no variance, and is not counted."""
        assert (
            self.num_batches_tracked is not None
            and self.running_mean is not None
            and self.running_var is not None
        )
        self.num_batches_tracked += count > 1
        seen = self.num_batches_tracked.clamp(min=1).to(mean.dtype)
        rate = (count > 1).to(mean.dtype) * (1 / seen if self.momentum is None else self.momentum)
        self.running_mean += rate * (mean - self.running_mean)
        self.running_var += rate * (variance * count / (count - 1).clamp(min=1) - self.running_var)
