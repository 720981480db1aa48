"""The graph that samplers walk."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import folder
from .checks import as_count, as_ids, as_integers
from .csc import CSC, as_edge_list

T = TypeVar("T")
RelationName = tuple[str, str, str]

PLAIN: RelationName = ("node", "edge", "node")


class Relation(NamedTuple):
    """Edges from the node type numbered `src` to the one numbered `dst`."""

    name: RelationName
    src: int
    dst: int
    csc: CSC


class Graph:
    """An immutable directed multigraph, with one CSC for each relation.

    A plain graph is a typed graph with one node type and one relation. Inside the package, values are
    always lists in the order of `node_types` or `relations`; the `by_*` and `per_*` methods translate
    to and from what users see, which is a dict for a typed graph and the bare value for a plain one.

    >>> Graph.from_edges([[0, 1, 2], [1, 2, 0]])
    Graph(nodes=3, edges=3)
    """

    def __init__(self, sizes: Mapping[str, int], edges: Mapping[RelationName, CSC], typed: bool) -> None:
        self.typed = typed
        self.named_sizes = dict(sizes)
        self.node_types = list(sizes)
        self.sizes = list(sizes.values())
        number = self.node_types.index
        self.relations = [Relation(name, number(name[0]), number(name[2]), edges[name]) for name in edges]

    @classmethod
    def from_edges(cls, edge_index: Any, num_nodes: int | Mapping[str, int] | None = None) -> Graph:
        """Build from a 2 x E edge list in which row 0 sends to row 1. Edge ids are its column numbers.

        For a typed graph, give `{(source type, name, target type): edge_index}` and `{type: count}`.
        A count that is left out is one more than the largest id.
        """
        typed = isinstance(edge_index, Mapping)
        if num_nodes is not None and typed != isinstance(num_nodes, Mapping):
            raise TypeError(f"num_nodes must be a dict exactly when edge_index is one, but is {num_nodes!r}")
        if not isinstance(num_nodes, Mapping):
            num_nodes = {} if num_nodes is None else {PLAIN[0]: num_nodes}
        given = {kind: as_count(count, "num_nodes") for kind, count in num_nodes.items()}
        sizes, lists = dict(given), {}
        for name, edges in (edge_index if typed else {PLAIN: edge_index}).items():
            if not (isinstance(name, tuple) and len(name) == 3):
                raise ValueError(f"a relation is named (source type, name, target type), not {name!r}")
            label = f"edge_index[{name}]" if typed else "edge_index"
            ends = []
            for row, (kind, ids) in enumerate(zip(name[::2], as_edge_list(edges, label), strict=True)):
                ends.append(as_integers(ids, f"row {row} of {label}", given.get(kind)))
                if kind not in given:
                    sizes[kind] = max(sizes.get(kind, 0), int(np.max(ends[-1], initial=-1)) + 1)
            lists[name] = ends
        built = {name: CSC.from_edges(u, v, sizes[name[0]], sizes[name[2]]) for name, (u, v) in lists.items()}
        return cls(sizes, built, typed)

    @classmethod
    def from_csc(cls, indptr: Any, indices: Any, edge_ids: Any = None) -> Graph:
        """Wrap in-neighbour lists. Int32 and int64 arrays are not copied, so do not change them later."""
        csc = CSC.checked(indptr, indices, edge_ids)
        return cls({PLAIN[0]: len(csc.indptr) - 1}, {PLAIN: csc}, typed=False)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Graph:
        """Map a folder that `save` or `featurecache convert` wrote. Processes share its pages."""
        return cls(*folder.read(Path(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a new folder, whole or not at all."""
        with folder.new_folder(Path(path)) as new:
            folder.write(new, self.named_sizes, {r.name: r.csc for r in self.relations}, self.typed)

    def reverse(self) -> Graph:
        """The graph with every edge flipped, for sampling along out-edges. Edge ids stay as they are.

        The relation `(a, name, b)` becomes `(b, name, a)`.
        """
        flipped = {r.name[::-1]: r.csc.transposed(self.sizes[r.src]) for r in self.relations}
        return Graph(self.named_sizes, flipped, self.typed)

    def with_relation(self, name: RelationName) -> Graph:
        """The typed graph with one more relation, which has no edges but can have seed links."""
        sizes, nothing = self.named_sizes, np.empty(0, np.int64)
        self.per_type(dict.fromkeys(name[::2]), f"the relation {name}")
        added = CSC.from_edges(nothing, nothing, sizes[name[0]], sizes[name[2]])
        return Graph(sizes, {name: added} | {r.name: r.csc for r in self.relations}, typed=True)

    def in_edges(self, nodes: Any, relation: RelationName = PLAIN) -> Any:
        """The sources, targets and ids of all edges into these nodes, as three arrays.

        >>> [part.tolist() for part in Graph.from_edges([[0, 1, 2], [1, 2, 1]]).in_edges([1])]
        [[0, 2], [1, 1], [0, 2]]
        """
        (number,) = self.per_relation({relation: None} if self.typed else None, "relation")
        _, _, dst, csc = self.relations[number]
        nodes = as_ids(nodes, "nodes", self.sizes[dst])
        starts = csc.indptr[nodes].astype(np.int64)
        degrees = csc.indptr[nodes + 1] - starts
        places = np.repeat(starts + degrees - np.cumsum(degrees), degrees) + np.arange(degrees.sum())
        ids = places if csc.edge_ids is None else csc.edge_ids[places].astype(np.int64)
        return csc.indices[places].astype(np.int64), np.repeat(nodes, degrees), ids

    @property
    def num_nodes(self) -> int:
        """The number of nodes of all types."""
        return sum(self.sizes)

    @property
    def num_edges(self) -> int:
        """The number of edges of all relations."""
        return sum(len(relation.csc.indices) for relation in self.relations)

    def per_type(self, value: Any, name: str) -> dict[int, Any]:
        """A user's value for each node type that has one, by the type's number."""
        return self._numbered(value, name, self.node_types, "node type")

    def per_relation(self, value: Any, name: str) -> dict[int, Any]:
        """A user's value for each relation that has one, by the relation's number."""
        return self._numbered(value, name, [relation.name for relation in self.relations], "relation")

    def by_type(self, values: Mapping[int, T]) -> Any:
        """The inverse of `per_type`."""
        return {self.node_types[kind]: value for kind, value in values.items()} if self.typed else values[0]

    def by_relation(self, values: Mapping[int, T]) -> Any:
        """The inverse of `per_relation`."""
        return {self.relations[at].name: value for at, value in values.items()} if self.typed else values[0]

    def label(self, name: str, key: Any) -> str:
        """How an error names the part of an argument that belongs to a node type or relation."""
        return f"{name}[{key!r}]" if self.typed else name

    def _numbered(self, value: Any, name: str, keys: Sequence[Any], noun: str) -> dict[int, Any]:
        if self.typed != isinstance(value, Mapping):
            wanted = f"be a dict keyed by {noun} ({keys})" if self.typed else "not be a dict"
            raise TypeError(f"{name} must {wanted}, because the graph is {'' if self.typed else 'not '}typed")
        if not self.typed:
            return {0: value}
        for key in value:
            if key not in keys:
                raise ValueError(f"{name} names the {noun} {key!r}, but the graph has {keys}")
        return {keys.index(key): part for key, part in value.items()}

    def __repr__(self) -> str:
        relations = f", relations={len(self.relations)}" if self.typed else ""
        return f"Graph(nodes={self.by_type(dict(enumerate(self.sizes)))}, edges={self.num_edges}{relations})"
