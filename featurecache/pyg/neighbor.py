"""The loaders that build their own sampler."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any

from torch_geometric.loader import link_neighbor_loader, neighbor_loader

from .loaders import LinkLoader, NodeLoader
from .sampler import NeighborSampler

_OURS = [p for p in signature(NodeLoader.__init__).parameters.values() if p.kind is Parameter.KEYWORD_ONLY]
_SETTINGS = signature(NeighborSampler).parameters


def _with_our_sampler(init: Callable[..., None]) -> Callable[..., None]:
    """PyG's constructor, with its signature, handed our sampler unless the user gives one."""
    *theirs, rest = signature(init).parameters.values()
    whole = signature(init).replace(parameters=[*theirs, *_OURS, rest])

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        call = whole.bind(self, *args, **kwargs)
        given = call.arguments
        if given.get("neighbor_sampler") is None:
            given["neighbor_sampler"] = NeighborSampler(**{k: v for k, v in given.items() if k in _SETTINGS})
        init(*call.args, **call.kwargs)
        for name in ("num_neighbors", "time_attr", "neighbor_sampler"):  # Lightning copies a loader by these
            setattr(self, name, given.get(name))

    __init__.__signature__ = whole  # type: ignore[attr-defined]
    return __init__


class NeighborLoader(neighbor_loader.NeighborLoader, NodeLoader):
    """Takes PyG's arguments, and `cache`, `policy`, `buckets`, `log`, `route` and `device`."""

    __init__ = _with_our_sampler(neighbor_loader.NeighborLoader.__init__)


class LinkNeighborLoader(link_neighbor_loader.LinkNeighborLoader, LinkLoader):
    """Takes PyG's arguments, and `cache`, `policy`, `buckets`, `log`, `route` and `device`."""

    __init__ = _with_our_sampler(link_neighbor_loader.LinkNeighborLoader.__init__)
