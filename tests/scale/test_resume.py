import io
from itertools import islice

import pytest
import torch
from torch.utils.data import BatchSampler, RandomSampler

import featurecache as fc
from tests.helpers import EDGES, content, epoch, make_loader, table


def stored(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


CASES = [
    {"shuffle": True, "cache": 50, "buckets": True},
    {"shuffle": True, "drop_last": True, "sampler": fc.LaborSampler([3], batch_dependency=4)},
    {"seeds": fc.Links(EDGES[:, :70], negatives=fc.Negatives()), "threads": 0},
]


@pytest.mark.parametrize("options", CASES)
def test_a_run_resumes_after_any_batch(options):
    def build():
        return make_loader(table(), **{"seeds": range(70), "seed": None} | options)

    first, states, batches = build(), [], []
    epoch(first)
    states.append(stored(first.state_dict()))
    for batch in first:
        batches.append(content(batch))
        states.append(stored(first.state_dict()))
    after, following = stored(first.state_dict()), epoch(first)
    for done, state in enumerate(states):
        resumed = build()
        resumed.load_state_dict(state)
        if done % 2:
            resumed.set_epoch(1)
        assert resumed.state_dict() == state
        assert (epoch(resumed), epoch(resumed)) == (batches[done:], following)
    resumed.load_state_dict(after)
    assert epoch(resumed) == following != batches


def test_a_random_batch_sampler_resumes_its_epoch():
    first, second = (
        make_loader(batch_sampler=BatchSampler(RandomSampler(range(50)), 8, False)) for _ in "12"
    )
    running = iter(first)
    next(running)
    second.load_state_dict(stored(first.state_dict()))
    assert epoch(second) == list(map(content, running)) != []


def test_a_state_of_format_1_loads_but_not_into_another_loader():
    settings = {
        "batch_size": 2,
        "shuffle": True,
        "drop_last": False,
        "ranks": 1,
        "seeds": 7,
        "batch_sampler": False,
    }
    state = {"format": 1, "seed": 5, "settings": settings, "epoch": 3, "batches": 2, "listed": None}
    loader = make_loader(seeds=range(7), batch_size=2, shuffle=True)
    loader.load_state_dict(state)
    assert [batch.seeds.tolist() for batch in loader] == [[5, 4], [2]]
    other = make_loader(seeds=range(7), batch_size=3, shuffle=True)
    for bad, message in ((state, "batch_size=2, but here batch_size=3"), (state | {"format": 2}, "format 2")):
        with pytest.raises(ValueError, match=message):
            other.load_state_dict(bad)
    other.load_state_dict(state | {"batches": 0})
    assert len(list(islice(other, 9))) == 3
