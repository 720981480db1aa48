"""See what a loader does: the dashboard, and exports to other tools."""

from .exports import GRAFANA, PrometheusCollector, add_scalars
from .runs import Run, open_runs

__all__ = ["GRAFANA", "PrometheusCollector", "Run", "add_scalars", "open_runs"]
