"""Stand-ins for GraphBolt's `GPUCachedFeature` and `gpu_cached_feature`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import count
from types import SimpleNamespace
from typing import Any

import torch
from dgl.graphbolt import Feature

from .cache import GPUFeatureCache
from .planning.sizing import MOST_SLOTS
from .samplers import as_count

_KEY_BITS = 40  # for a row's id. The bits above say whose row it is, so that features can share a cache
_owners = count()


class GPUCachedFeature(Feature):
    """A feature whose most recently read rows stay on the device. Change its values only by `update`.

    Args:
        fallback_feature: Where missed rows are read.
        max_cache_size_in_bytes: The budget, or a `GPUFeatureCache` to share with other features.
        device: By default CUDA if there is one.
    """

    def __init__(
        self, fallback_feature: Feature, max_cache_size_in_bytes: int | GPUFeatureCache, *, device: Any = None
    ) -> None:
        super().__init__()
        if not isinstance(fallback_feature, Feature):
            raise TypeError(f"fallback_feature must be a Feature, but is a {type(fallback_feature).__name__}")
        cache, self._fallback = max_cache_size_in_bytes, fallback_feature
        if not isinstance(cache, GPUFeatureCache):
            cache = _cache_for([fallback_feature], as_count(cache, "max_cache_size_in_bytes"), device)
        self._cache, self._offset = cache, next(_owners) << _KEY_BITS
        self.max_cache_size_in_bytes = cache.max_size_in_bytes

    @property
    def cache_size_in_bytes(self) -> int:
        return self._cache.max_size_in_bytes

    @property
    def miss_rate(self) -> float:
        """Of the whole cache, if it is shared."""
        return self._cache.miss_rate

    def read(self, ids: torch.Tensor | None = None) -> torch.Tensor:
        if ids is None:
            return self._fallback.read()
        values, missing, keys = self._cache.query(self._keys(ids))
        if len(missing):
            rows = self._fallback.read(ids[missing.to(ids.device)]).to(values.device)
            values[missing] = rows
            self._cache.replace(keys, rows)
        return values

    def read_async(self, ids: torch.Tensor) -> Iterator[Any]:
        """One stage, which reads."""
        values = self.read(ids)
        yield SimpleNamespace(wait=lambda: values)

    def read_async_num_stages(self, ids_device: torch.device) -> int:
        return 1

    def update(self, value: torch.Tensor, ids: torch.Tensor | None = None) -> None:
        if ids is not None:
            self._fallback.update(value, ids)
            self._cache.replace(self._keys(ids), self._fallback.read(ids))
            return
        self._fallback.update(value)
        self._offset = next(_owners) << _KEY_BITS  # no key reaches the old rows any more
        if (tuple(value.shape[1:]), value.dtype) != (self._cache.row_shape, self._cache.dtype):
            self._cache = _cache_for([self._fallback], self.max_cache_size_in_bytes, self._cache.device)

    def size(self) -> torch.Size:
        return self._fallback.size()

    def count(self) -> int:
        return _count(self._fallback)

    def metadata(self) -> Any:
        return self._fallback.metadata()

    def _keys(self, ids: torch.Tensor) -> torch.Tensor:
        keys = ids.cpu()
        if keys.is_floating_point() or keys.dtype == torch.bool:
            raise TypeError(f"ids must hold integers, but has dtype {keys.dtype}")
        if len(strays := keys[keys.long() >> _KEY_BITS != 0]):
            raise IndexError(f"ids has {strays[0]}, which is no row")
        return keys.long() + self._offset


def gpu_cached_feature(fallback_features: Any, max_cache_size_in_bytes: int, *, device: Any = None) -> Any:
    """Wrap a feature, or a dict of them, in caches that together keep to one budget.

    Features with one row shape and dtype share a cache. Those caches divide the budget by table size.
    """
    if not isinstance(fallback_features, Mapping):
        return GPUCachedFeature(fallback_features, max_cache_size_in_bytes, device=device)
    groups: dict[Any, dict[Any, Feature]] = {}
    sizes: dict[Any, int] = {}
    for key, feature in fallback_features.items():
        row = _first_row(feature)
        groups.setdefault(kind := (row.shape, row.dtype), {})[key] = feature
        sizes[kind] = sizes.get(kind, 0) + _count(feature) * row.nbytes
    budget = as_count(max_cache_size_in_bytes, "max_cache_size_in_bytes")
    wrapped: dict[Any, GPUCachedFeature] = {}
    for kind, group in groups.items():
        cache = _cache_for(list(group.values()), budget * sizes[kind] // max(sum(sizes.values()), 1), device)
        wrapped |= {key: GPUCachedFeature(feature, cache) for key, feature in group.items()}
    return {key: wrapped[key] for key in fallback_features}


def _first_row(feature: Feature) -> torch.Tensor:
    return feature.read(torch.zeros(1, dtype=torch.int64))


def _count(feature: Feature) -> int:
    return feature.count() if hasattr(feature, "count") else len(feature.read())  # before DGL 2.4


def _cache_for(features: list[Feature], budget: int, device: Any) -> GPUFeatureCache:
    row = _first_row(features[0])
    rows = min(budget // max(row.nbytes, 1), sum(map(_count, features)), MOST_SLOTS)
    return GPUFeatureCache((rows, *row.shape[1:]), row.dtype, device)
