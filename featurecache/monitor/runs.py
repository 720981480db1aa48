"""Read logs back."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..logs.format import COUNTS, FIELDS, Header, read_batches
from ..stats import STAGES, Counts, EpochStats, Feature, Record


@dataclass
class Run:
    """What one loader recorded on one rank. Every array has a value for each batch."""

    name: str
    about: Header  # its latest settings
    columns: dict[str, np.ndarray]
    features: dict[Feature, dict[str, np.ndarray]]
    trace: Path

    def __len__(self) -> int:
        return len(self.columns["time"])

    def stats(self, part: slice = slice(None)) -> EpochStats:
        """Some batches' totals, as in `loader.stats`."""
        total = {name: values[part].sum() for name, values in self.columns.items()}
        features = {
            feature: Counts(*(int(counts[name][part].sum()) for name in COUNTS))
            for feature, counts in self.features.items()
        }
        sizes = (int(total[name]) for name in ("rows", "padded_rows", "reread_bytes"))
        stats = EpochStats()
        stats.record(
            Record(features, tuple(float(total[s]) for s in STAGES), *sizes), len(range(len(self))[part])
        )
        return stats


def open_runs(*folders: str | os.PathLike[str], problems: list[str] | None = None) -> list[Run]:
    """Every loader's log under these folders. A damaged one raises, or is left out and put in `problems`."""
    segments: dict[tuple[str, Path], list[Path]] = defaultdict(list)
    for folder in map(Path, folders):
        if not folder.is_dir():
            raise NotADirectoryError(f"{folder} is no folder: give the one that a loader's log= names")
        for path in sorted(folder.rglob("*.*.batches"), key=lambda path: (len(path.name), path)):
            name = path.parent.relative_to(folder) if path.parent != folder else folder.resolve().name
            segments[
                str(name if len(folders) == 1 else path.parent), path.with_suffix("").with_suffix(".trace")
            ].append(path)
    runs = []
    for (name, trace), paths in segments.items():
        try:
            runs += _join(name, trace, paths)
        except (OSError, ValueError, KeyError, TypeError) as error:
            problem = f"cannot read {trace.with_suffix('.*.batches')}: {error}"
            if problems is None:
                raise ValueError(problem) from error
            problems.append(problem)
    runs.sort(key=lambda run: (run.name, run.columns["time"][0]))
    alike, seen = Counter(run.name for run in runs), Counter[str]()
    for run in runs:
        seen[run.name] += 1
        run.name += f", loader {seen[run.name]}" * (alike[run.name] > 1)
    return runs


def _join(name: str, trace: Path, paths: list[Path]) -> list[Run]:
    parts = [part for part in map(read_batches, paths) if part and len(part[1])]
    if not parts:
        return []
    about, rows = parts[-1]  # a later segment only adds features
    if len(parts) > 1:
        rows = np.concatenate(
            [np.pad(part, ((0, 0), (0, rows.shape[1] - part.shape[1]))) for _, part in parts]
        )
    columns = iter(rows.T)
    fields = dict(zip(FIELDS, columns, strict=False))
    features = {Feature(*key): dict(zip(COUNTS, columns, strict=False)) for key in about["features"]}
    return [Run(name + f", rank {about['rank']}" * (about["ranks"] > 1), about, fields, features, trace)]
