"""PyG's Lightning modules, which pass `cache`, `device` and our other options on to our loaders."""

from typing import Any

from torch_geometric.data.lightning import datamodule

from .loaders import LinkLoader, NodeLoader
from .sampler import NeighborSampler


def _with_our_sampler(data: Any, name: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    if kwargs.get(name) is not None or kwargs.get("loader") in ("full", "custom"):
        return kwargs
    settings, rest = datamodule.split_kwargs(kwargs, NeighborSampler)
    return rest | {name: NeighborSampler(data, **settings)}


class LightningNodeData(datamodule.LightningNodeData):
    def __init__(self, data: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(data, *args, **_with_our_sampler(data, "node_sampler", kwargs))

    def dataloader(
        self,
        input_nodes: Any,
        input_time: Any = None,
        input_id: Any = None,
        node_sampler: Any = None,
        **kwargs: Any,
    ) -> Any:
        if self.loader == "full":
            return self.full_dataloader(**kwargs)
        return NodeLoader(self.data, node_sampler, input_nodes, input_time, input_id=input_id, **kwargs)


class LightningLinkData(datamodule.LightningLinkData):
    def __init__(self, data: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(data, *args, **_with_our_sampler(data, "link_sampler", kwargs))

    def dataloader(
        self,
        input_edges: Any,
        input_labels: Any = None,
        input_time: Any = None,
        input_id: Any = None,
        link_sampler: Any = None,
        **kwargs: Any,
    ) -> Any:
        if self.loader == "full":
            return self.full_dataloader(**kwargs)
        return LinkLoader(
            self.data, link_sampler, input_edges, input_labels, input_time, input_id=input_id, **kwargs
        )
