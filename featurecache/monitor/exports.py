"""A living loader's stats, for TensorBoard and Prometheus."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..stats import EpochStats

GRAFANA = Path(__file__).with_name("grafana.json")

_TOTALS = {
    "batches": "Batches handed over",
    "rows": "Input rows, with padding",
    "padded_rows": "Input rows that were padding",
    "reread_bytes": "Cached bytes that were read again at the start of a pass",
}
_COUNTS = {
    "queries": "Rows that a tier was asked for",
    "misses": "Rows that came from the tier below",
    "missed_bytes": "Bytes that came from the tier below",
}


def add_scalars(writer: Any, stats: EpochStats, step: int, prefix: str = "featurecache") -> None:
    """Write `loader.stats`, or one of its `epochs`, to TensorBoard's `SummaryWriter`."""
    for name, value in stats.as_dict().items():
        writer.add_scalar(f"{prefix}/{name}", value, step)


class PrometheusCollector:
    """Counters of loaders by name, such as `{"train": loader}`, for prometheus_client's registry."""

    def __init__(self, loaders: Mapping[str, Any]) -> None:
        self._stats = {name: loader.stats for name, loader in loaders.items()}

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily

        from ..ranks import place

        def family(name: str, meaning: str, *labels: str) -> Any:
            return CounterMetricFamily(f"featurecache_{name}", meaning, labels=["loader", "rank", *labels])

        totals = {name: family(name, meaning) for name, meaning in _TOTALS.items()}
        counts = {name: family(name, text, "tier", "type", "feature") for name, text in _COUNTS.items()}
        seconds = family("seconds", "Time in each stage", "stage")
        for loader, stats in self._stats.items():
            labels = [str(loader), str(place()[0])]
            for name, total in totals.items():
                total.add_metric(labels, getattr(stats, name))
            for stage, spent in stats.seconds.items():
                seconds.add_metric([*labels, stage], spent)
            for feature, counted in stats.features.copy().items():  # the training thread may add one
                for name, count in counts.items():
                    count.add_metric([*labels, *map(str, feature)], getattr(counted, name))
        yield from (*totals.values(), *counts.values(), seconds)
