"""A user's tensor or array, read as rows of bytes."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch

from .kernels import Rows, gather_kernel

_WIDE, _MANY = 2048, 256  # bytes a row, and rows


def rows_of(buffer: torch.Tensor) -> Rows:
    """A two-dimensional host tensor of bytes, as kernels take it. The caller keeps the tensor alive."""
    return Rows(buffer.data_ptr(), buffer.shape[1], buffer.shape[1])


def as_bytes(values: torch.Tensor, width: int) -> torch.Tensor:
    """Rows of any dtype and layout as contiguous rows of `width` bytes."""
    values = values.detach().resolve_conj().resolve_neg()
    if values.numel() == 0:
        return values.new_empty((len(values), width), dtype=torch.uint8)
    # A stride along a dimension of one element can be anything, so the strides are spelled out.
    return values.contiguous().as_strided((values.numel(),), (1,)).view(torch.uint8).view(-1, width)


def from_bytes(rows: torch.Tensor, dtype: torch.dtype, row_shape: tuple[int, ...]) -> torch.Tensor:
    """The inverse of `as_bytes`, without a copy."""
    if rows.numel() == 0:
        return rows.new_empty((len(rows), *row_shape), dtype=dtype)
    return rows.view(dtype).view(rows.shape[0], *row_shape)


def stamp_of(source: Any) -> Hashable:
    """A value that changes whenever a source is replaced, reshaped or written to in a way torch counts."""
    if isinstance(source, torch.Tensor) and source.layout == torch.strided:
        version = None if source.is_inference() else source._version
        layout = (source.data_ptr(), source.shape, source.stride(), source.dtype)
        return id(source), layout, version, source.requires_grad
    if hasattr(source, "now"):  # a `RowReader`
        return id(source), source.now().version
    return id(source), getattr(source, "shape", None), getattr(source, "dtype", None)


class Table:
    """One source as it was at one moment. A source whose stamp has changed gets a new `Table`."""

    thread_safe = True
    writable = True  # in ways that the stamp may miss
    readable: bool | None = None  # by the resident route, once that has asked
    pinned: Any = None  # what keeps the source page-locked for it
    exact_dtype: torch.dtype | None = None  # the source's, if `dtype` is a rounded one

    def __init__(self, source: Any, name: str, rows: int) -> None:
        if not isinstance(source, torch.Tensor | np.ndarray):
            raise TypeError(f"{name} must be a tensor or an array, but is a {type(source).__name__}")
        if source.ndim == 0 or source.shape[0] < rows:
            raise ValueError(f"{name} has shape {tuple(source.shape)}, but needs {rows} rows")
        self.source: Any = source
        self.stamp = stamp_of(source)
        self.row_shape = tuple(source.shape[1:])
        self.memory: torch.Tensor | np.ndarray
        if isinstance(source, torch.Tensor):
            if source.layout != torch.strided or source.is_quantized:
                raise TypeError(f"{name} is sparse or quantized: pass a dense tensor")
            self.dtype = source.dtype
            self.memory = source.detach()  # keeps the storage, even if `source.data` is replaced
            strides = tuple(stride * source.element_size() for stride in source.stride())
            plain = not (source.requires_grad or source.is_conj() or source.is_neg())
            # Whether background threads may copy its bytes. Other tables are indexed by torch at hand-over.
            self.on_host = plain and source.device.type == "cpu"
        else:
            try:
                self.dtype = torch.from_numpy(np.empty(0, source.dtype)).dtype
            except (TypeError, ValueError) as error:
                raise TypeError(f"{name} has dtype {source.dtype}, which torch cannot hold") from error
            self.memory, strides, self.on_host = source.view(), source.strides, True
        self.width = math.prod(self.row_shape) * self.dtype.itemsize
        self._stride = strides[0]
        self._run, self.runs = _runs(self.row_shape, strides[1:], self.dtype.itemsize)

    def read(self, ids: np.ndarray, out: np.ndarray) -> None:
        """Copy the rows with these checked ids into contiguous rows of bytes."""
        gather_kernel(Rows(out.ctypes.data, self.width, self.width), self.pieces(), ids, self.runs)

    def read_on_all_cores(self, ids: np.ndarray, out: torch.Tensor) -> bool:
        """`read` on torch's own threads, which start far sooner than ours, if the rows are wide enough."""
        memory = getattr(self, "memory", None)
        usable = (
            isinstance(memory, torch.Tensor)
            and memory.dtype == self.dtype == torch.float32
            and memory.is_contiguous()
        )
        if not usable or self.width < _WIDE or len(ids) < _MANY:
            return False
        torch.index_select(memory, 0, torch.from_numpy(ids), out=from_bytes(out, self.dtype, self.row_shape))  # type: ignore[arg-type]
        return True

    def in_place(self) -> Rows | None:
        """The rows where they lie, if each is contiguous and aligned."""
        rows = self.pieces()
        return (
            rows if len(self.runs) == 1 and (rows.address | rows.stride) % self.dtype.itemsize == 0 else None
        )

    def values(self, rows: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        """Rows of bytes that hold this dtype, as the user gets them."""
        values, wanted = from_bytes(rows, dtype, self.row_shape), self.exact_dtype or self.dtype
        return values if dtype == wanted else values.to(wanted)

    def pieces(self) -> Rows:
        """Each row's first contiguous piece. The others are at the offsets `runs`."""
        memory = self.memory
        return Rows(
            memory.data_ptr() if isinstance(memory, torch.Tensor) else memory.ctypes.data,
            self._stride,
            self._run,
        )

    def select(self, ids: np.ndarray, size: int, device: torch.device | None) -> torch.Tensor:
        """The rows through torch and its autograd, on the calling thread, followed by zeros up to `size`."""
        index = torch.as_tensor(ids).clone()  # autograd keeps it, and the batch's holder may edit the ids
        index = index.to(self.source.device, non_blocking=self.source.is_cuda)
        rows = self.source.index_select(0, index).to(device or self.source.device)
        return (
            rows if size == len(ids) else torch.cat([rows, rows.new_zeros(size - len(ids), *self.row_shape)])
        )


def _runs(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, np.ndarray]:
    """Split a row into its longest contiguous pieces: their size, and their offsets in C order."""
    run, dims = itemsize, list(zip(shape, strides, strict=True))
    while dims and (dims[-1][0] == 1 or dims[-1][1] == run):
        run *= dims.pop()[0]
    offsets = np.zeros(1, np.int64)
    for size, stride in dims:
        offsets = (offsets[:, None] + np.arange(size) * stride).ravel()
    return run, offsets
