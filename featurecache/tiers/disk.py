"""A table in a `.npy` file."""

from __future__ import annotations

import os
import weakref
from pathlib import Path

import numpy as np

from ..samplers import map_array
from ..stores import RowReader, Rows, Table
from .host import CachedReader
from .kernels import LONGEST_READ, File, read_kernel

_DEPTH = 256


class DiskFeatures(CachedReader):
    """A table that stays in its `.npy` file. Loaders read it through one host cache, which they share.

    Args:
        cache: The host cache: a size such as "4GiB", a share such as "20%", a row count, or `None`.
        policy: As for the loader's own cache.
    """

    def __init__(
        self, path: str | os.PathLike[str], cache: int | str | None = "1GiB", policy: str = "lookahead"
    ) -> None:
        super().__init__(cache, policy)
        self.path = Path(path).absolute()
        self._file: _OpenFile | None = None
        self.now()

    def now(self) -> RowReader:
        status = self.path.stat()
        version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode
        if self._file is None or self._file.version != version:
            self._file = file = _OpenFile(self.path)
            file.version, file.writable = version, bool(status.st_mode & 0o222)
            self.shape, self.dtype = file.shape, file.dtype
        return self._file

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.path, self.cache, self.policy)

    def __repr__(self) -> str:
        return f"DiskFeatures({str(self.path)!r}, {self.shape}, {self.dtype}, cache={self.cache!r})"


class _OpenFile(RowReader):
    def __init__(self, path: Path) -> None:
        self._path, self._array = path, map_array(path)
        self._layout = Table(self._array, str(path), 0)
        self.shape, self.dtype = self._array.shape, self._layout.dtype
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor).atexit = False

    def read(self, ids: np.ndarray, out: np.ndarray) -> None:
        if not out.size:
            return
        places, offset = np.argsort(ids), self._array.offset
        ids, pieces, scratch = ids[places], self._layout.pieces(), np.empty(LONGEST_READ, np.uint8)
        file = File(self._descriptor, pieces.address - offset, _DEPTH)
        for number, run in enumerate(self._layout.runs.tolist()):  # more than one in Fortran order
            table = pieces._replace(address=offset + run)
            target = Rows(out.ctypes.data + number * pieces.width, out.shape[1], pieces.width)
            if (done := read_kernel(file, table, ids, target, places, scratch)) < len(ids):
                size, needed = os.fstat(self._descriptor).st_size, offset + self._array.nbytes
                why = f"it is truncated to {size:,} of {needed:,} bytes" if size < needed else "a read failed"
                raise OSError(f"cannot read row {ids[done]} of {self._path}: {why}")
