import copy
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd

import featurecache as fc
from featurecache.steps.replays import copied_out
from featurecache.steps.report import Report, Trial
from tests.helpers import EDGES, RELATIONS, TYPED, N, epoch, make_loader


def counting(graphs, before=lambda: None):
    def backend(graph, _):
        before()
        graphs.append(graph)
        return graph

    return backend


def test_each_signature_is_compiled_once_and_says_why():
    graphs = []
    step = fc.compile(lambda rows, scale=2: rows["x"] * scale, backend=counting(graphs))
    inputs = [torch.ones(3, 4), torch.ones(3, 5), torch.ones(3, 5).double(), torch.ones(5, 3).double().T]
    for x in [*inputs, *inputs, *map(torch.ones, range(2, 12))]:
        assert torch.equal(step({"x": x}), 2 * x)
    assert len(graphs) == len(step.variants) == 14  # past torch's own limit of recompiles
    assert [(v.uses, v.reason) for v in step.variants[:4]] == [
        (2, "the first call"),
        (2, "rows['x'] dimension 1: 4 -> 5"),
        (2, "rows['x'] dtype: torch.float32 -> torch.float64"),
        (2, "rows['x'] strides: (5, 1) -> (1, 3)"),
    ]
    step({"x": inputs[0]}, scale=3)
    assert step.variants[0].recompiles == 1


def test_concurrent_calls_compile_once():
    graphs = []
    step = fc.compile(torch.nn.ReLU(), backend=counting(graphs, lambda: time.sleep(0.2)))
    with ThreadPoolExecutor(4) as pool:
        assert all(out.eq(1).all() for out in pool.map(step, torch.ones(8, 3)))
    assert len(graphs) == 1 and [variant.uses for variant in step.variants] == [8]


def test_a_failed_compile_leaves_no_entry():
    failures = [OSError("no compiler")]

    def fail():
        if failures:
            raise failures.pop()

    step = fc.compile(lambda x: x + 1, backend=counting([], fail))
    with pytest.raises(Exception, match="no compiler"):
        step(torch.ones(2))
    assert not step._variants and step(torch.ones(2)).tolist() == [2, 2] and len(step.variants) == 1


def test_release_goes_by_device_and_waits_for_a_call_in_progress():
    graphs, entered, resume = [], threading.Event(), threading.Event()

    def backend(graph, _):
        graphs.append(graph)
        return lambda *args: (entered.set(), resume.wait(), graph(*args))[-1]

    def double(x):
        return 2 * x

    step = fc.compile(double, backend=backend)
    assert fc.compile(double, backend=backend) is step
    resume.set()
    step(torch.ones(2)), step(torch.ones(2, device="meta"))
    entered.clear(), resume.clear()
    with ThreadPoolExecutor(1) as pool:
        running, held = pool.submit(step, torch.ones(2)), step.variants[0]
        entered.wait()
        released = step.release("cpu"), held._compiled is not None
        resume.set()
        assert released == (1, True) and running.result().tolist() == [2, 2]
    assert held._compiled is None and [variant.device.type for variant in step.variants] == ["meta"]
    assert fc.release_compiled("meta") == 1 and step(torch.ones(2)).tolist() == [2, 2] and len(graphs) == 3


@pytest.mark.parametrize("task", ["nodes", "links", "typed"])
def test_ten_epochs_compile_at_most_two_variants(task):
    graphs, x, layer = [], torch.randn(N, 4), fc.nn.SAGE(4, 4)
    options = {
        "x": x,
        "seeds": fc.Links(EDGES[:, :200], negatives=fc.Negatives()) if task == "links" else range(200),
    }
    if task == "typed":
        options = {
            "x": {"paper": x, "author": x},
            "seeds": {"paper": range(150), "author": range(50)},
            "graph": TYPED,
        }
        layer = fc.nn.Relational({name: fc.nn.SAGE(4, 4) for name in RELATIONS})

    def loss(batch):
        h = batch.features["x"]
        for block in batch.blocks:
            h = layer(block, h)
        if task == "links":
            return fc.nn.masked_mean(h[batch.links.pairs].prod(0), batch.links.mask)
        return fc.nn.masked_mean(
            *((h["paper"], batch.seed_mask["paper"]) if task == "typed" else (h, batch.seed_mask))
        )

    step, loader = (
        fc.compile(loss, fullgraph=True, backend=counting(graphs)),
        make_loader(shuffle=True, buckets=True, **options),
    )
    for _ in range(10):
        for batch in loader:
            torch.testing.assert_close(step(batch), loss(batch))
    assert len(graphs) == len(step.variants) <= 2


