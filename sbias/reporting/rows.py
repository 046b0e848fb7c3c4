"""One measurement over seeds, and ways to look measurements up and compare them."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sbias.errors import require
from sbias.reporting.statistics import RISK, binomial_interval, mean_interval, t_reach, widening

NO_SEED = -1  # stands for the seed where a model was trained elsewhere
_DIFFERENCE = "_difference"


def is_fraction(metric: str) -> bool:
    """Whether a metric lies in [0, 1] and is shown in percent. Differences do not."""
    if metric.endswith(_DIFFERENCE):
        return False
    return "accuracy" in metric or metric.endswith("_rate") or metric in ("density", "auc")


def is_points(metric: str) -> bool:
    """Whether a metric is a difference of fractions, shown in percentage points."""
    return metric.endswith(_DIFFERENCE) and is_fraction(metric.replace(_DIFFERENCE, ""))


@dataclasses.dataclass(frozen=True)
class Row:
    """One metric of one cell of a study, with a value for each seed.

    A value is NaN where it is undefined or its seed diverged; it is then left out of the mean.
    `counts` gives the number of examples behind each value, for accuracies on small groups, and
    `subjects` the number of units among them: subjects, or clusters of copies. `sampling` says for
    each value how far below and above it the truth may lie (95%), because the examples are a
    sample. `labels` says which labels a method used to "train" and to "select".
    """

    cell: dict[str, Any]
    metric: str
    split: str
    selection: str
    seeds: tuple[int, ...]
    values: tuple[float, ...]
    counts: tuple[int, ...] | None = None
    diverged: tuple[int, ...] = ()
    sampling: tuple[tuple[float, float], ...] | None = None
    subjects: tuple[int, ...] | None = None
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        plain = {
            "cell": {key: _plain(value) for key, value in self.cell.items()},
            "seeds": tuple(map(int, self.seeds)),
            "values": _floats(self.values),
            "counts": None if self.counts is None else tuple(map(int, self.counts)),
            "diverged": tuple(map(int, self.diverged)),
            "sampling": None if self.sampling is None else tuple(map(_floats, self.sampling)),
            "labels": dict(self.labels),
            "subjects": None if self.subjects is None else tuple(map(int, self.subjects)),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)
        for name in ("values", "counts", "sampling", "subjects"):
            if (per_seed := getattr(self, name)) is not None:
                require(
                    len(per_seed) == len(self.seeds),
                    f"The {self.metric} of ({describe(self.cell)}) has {len(per_seed)} {name} "
                    f"for {len(self.seeds)} seeds. Give one for each seed.",
                )

    @property
    def finite(self) -> tuple[float, ...]:
        return tuple(value for value in self.values if math.isfinite(value))

    @property
    def mean(self) -> float:
        return mean_interval(self.values)[0]

    @property
    def ci95(self) -> tuple[float, float]:
        """Student t interval of the mean over seeds, clipped to what the metric can be."""
        return self._clipped(*mean_interval(self.values)[1])

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval that people read: over seeds, and over the sample of examples.

        The two add in quadrature. Seeds reuse their examples, so more seeds do not shrink the
        second part. With one seed it is all there is; without `sampling`, this is `ci95`.
        """
        return self.interval_at(RISK)

    def interval_at(self, risk: float, seeds: int | None = None) -> tuple[float, float]:
        """`interval` at another risk of missing, or as `seeds` seeds like these would give it."""
        finite = self.finite
        if len(finite) < (2 if self.sampling is None else 1):
            return math.nan, math.nan
        over_seeds = t_reach(finite, risk, seeds or len(finite)) if len(finite) > 1 else 0.0
        shared = widening(risk) * self._margins()[np.isfinite(self.values)].mean(0)
        below, above = np.hypot(over_seeds, shared)
        return self._clipped(self.mean - below, self.mean + above)

    def _clipped(self, low: float, high: float) -> tuple[float, float]:
        if self.metric.startswith("log2_alpha"):  # α is at most 1, and a ratio has no bound
            return float(low), float(high if self.metric.endswith(_DIFFERENCE) else min(high, 0))
        most = 1 if self.in_percent or self.sampling else math.inf
        least = 0 if is_fraction(self.metric) or self.metric == "epoch" else -most
        return float(np.clip(low, least, most)), float(np.clip(high, least, most))

    @property
    def in_percent(self) -> bool:
        return is_fraction(self.metric) or is_points(self.metric)

    def _margins(self) -> np.ndarray:
        return np.zeros((len(self.seeds), 2)) if self.sampling is None else np.array(self.sampling)

    @property
    def examples(self) -> float:
        """The mean number of examples behind one seed's value; NaN without counts."""
        return mean_interval(self.counts or ())[0]

    @property
    def binomial95(self) -> tuple[float, float]:
        """Wilson interval at one seed's group size: seeds reuse the same test images."""
        size = mean_interval(self.subjects or self.counts or ())[0]
        return binomial_interval(self.mean * size, size)

    def number(self, value: float) -> str:
        """A value on this row's display scale, without a unit."""
        if not math.isfinite(value):
            return "n/a"
        if self.in_percent:
            text = f"{100 * value:z.1f}"
        else:
            text = f"{value:z.0f}" if abs(value) >= 1000 else f"{value:z.4g}"
        return f"+{text}" if self.metric.endswith(_DIFFERENCE) and float(text) > 0 else text

    def amount(self, value: float) -> str:
        """The same with its unit."""
        unit = "%" if is_fraction(self.metric) else " points" if is_points(self.metric) else ""
        return self.number(value) + (unit if math.isfinite(value) else "")

    def brief(self, risk: float = RISK) -> str:
        """The mean and its interval, without remarks."""
        interval = self.interval_at(risk)
        return self.amount(self.mean) + ("" if math.isnan(interval[0]) else self._bounds(interval))

    def text(self, risk: float = RISK) -> str:
        """For example "72.4% [68.1, 76.7] (1 of 5 diverged)", with `interval`."""
        remarks = []
        if self.sampling is not None and self.finite:
            remarks = [self.size_text()] if self.metric.startswith("worst_") else []
            if len(self.seeds) == 1 and self.seeds != (NO_SEED,):
                remarks.append("one seed")
        return self._remarked(self.brief(risk), remarks)

    def seed_text(self) -> str:
        """The same with `ci95`, for a claim whose rule reads that."""
        which = "" if self.sampling is None else " over seeds"
        bounds = self._bounds(self.ci95) + which if len(self.finite) > 1 else ""
        return self._remarked(self.amount(self.mean) + bounds)

    def size_text(self) -> str:
        """Such as "n = 16", or "n = 4–9 units" where seeds differ; empty without counts."""
        sizes = self.subjects or self.counts
        if not sizes or not self.finite:
            return ""
        used = np.array(sizes)[np.isfinite(self.values)]
        span = "–".join(f"{size:,}" for size in sorted({used.min(), used.max()}))
        return f"n = {span} units" if self.subjects else f"n = {span}"

    def _bounds(self, interval: tuple[float, float]) -> str:
        return f" [{self.number(interval[0])}, {self.number(interval[1])}]"

    def _remarked(self, text: str, remarks: Sequence[str] = ()) -> str:
        if self.diverged:
            remarks = [*remarks, f"{len(self.diverged)} of {len(self.seeds)} diverged"]
        said = "; ".join(filter(None, remarks))
        return f"{text} ({said})" if said else text


