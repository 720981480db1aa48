"""What each rank of `test_ranks.py` runs: SCENARIO FOLDER."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist

import featurecache as fc
from featurecache.ranks import gather
from featurecache.workers import default_threads
from tests.helpers import EDGES, N, assert_rows, epoch, make_loader, our_threads, random_edges, table

NODES = 20_000


def part_of(x):
    return torch.tensor_split(x, dist.get_world_size())[dist.get_rank()]


def seeds_are_shared_out(graph):
    torch.manual_seed(dist.get_rank())
    options = {"graph": graph, "batch_size": 1024, "shuffle": True, "seed": None, "distributed": True}
    loader = make_loader(torch.ones(NODES), range(4097), **options)
    for _ in range(2):
        everyone = gather([batch.seeds.tolist() for batch in loader])
        assert {len(batches) for batches in everyone} == {len(loader)}
        assert sorted(seed for batches in everyone for batch in batches for seed in batch) == list(
            range(4097)
        )
    total = loader.stats.over_ranks()
    assert total.queries == sum(gather(loader.stats.queries)) == sum(e.queries for e in total.epochs)

    running, resumed = iter(loader), make_loader(torch.ones(NODES), range(4097), **options)
    next(running)
    resumed.load_state_dict(gather(loader.state_dict())[0])
    assert [batch.node_ids.tolist() for batch in resumed] == [batch.node_ids.tolist() for batch in running]

    links = make_loader(seeds=fc.Links(EDGES[:, [0] * 64], negatives=fc.Negatives()), distributed=True)
    assert len(set(gather(tuple(next(iter(links)).seeds.tolist())))) == dist.get_world_size()
    with pytest.raises(ValueError, match="seeds="):
        iter(make_loader(seeds=range(9 + dist.get_rank()), distributed=True))


def shards_equal_the_whole(folder):
    x, rank = table(), dist.get_rank()
    np.save(path := folder / f"{rank}.npy", part_of(x))
    for part, options in (
        (part_of(x), {"cache": 30, "buckets": True}),
        (fc.DiskFeatures(path), {"threads": 0}),
        (x if rank == 1 else x[:0], {"seeds": range(1), "distributed": "eval"}),
    ):
        with fc.ShardedFeatures(part, cache=50) as sharded:
            options = {"distributed": True} | options
            assert epoch(make_loader(sharded, **options)) == epoch(make_loader(x, **options))
            assert torch.equal(sharded[[N - 1, 0, 0]], x[[N - 1, 0, 0]])
    with pytest.raises(ConnectionError, match="closed"):
        sharded[[0]]
    with pytest.raises(ValueError, match="part has rows of"):
        fc.ShardedFeatures(torch.zeros(3, rank))
    assert not our_threads()


def a_cache_saves_traffic(graph):
    x, received = torch.arange(NODES * 4.0).view(-1, 4), []
    for cache in (None, "20%"):
        with fc.ShardedFeatures(part_of(x), cache) as sharded:
            options = {"graph": graph, "batch_size": 32, "shuffle": True, "distributed": True}
            loader = make_loader(sharded, range(8192), fc.NeighborSampler([10, 10, 5]), **options)
            for batch in [*loader, *loader]:
                assert_rows(batch, x)
        received.append(sum(gather(sharded.received_bytes)))
    print(f"a cache leaves {received[1] / received[0]:.1%} of the traffic")
    assert 0 < received[1] <= 0.4 * received[0]


def healthy(folder):
    dist.init_process_group("gloo")
    graph = fc.Graph.from_edges(random_edges(NODES, 20 * NODES), NODES)
    seeds_are_shared_out(graph)
    shards_equal_the_whole(folder)
    a_cache_saves_traffic(graph)
    dist.destroy_process_group()
    print("passed")


def join(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)


def spawned(rank, folder):
    """Rank 1 is done long before rank 0, and never closes."""
    alone = default_threads()
    join(rank, folder)
    assert torch.cuda.is_available() or default_threads() in (max(alone // 2, 1), 16)
    sharded = fc.ShardedFeatures(part_of(table()), None)
    dist.destroy_process_group()
    time.sleep(1 - rank)
    assert epoch(make_loader(sharded)) == epoch(make_loader(table()))
    print("passed")


def faulty(fault, folder):
    join(rank := int(os.environ["RANK"]), folder)
    epoch(make_loader(table()))
    loader = make_loader(fc.ShardedFeatures(part_of(table()), None, timeout=3), batch_size=4)
    for number, batch in enumerate(loader):
        assert_rows(batch, table())
        if rank == 1 and number == 2:
            if fault in ("is_killed", "freezes"):
                os.kill(os.getpid(), signal.SIGKILL if fault == "is_killed" else signal.SIGSTOP)
            assert fault != "raises"
            break
        if fault == "leaves_a_barrier":
            dist.barrier()
        time.sleep(0.1)  # so rank 0 goes on for longer than the timeout
    print("passed")


if __name__ == "__main__":
    scenario, folder = sys.argv[1], Path(sys.argv[2])
    if scenario == "spawned":
        torch.multiprocessing.spawn(spawned, (folder,), 2)
    else:
        healthy(folder) if scenario == "healthy" else faulty(scenario, folder)
