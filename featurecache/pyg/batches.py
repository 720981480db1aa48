"""Our samples as PyG's `Data` and `HeteroData` batches."""

from copy import copy
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader.utils import index_select

from ..buckets import Shape
from ..flat import Flat, flatten
from ..packing import Packer, Sender
from ..samplers import BufferPool, Graph, Sample
from ..stores import Column, Tables
from .attributes import ADJACENCY, Attributes, fetch
from .sampler import hop_sizes

Fields = dict[Any, dict[str, Any]]  # what to set in each node type's and relation's store. `None` deletes


class DataPacker(Packer):
    def __init__(self, loader: Any, graph: Graph, layered: bool) -> None:
        super().__init__(graph, [])
        self.attributes, self.moves = Attributes(loader, graph), loader.device is not None
        self._loader, self._layered = loader, layered
        self._types: list[Any] = graph.node_types if graph.typed else [None]
        self._relations: list[Any] = [relation.name if graph.typed else None for relation in graph.relations]

    def pad(self, sample: Sample, shape: Shape | None, pool: BufferPool) -> Sample:
        return flatten(self.graph, sample, shape, pool)

    def columns(self, tables: Tables, sample: Sample) -> Tables:
        return tables

    def rows(self, column: Column, real: Sample, padded: Sample) -> tuple[np.ndarray, int]:
        if column.group == "features":
            return super().rows(column, real, padded)
        ids = padded.hops[0][column.kind].edge_ids
        return ids, len(ids)

    def structure(self, send: Sender, real: Sample, padded: Sample) -> Fields:
        assert isinstance(padded, Flat)
        fields: Fields = {key: {} for key in self._types + self._relations}
        seeds, buckets = len(real.request.positions), self._loader.buckets
        for kind, key in enumerate(self._types):
            fields[key]["n_id"] = send(padded.nodes[kind])
            if self._layered or key is None:
                fields[key]["num_sampled_nodes"] = hop_sizes(padded, kind) if self._layered else None
            if padded.roots or key is None:
                fields[key]["batch"] = padded.roots and send(padded.roots[kind] % seeds)
            if buckets:
                at, spare = np.arange(padded.counts[-1][kind]), real.counts[0][kind] - 1
                fields[key]["node_mask"] = send((at < real.counts[-1][kind]) & (at != spare))
                fields[key]["seed_mask"] = send(at < spare)
        for number, key in enumerate(self._relations):
            fields[key] |= {
                "edge_index": send(padded.pairs[number]),
                "e_id": send(padded.hops[0][number].edge_ids),
            }
            if self._layered or key is None:
                fields[key]["num_sampled_edges"] = padded.sizes[number] if self._layered else None
            if buckets:
                fields[key]["edge_mask"] = send(padded.masks[number])
        for key, values in self._about_seeds(real, padded).items():
            fields[key] |= {
                name: send.tensor(v) if isinstance(v, torch.Tensor) else v for name, v in values.items()
            }
        return fields

    def finish(self, batch: Fields, rows: dict[Column, torch.Tensor]) -> Any:
        data, stored = self._loader.data, isinstance(self._loader.data, tuple)
        out = (
            (self._loader.custom_cls or (HeteroData if self.graph.typed else Data))()
            if stored
            else copy(data)
        )
        for column, source in self.attributes.others.items():
            ids = batch[self._key(column)]["n_id" if column.group == "features" else "e_id"]
            rows[column] = (
                fetch(data[0], source, ids.cpu()) if stored else _select(data, source, column.name, ids)
            )
        for key, values in batch.items():
            store, values = out._store if key is None else out[key], dict(values)
            if "edge_index" in values:
                ends = [len(batch[kind]["n_id"]) for kind in ([None, None] if key is None else key[::2])]
                if stored and key in self._loader._sampler().edge_types:
                    store["edge_index"] = values["edge_index"]
                elif not _set_edges(store, values["edge_index"], values["e_id"], ends, self.moves) and key:
                    values = {
                        name: value for name, value in values.items() if "label" in name or name == "input_id"
                    }
                values.pop("edge_index", None)
            if "n_id" in values and (stored or "num_nodes" in store):
                values["num_nodes"] = len(values["n_id"])
            for name, value in values.items():
                if name in ("node_mask", "seed_mask", "edge_mask", "edge_label_mask") and name in store:
                    raise ValueError(f"buckets=True sets {name!r}, which the data already has: rename yours")
                if name not in ("n_id", "e_id") or name not in store:
                    store[name] = value
        for column, fetched in rows.items():
            key = self._key(column)
            if column.name not in batch[key] or column.name in ("n_id", "e_id"):
                (out._store if key is None else out[key])[column.name] = fetched
        if self.moves and self._loader.device.type != "cpu":
            out = out.to(self._loader.device, non_blocking=True)  # whatever belongs to the whole graph
        return out if self._loader.transform is None else self._loader.transform(out)

    def _key(self, column: Column) -> Any:
        return (self._types if column.group == "features" else self._relations)[column.kind]

    def _about_seeds(self, real: Sample, padded: Sample) -> Fields:
        given, at = self._loader.input_data, torch.from_numpy(real.request.positions.astype(np.int64))
        key, times = given.input_type, None if given.time is None else given.time[at]
        numbers = at if given.input_id is None else given.input_id[at]
        if not padded.request.links:
            return {key: {"input_id": numbers, "seed_time": times, "batch_size": len(at)}}
        (pairs,), count = padded.request.links.values(), len(next(iter(real.request.links.values())).sources)
        sources, targets, _, others = (torch.from_numpy(np.ascontiguousarray(array)) for array in pairs)
        fields: Fields = {key: {"input_id": numbers, "edge_label_index": None, "edge_label_time": None}}
        times = None if times is None else times[torch.arange(len(sources)) % len(at)]
        if self._loader.buckets:
            fields[key]["edge_label_mask"] = torch.arange(len(sources)) < count
        if others.shape[1]:
            ends = (None, None) if key is None else key[::2]
            fields.setdefault(ends[0], {}).update(src_index=sources, seed_time=times)
            fields.setdefault(ends[1], {}).update(
                dst_pos_index=targets, dst_neg_index=others.squeeze(1), seed_time=times
            )
            return fields
        labels = given.label[at] if given.label is not None else None
        labels = torch.ones(len(at)) if labels is None and self._loader.neg_sampling else labels
        if labels is not None:
            labels = torch.cat([labels, labels.new_zeros(len(sources) - len(at), *labels.shape[1:])])
        fields[key].update(
            edge_label_index=torch.stack([sources, targets]), edge_label=labels, edge_label_time=times
        )
        return fields


