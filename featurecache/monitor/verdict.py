"""Say in words what limits a run, and what to change."""

from collections.abc import Iterator
from typing import NamedTuple

from ..stats import WORK, EpochStats
from .curve import Curve
from .runs import Run

_HIDDEN = 0.1  # a loop that waits for less of its time than this is limited by its step
_WORTHWHILE = 0.85  # of the misses, that a change must leave at most
_FEWER_ROWS = "LaborSampler with batch_dependency needs fewer rows, and repeats more of them."
_LIMITS = {
    "sample": "Sampling",
    "plan": "Planning the cache",
    "read": "Reading missed rows",
    "assemble": "Putting batches together",
}


class Verdict(NamedTuple):
    limit: str  # a stage
    headline: str
    advice: list[str]


def size_text(size: float) -> str:
    """As `cache=` takes it."""
    power = sum(size >= 999.5 * 1000**step for step in range(4))
    return f"{size / 1000**power:.3g}{('B', 'KB', 'MB', 'GB', 'TB')[power]}"


def verdict_of(run: Run, curve: Curve | None) -> Verdict:
    """From the later half of the batches, when caches are warm and kernels compiled."""
    stats = run.stats(slice(len(run) // 2, None))
    waiting = stats.seconds["wait"] / max(stats.seconds["wait"] + stats.seconds["step"], 1e-12)
    if waiting < _HIDDEN:
        headline = f"The training step limits this run: the loop waits for batches {waiting:.0%} of its time."
        advice = [*_on_shapes(run, stats), "A faster loader or a larger cache would gain little."]
        return Verdict("step", headline, advice)
    limit = max(WORK, key=stats.seconds.__getitem__)
    headline = f"{_LIMITS[limit]} limits this run: the loop waits for batches {waiting:.0%} of its time."
    return Verdict(limit, headline, [*_on_loader(run, stats, limit, curve), *_on_shapes(run, stats)])


def _on_loader(run: Run, stats: EpochStats, limit: str, curve: Curve | None) -> Iterator[str]:
    about = run.about
    if limit == "read" and "host" in stats.tiers:
        yield (
            f"{stats.tiers['host'].miss_rate:.0%} of the host's rows come from disk or from "
            "other ranks: give DiskFeatures or ShardedFeatures a larger cache."
        )
    elif (
        limit != "sample" and about["device"] == "cpu" and about["cache_bytes"] and "host" not in stats.tiers
    ):
        yield "The features are in this device's own memory, where a cache only adds a copy: use cache=None."
    if limit == "sample":
        yield "Lower the fanouts, or use resample=False, which expands each node once."
    elif limit == "plan":
        yield "policy='frequency' plans with less work." if about["policy"] == "lookahead" else _FEWER_ROWS
    elif limit == "read":
        if curve and about["device"] != "cpu":
            yield from _on_cache(curve, about["policy"])
        yield _FEWER_ROWS
    else:
        yield "aggregate= never puts the widest hop together, and narrower features move fewer bytes."
    if about["threads"]:
        yield f"It has {about['threads']} sampling threads: more cores would help."
    else:
        yield "It works on the training thread: threads= of 1 or more lets it work during the step."


def _on_cache(curve: Curve, policy: str) -> Iterator[str]:
    size = curve.own[0]
    now, best = curve.at(policy, size), min(curve.rates, key=lambda other: curve.at(other, size))
    if curve.at(best, size) < _WORTHWHILE * now:
        yield f"policy='{best}' would miss {curve.at(best, size):.0%} of the rows instead of {now:.0%}."
    larger = [(s, rate) for s, rate in zip(curve.sizes, curve.rates[policy], strict=True) if s > size]
    if larger and larger[-1][1] < _WORTHWHILE * now:
        size, rate = next((point for point in larger if point[1] <= now / 2), larger[-1])
        yield f"cache='{size_text(size)}' would miss {rate:.0%} of the rows instead of {now:.0%}."


def _on_shapes(run: Run, stats: EpochStats) -> Iterator[str]:
    compiles = int(run.columns["compiles"][-1] - run.columns["compiles"][0])
    if compiles > 2 and not run.about["buckets"]:
        yield f"torch.compile built {compiles} graphs during the run: buckets=True fixes its shapes."
    if stats.padding > 0.25:
        yield f"{stats.padding:.0%} of the rows are padding: shuffle the seeds, or try buckets=False."
