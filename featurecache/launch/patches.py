"""Put the drop-ins under their libraries' own names, once a library has been imported."""

from typing import Any

import wrapt

from ..dropin import DEFAULTS
from .session import settings


def patch_dgl(library: Any) -> None:
    from ..dgl.loader import DataLoader

    _read_defaults()
    library.dataloading.DataLoader = DataLoader


def patch_pyg(library: Any) -> None:
    from ..pyg.neighbor import LinkNeighborLoader, NeighborLoader

    _read_defaults()
    library.loader.NeighborLoader = NeighborLoader
    library.loader.LinkNeighborLoader = LinkNeighborLoader
    wrapt.register_post_import_hook(_patch_lightning, "torch_geometric.data.lightning.datamodule")


def _patch_lightning(module: Any) -> None:
    from ..pyg import loaders, sampler

    module.NeighborSampler = sampler.NeighborSampler
    module.NodeLoader, module.LinkLoader = loaders.NodeLoader, loaders.LinkLoader


def _read_defaults() -> None:
    DEFAULTS.update({name: settings()[name] for name in ("device", "cache", "log")})