def _select(data: Any, store: Any, name: str, ids: torch.Tensor) -> Any:
    value = store[name]
    if isinstance(value, list | tuple):
        return [value[at] for at in ids.tolist()]
    return index_select(value, ids.to(getattr(value, "device", "cpu")), data.__cat_dim__(name, value, store))


def _set_edges(store: Any, pairs: torch.Tensor, ids: torch.Tensor, sizes: list[int], moves: bool) -> bool:
    """Replace the store's edges, in each form that it has them. Returns whether it has any."""
    names = [name for name in ADJACENCY if name in store]
    for name in names:
        old, order = store[name], -1 if name == "adj_t" else 1
        device = pairs.device if moves else old.device() if callable(old.device) else old.device
        if name == "edge_index":
            store[name] = pairs.to(device)
            continue
        index, shape = (pairs.flip(0) if order < 0 else pairs).to(device), sizes[::order]
        if isinstance(old, torch.Tensor):
            values = (old if old.layout == torch.sparse_csr else old.to_sparse_coo().coalesce()).values()
            matrix = torch.sparse_coo_tensor(index, values[ids.to(values.device)].to(device), shape)
            store[name] = matrix.coalesce().to_sparse(layout=old.layout)
        else:
            values = old.storage.value()
            values = None if values is None else values[ids.to(values.device)].to(device)
            store[name] = type(old)(row=index[0], col=index[1], value=values, sparse_sizes=tuple(shape))
    return bool(names)
