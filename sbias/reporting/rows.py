"""One measured figure over seeds, and ways to look figures up and compare them."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sbias.errors import require
from sbias.reporting.statistics import binomial_interval, mean_interval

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
    `counts` gives the number of examples behind each value, for accuracies on small groups.
    """

    cell: dict[str, Any]
    metric: str
    split: str
    selection: str
    seeds: tuple[int, ...]
    values: tuple[float, ...]
    counts: tuple[int, ...] | None = None
    diverged: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        values = (math.nan if value is None else float(value) for value in self.values)
        plain = {
            "cell": {key: _plain(value) for key, value in self.cell.items()},
            "seeds": tuple(map(int, self.seeds)),
            "values": tuple(value if math.isfinite(value) else math.nan for value in values),
            "counts": None if self.counts is None else tuple(map(int, self.counts)),
            "diverged": tuple(map(int, self.diverged)),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)
        for name, per_seed in (("values", self.values), ("counts", self.counts)):
            if per_seed is not None:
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
        """Student t interval of the mean over seeds, clipped to [0, 1] for fractions."""
        low, high = mean_interval(self.values)[1]
        if is_fraction(self.metric):
            return float(np.clip(low, 0, 1)), float(np.clip(high, 0, 1))
        return low, high

    @property
    def examples(self) -> float:
        """The mean number of examples behind one seed's value; NaN without counts."""
        return mean_interval(self.counts or ())[0]

    @property
    def binomial95(self) -> tuple[float, float]:
        """Wilson interval at one seed's group size: seeds reuse the same test images."""
        return binomial_interval(self.mean * self.examples, self.examples)

    def number(self, value: float) -> str:
        """A value on this row's display scale, without a unit."""
        if not math.isfinite(value):
            return "n/a"
        if is_fraction(self.metric) or is_points(self.metric):
            text = f"{100 * value:z.1f}"
        else:
            text = f"{value:z.0f}" if abs(value) >= 1000 else f"{value:z.4g}"
        return f"+{text}" if self.metric.endswith(_DIFFERENCE) and float(text) > 0 else text

    def text(self) -> str:
        """For example "72.4% [68.1, 76.7] (1 of 5 diverged)"."""
        text = self.number(self.mean)
        if self.finite:
            text += "%" if is_fraction(self.metric) else " points" if is_points(self.metric) else ""
        if len(self.finite) > 1:
            low, high = self.ci95
            text += f" [{self.number(low)}, {self.number(high)}]"
        if self.diverged:
            text += f" ({len(self.diverged)} of {len(self.seeds)} diverged)"
        return text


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
    """The one row whose cell contains the given items."""
    found = select(rows, metric, split, selection, **cell)
    wanted = describe({"metric": metric, "split": split, "selection": selection, **cell})
    require(found, f"No row has {wanted}. List the rows that exist with select().")
    cells = "; ".join(describe(row.cell) for row in found[:4])
    require(len(found) == 1, f"{len(found)} rows have {wanted}, such as {cells}. Name more keys.")
    return found[0]


def difference(a: Row, b: Row) -> Row:
    """`a - b` for each seed that both have, as the metric "<a's metric>_difference"."""
    subtracted = dict(zip(b.seeds, b.values, strict=True))
    paired = {
        seed: value - subtracted[seed]
        for seed, value in zip(a.seeds, a.values, strict=True)
        if seed in subtracted
    }
    require(paired, f"Seeds {a.seeds} and {b.seeds} cannot be paired. Run both with the same ones.")
    return Row(
        cell={key: _minus(a.cell.get(key), b.cell.get(key)) for key in a.cell | b.cell},
        metric=a.metric + _DIFFERENCE,
        split=_minus(a.split, b.split),
        selection=_minus(a.selection, b.selection),
        seeds=tuple(paired),
        values=tuple(paired.values()),
        diverged=tuple(seed for seed in paired if seed in a.diverged + b.diverged),
    )


def _minus(a: Any, b: Any) -> Any:
    return a if a == b else f"{a} - {b}"


def _plain(value: Any) -> Any:
    """A cell's value in a form that compares equal after a trip through JSON."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value