def test_gradients_are_copied_out_of_memory_that_a_replay_reuses():
    weight, memory = torch.zeros(3, requires_grad=True), np.zeros(3, np.float32)

    def replayed(graph, _):
        def backward(*inputs):
            memory[:] = next(gradient for gradient in graph(*inputs) if gradient is not None)
            return [None if gradient is None else torch.from_numpy(memory) for gradient in graph(*inputs)]

        return make_boxed_func(backward)

    backend = aot_autograd(fw_compiler=lambda graph, _: make_boxed_func(graph), bw_compiler=replayed)
    step = fc.compile(lambda x: (weight * x).sum(), backend=backend)
    for value in (1.0, 10.0, 100.0):
        copied_out(step(torch.full((3,), value))).backward()
    assert weight.grad.tolist() == [111] * 3


@pytest.mark.gpu
def test_results_of_a_cuda_graph_outlive_the_next_call():
    step = fc.compile(lambda x: {"y": x + 1})
    results = [step(torch.full((4,), float(n), device="cuda")) for n in range(6)]
    assert [result["y"][0].item() for result in results] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("times", "calls"),
    [
        ((200, 1, 0.6), 501),
        ((0, 2, 1), 1),
        ((0.3, 0.2, 0.1), 4),
        ((5, 3, 1), 3),
        ((1, 1, 1), None),
        ((0, 1, 2), None),
    ],
)
def test_break_even(times, calls):
    assert fc.break_even(*times) == calls


@pytest.mark.parametrize("bad", [-1, float("nan"), float("inf")])
def test_break_even_names_a_bad_time(bad):
    with pytest.raises(ValueError, match=f"eager_ms .* {bad}"):
        fc.break_even(1, bad, 1)


def test_a_report_leaves_the_training_as_it_was(monkeypatch):
    compile = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda step, **options: compile(step, backend="aot_eager", **options)
    )
    model = torch.nn.ModuleList([fc.nn.SAGE(4, 4), fc.nn.BatchNorm(4)])
    optimizer, x = torch.optim.Adam(model.parameters()), torch.randn(N, 4)
    scheduler, loader = (
        torch.optim.lr_scheduler.StepLR(optimizer, 1),
        make_loader(x, sampler=fc.NeighborSampler([3])),
    )

    def step(batch):
        optimizer.zero_grad()
        h = model[1](model[0](batch.blocks[0], batch.features["x"]), batch.seed_mask)
        loss = fc.nn.masked_mean(h * torch.rand_like(h), batch.seed_mask)
        loss.backward()
        optimizer.step()
        scheduler.step()
        return loss

    def state():
        tensors = [
            model.state_dict(),
            optimizer.state_dict()["state"],
            [p.grad for p in model.parameters()],
            torch.get_rng_state(),
        ]
        return copy.deepcopy(tensors), (
            scheduler.state_dict().copy(),
            optimizer.param_groups[0]["lr"],
            random.getstate(),
            np.random.get_state()[2],
        )

    step(next(iter(make_loader(x, sampler=fc.NeighborSampler([3])))))
    before, report = state(), fc.compile_report(step, loader, batches=2, rounds=1)
    torch.testing.assert_close(state()[0], before[0], rtol=0, atol=0)
    assert state()[1] == before[1] and loader.stats.batches == 0
    assert epoch(loader) == epoch(make_loader(x, sampler=fc.NeighborSampler([3])))
    eager, dynamic, bucketed = report.trials.values()
    assert eager.variants == 0 < bucketed.variants and dynamic.compile_ms > 0 and 0 < bucketed.padding < 0.5


def test_a_report_advises_the_fastest():
    trials = {"eager": Trial(0, 1), "dynamic": Trial(error="no"), "bucketed": Trial(200, 0.6, 1, 0.05, 501)}
    assert str(Report(trials)).endswith("buckets=True. It pays from step 501 on.") and "failed: no" in str(
        Report(trials)
    )
    trials["eager"].step_ms = 0.5
    assert str(Report(trials)).splitlines()[-1].startswith("Do not compile")
