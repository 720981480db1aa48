"""The dashboard's content, as JSON: verdicts, a table, and figures in Plotly's schema."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
from plotly.colors import qualitative

from ..planning import POLICIES
from ..stats import STAGES
from .curve import Curve
from .runs import Run
from .verdict import size_text, verdict_of

Json = dict[str, Any]

_POINTS = 120  # on a line. Each sums the batches since the one before
_DASHES = {"lookahead": "solid", "frequency": "dash", "lru": "dot", "device": "solid", "host": "dot"}
_SHARE, _BYTES = {"tickformat": ".0%", "rangemode": "tozero"}, {"tickformat": "~s", "ticksuffix": "B"}


def content(runs: Sequence[Run], curves: Sequence[Curve | None], problems: Sequence[str]) -> Json:
    figures = {
        "miss-rate": _figure("Miss rate", "batch", _SHARE),
        "missed-bytes": _figure("Missed bytes a batch", "batch", _BYTES | {"rangemode": "tozero"}),
        "curve": _figure("Miss rate by cache size", "lines are predicted, and dots measured", _SHARE),
        "stages": _figure("Time a batch, in the later half", "the first four overlap", {"ticksuffix": " ms"}),
        "buckets": _figure("Input rows: real, and padded to buckets", "batch", {"rangemode": "tozero"}),
        "waiting": _figure("Share of the loop spent waiting", "batch", _SHARE),
    }
    figures["curve"]["layout"]["xaxis"] |= _BYTES
    for policy in POLICIES:  # a key by policy stays short, however many runs there are
        entry = {"name": policy, "legendgroup": policy, "x": [None], "y": [None], "mode": "lines"}
        figures["curve"]["data"].append(entry | _paint(entry, "gray", _DASHES[policy]))
    shown, rows = [], []
    for number, (run, curve) in enumerate(zip(runs, curves, strict=True)):
        color = qualitative.D3[number % len(qualitative.D3)]
        for key, label, trace, dash in _traces(run, curve):
            # Plotly reads tags in names.
            style = {"name": escape(f"{run.name}{label}", quote=False), "meta": run.name}
            figures[key]["data"].append(trace | style | _paint(trace, color, dash))
        shown.append(
            {"name": run.name, "color": color, "about": _about(run), **verdict_of(run, curve)._asdict()}
        )
        for feature, counts in run.stats().features.items():
            numbers = f"{counts.queries:,}", f"{counts.miss_rate:.1%}", size_text(counts.missed_bytes)
            rows.append([run.name, *map(str, feature), *numbers])
    return {"runs": shown, "figures": figures, "rows": rows, "problems": problems}


def _figure(title: str, across: str, up: Json) -> Json:
    layout = {"xaxis": {"title": {"text": across, "standoff": 6}}, "yaxis": dict(up), "uirevision": title}
    return {"title": title, "data": [], "layout": layout}


def _paint(trace: Json, color: str, dash: str) -> Json:
    marker = {"color": color} | ({"size": 11} if trace.get("mode") == "markers" else {})
    return {"marker": marker} | (
        {} if trace.get("type") == "bar" else {"line": {"color": color, "dash": dash}}
    )


def _traces(run: Run, curve: Curve | None) -> list[tuple[str, str, Json, str]]:
    starts = np.unique(np.linspace(0, len(run), _POINTS, endpoint=False).astype(np.int64))
    ends = np.append(starts[1:], len(run))

    def summed(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts)

    def line(values: np.ndarray, per: np.ndarray = ends - starts) -> Json:
        ratios = [
            round(value / count, 5) if count else None
            for value, count in zip(values.tolist(), per.tolist(), strict=True)
        ]
        return {"x": ends.tolist(), "y": ratios, "mode": "lines" if len(ends) > 1 else "markers"}

    traces = []
    for tier in ("device", "host"):
        features = {key: counts for key, counts in run.features.items() if key.tier == tier}
        if features:
            label = ", host cache" * (tier == "host")
            nodes = {key.type: counts for key, counts in reversed(features.items())}.values()
            misses, queries = (np.sum([summed(c[name]) for c in nodes], 0) for name in ("misses", "queries"))
            moved = np.sum([summed(counts["missed_bytes"]) for counts in features.values()], 0)
            traces.append(("miss-rate", label, line(misses, queries), _DASHES[tier]))
            traces.append(("missed-bytes", label, line(moved), _DASHES[tier]))
    if curve:
        for policy, rates in curve.rates.items():
            traces.append(
                (
                    "curve",
                    f", {policy}",
                    {
                        "x": curve.sizes,
                        "y": rates,
                        "mode": "lines",
                        "legendgroup": policy,
                        "showlegend": False,
                    },
                    _DASHES[policy],
                )
            )
        point = {
            "x": curve.own[:1],
            "y": curve.own[1:],
            "mode": "markers",
            "cliponaxis": False,
            "showlegend": False,
        }
        traces.append(("curve", f", first {curve.batches:,} batches", point, "solid"))
    later = run.stats(slice(len(run) // 2, None))
    times = [1000 * later.seconds[stage] / later.batches for stage in STAGES]
    rows, padding, wait, step = (
        summed(run.columns[name]) for name in ("rows", "padded_rows", "wait", "step")
    )
    traces.append(("stages", "", {"type": "bar", "x": STAGES, "y": times}, "solid"))
    traces.append(("waiting", "", line(wait, wait + step), "solid"))
    traces.append(("buckets", ", real", line(rows - padding), "solid"))
    if run.about["buckets"]:
        traces.append(("buckets", ", padded", line(rows), "dot"))
    return traces


def _about(run: Run) -> str:
    about, stats, compiles = run.about, run.stats(), run.columns["compiles"]
    cache = (
        f"{size_text(about['cache_bytes'])} cache by {about['policy']}"
        if about["cache_bytes"]
        else "no cache"
    )
    parts = [f"{len(run):,} batches on {about['device']}", cache, f"miss rate {stats.miss_rate:.1%}"]
    if about["buckets"]:
        parts.append(f"buckets used: {len(np.unique(run.columns['rows']))}, padding {stats.padding:.1%}")
    return " · ".join([*parts, f"compiles: {compiles[-1] - compiles[0]:.0f}"])
