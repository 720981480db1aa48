from collections import OrderedDict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurecache.planning.policies import POLICIES, Outlook, new_planner

BATCHES = st.lists(st.lists(st.integers(0, 19), max_size=15), max_size=25)


def play(policy, capacity, batches, nodes=20):
    """Carry out each plan on slots that hold node ids. Yields the misses, and then the nodes held."""
    batches = [np.array(ids, np.int64) for ids in batches]
    planner, outlook, slots = (
        new_planner(policy, nodes, capacity),
        Outlook(np.zeros(nodes, np.uint8)),
        np.full(capacity, -1),
    )
    for at, ids in enumerate(batches):
        plan = planner.plan(batches[at : at + 1 + POLICIES[policy]], outlook, len(ids) + 1)
        assert [slots[p - 1] if p > 0 else plan.missed[~p] for p in plan.places[:-1]] == ids.tolist()
        assert plan.places[-1] == 0
        assert plan.missed.tolist() == [node for node in dict.fromkeys(ids.tolist()) if node not in slots]
        assert len(set(plan.moves.targets.tolist())) == len(plan.moves.targets)
        slots[plan.moves.targets] = plan.missed[plan.moves.origins]
        assert planner.held().tolist() == slots[: len(planner.held())].tolist() == slots[slots >= 0].tolist()
        yield plan.missed.tolist(), set(slots[slots >= 0].tolist())


@given(st.integers(0, 20), BATCHES)
def test_lru_equals_a_plain_model(capacity, batches):
    model = OrderedDict()
    for ids, (missed, held) in zip(batches, play("lru", capacity, batches), strict=True):
        for node in [node for node in ids if node in model] + missed:
            model[node] = model.pop(node, None)
        while len(model) > capacity:
            model.popitem(last=False)
        assert held == set(model)


@given(st.sampled_from(["frequency", "lookahead"]), st.integers(0, 20), BATCHES)
def test_scored_policies_keep_the_best_rows(policy, capacity, batches):
    before, ahead = set(), POLICIES[policy]
    for at, (missed, held) in enumerate(play(policy, capacity, batches)):
        seen, coming = batches[: at + 1 + ahead], batches[at + 1 : at + 1 + ahead]

        def score(node, seen=seen, coming=coming):
            waits = [wait for wait, ids in enumerate(coming) if node in ids]
            return 1000 - waits[0] if waits else sum(ids.count(node) for ids in seen)

        best = sorted(map(score, before | set(missed)), reverse=True)[:capacity]
        assert sorted(map(score, held), reverse=True) == best
        before = held


def skewed(count, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(0, 1.25, 5000)
    return [rng.choice(5000, 150, p=weights / weights.sum()) for _ in range(count)]


def misses(policy, batches):
    return [len(missed) for missed, _ in play(policy, 1000, batches, nodes=5000)]


def test_more_knowledge_misses_less():
    lru, frequency, lookahead = (sum(misses(policy, skewed(150))) for policy in POLICIES)
    assert lookahead < 0.95 * frequency and frequency < 0.9 * lru


def test_frequency_follows_a_change_of_seeds():
    old, new = np.arange(1000), np.arange(1000, 2000)
    assert misses("frequency", [old] * 260 + [new] * 200)[-1] == 0


@pytest.mark.parametrize("policy", POLICIES)
def test_no_row_is_evicted_while_a_slot_is_free(policy):
    seen = set()
    for missed, held in play(policy, 1000, skewed(20), nodes=5000):
        seen |= set(missed)
        assert len(held) == min(len(seen), 1000)