def describe(cell: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in cell.items())


def select(
    rows: Iterable[Row],
    metric: str | None = None,
    split: str | None = None,
    selection: str | None = None,
    **cell: Any,
) -> list[Row]:
    """The rows whose cell contains the given items. None matches any metric, split or selection."""
    return [
        row
        for row in rows
        if metric in (None, row.metric)
        and split in (None, row.split)
        and selection in (None, row.selection)
        and all(key in row.cell and row.cell[key] == _plain(value) for key, value in cell.items())
    ]


def find(
    rows: Iterable[Row],
    metric: str = "accuracy",
    split: str = "test",
    selection: str = "last",
    **cell: Any,
) -> Row:
    """The one row whose cell is, or else contains, the given items."""
    found = select(rows, metric, split, selection, **cell)
    found = [row for row in found if len(row.cell) == len(cell)] or found
    wanted = describe({"metric": metric, "split": split, "selection": selection, **cell})
    require(found, f"No row has {wanted}. List the rows that exist with select().")
    cells = "; ".join(describe(row.cell) for row in found[:4])
    require(len(found) == 1, f"{len(found)} rows have {wanted}, such as {cells}. Name more keys.")
    return found[0]


def difference(a: Row, b: Row) -> Row:
    """`a - b` for each seed that both have, as the metric "<a's metric>_difference".

    Rows do not record which examples each model got wrong. So the two sampling errors add in
    full, which holds even if each model is correct only where the other is wrong.
    """
    seeds = tuple(seed for seed in a.seeds if seed in b.seeds)
    require(seeds, f"Seeds {a.seeds} and {b.seeds} cannot be paired. Run both with the same ones.")
    in_a, in_b = ([row.seeds.index(seed) for seed in seeds] for row in (a, b))
    margins = a._margins()[in_a] + b._margins()[in_b, ::-1]
    return Row(
        cell={key: _minus(a.cell.get(key), b.cell.get(key)) for key in a.cell | b.cell},
        metric=a.metric + _DIFFERENCE,
        split=_minus(a.split, b.split),
        selection=_minus(a.selection, b.selection),
        seeds=seeds,
        values=tuple(np.take(a.values, in_a) - np.take(b.values, in_b)),
        diverged=tuple(seed for seed in seeds if seed in a.diverged + b.diverged),
        sampling=tuple(margins) if a.sampling or b.sampling else None,
    )


def mean_of(rows: Sequence[Row], cell: Mapping[str, Any]) -> Row:
    """Each seed's mean over rows that have the same seeds, and may have the same examples."""
    margins = np.mean([row._margins() for row in rows], axis=0)
    return dataclasses.replace(
        rows[0],
        cell=dict(cell),
        values=tuple(np.mean([row.values for row in rows], axis=0)),
        diverged=tuple(sorted({seed for row in rows for seed in row.diverged})),
        sampling=tuple(margins) if any(row.sampling for row in rows) else None,
    )


def _floats(values: Iterable[float | None]) -> tuple[float, ...]:
    """With NaN for whatever is not a finite number."""
    return tuple(float(v) if v is not None and math.isfinite(v) else math.nan for v in values)


def _minus(a: Any, b: Any) -> Any:
    return a if a == b else f"{a} - {b}"


def _plain(value: Any) -> Any:
    """A cell's value in a form that compares equal after a trip through JSON."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value
