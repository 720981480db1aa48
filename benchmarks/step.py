"""A whole training step, loading included: three-layer GraphSAGE, 256 wide, in float32."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import Any

import torch
import torch.nn.functional as F

from . import workloads
from .compare import Run, measure
from .contenders import Pass
from .tasks import Inputs

CLASSES = 47
PRODUCTS = ("mkldnn::_linear_pointwise", "aten::mkldnn_linear_backward_weights", "aten::mm", "aten::addmm")


def _layers(make: Callable[[int, int], torch.nn.Module], given: Inputs) -> torch.nn.ModuleList:
    return torch.nn.ModuleList(make(*pair) for pair in pairwise([given.x.shape[1], 256, 256, CLASSES]))


def _train(layers: torch.nn.Module, loader: Iterable[Any], forward: Callable[[Any], Any]) -> Pass:
    optimizer = torch.optim.Adam(layers.parameters())

    def one_pass() -> Iterator[int]:
        for batch in loader:
            optimizer.zero_grad()
            out, y, rows = forward(batch)
            F.cross_entropy(out, y).backward()
            optimizer.step()
            yield rows

    return one_pass


def ours_step(given: Inputs, aggregate: bool) -> Pass:
    import featurecache as fc

    layers = _layers(lambda inputs, outputs: fc.nn.SAGE(inputs, outputs, relu=outputs != CLASSES), given)
    if "graph" not in given.built:
        given.built["graph"] = fc.Graph.from_edges(given.edges, given.nodes)
    loader = fc.DataLoader(
        given.built["graph"],
        given.seeds,
        fc.NeighborSampler(given.fanouts),
        features={"x": given.x},
        labels={"y": torch.arange(given.nodes) % CLASSES},
        shuffle=True,
        device="cpu",
        aggregate={"x": "mean"} if aggregate else None,
    )

    def forward(batch: Any) -> Any:
        h = layers[0](batch.blocks[0], batch.features["x"], batch.aggregates.get("x"))
        for layer, block in zip(layers[1:], batch.blocks[1:], strict=True):
            h = layer(block, h)
        return h, batch.labels["y"], batch.num_nodes

    return _train(layers, loader, forward)


def dgl_step(given: Inputs) -> Pass:
    import dgl

    graph = dgl.graph(tuple(given.edges), num_nodes=given.nodes).formats("csc")
    graph.ndata.update(x=given.x, y=torch.arange(given.nodes) % CLASSES)
    sampler = dgl.dataloading.NeighborSampler(given.fanouts[::-1])
    layers = _layers(lambda *widths: dgl.nn.SAGEConv(*widths, "mean"), given)

    def forward(batch: Any) -> Any:
        h = batch[2][0].srcdata["x"]
        for layer, block in zip(layers, batch[2], strict=True):
            h = layer(block, h) if layer is layers[-1] else layer(block, h).relu_()
        return h, batch[2][-1].dstdata["y"], len(batch[0])

    loader = dgl.dataloading.DataLoader(
        graph, given.seeds, sampler, batch_size=given.batch_size, shuffle=True
    )
    return _train(layers, loader, forward)


def pyg_step(given: Inputs) -> Pass:
    import torch_geometric as pyg

    data = pyg.data.Data(given.x, given.edges, y=torch.arange(given.nodes) % CLASSES)
    layers = _layers(pyg.nn.SAGEConv, given)

    def forward(batch: Any) -> Any:
        h, edges, nodes = batch.x, batch.edge_index, list(batch.num_sampled_nodes)
        for done, layer in enumerate(layers, 1):  # only what the next layer needs, which beats trim_to_layer
            h = layer((h, h[: sum(nodes[:-done])]), edges)
            h = h if layer is layers[-1] else h.relu_()
            edges = edges[:, : sum(batch.num_sampled_edges[:-done])]
        return h, batch.y[: batch.batch_size], len(batch.x)

    loader = pyg.loader.NeighborLoader(
        data, given.fanouts, given.seeds, batch_size=given.batch_size, shuffle=True
    )
    return _train(layers, loader, forward)


def product_share(workload: str) -> float:
    """Of our step's time on the training thread."""
    data = {name: torch.from_numpy(array) for name, array in workloads.load(workload).items()}
    steps = ours_step(Inputs(data, "nodes", {}), aggregate=True)()
    list(islice(steps, 3))
    with torch.profiler.profile() as profile, torch.profiler.record_function("steps"):
        list(islice(steps, 10))
    times = {event.key: event.cpu_time_total for event in profile.key_averages()}
    return sum(times.get(key, 0) for key in PRODUCTS) / times["steps"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", default="products-like", choices=list(workloads.RECIPES))
    workload = parser.parse_args().workload
    for tuned in (False, True):
        ours = [
            Run("nodes", "ours_step", {"aggregate": aggregate}, tuned=tuned, workload=workload)
            for aggregate in (True, False)
        ]
        measure(ours)
        print(*ours, sep="\n", flush=True)
        for peer in ("dgl_step", "pyg_step"):
            run = Run("nodes", peer, {}, tuned=tuned, workload=workload, limit=6 * ours[0].ms)
            measure([run])
            print(
                f"{run}   ours is {run.ms / ours[0].ms:.1f}x, or {run.ms / ours[1].ms:.1f}x unaggregated",
                flush=True,
            )
    print(f"  matrix products are {product_share(workload):.0%} of our step")


if __name__ == "__main__":
    main()
