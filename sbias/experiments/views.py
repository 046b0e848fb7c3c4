"""Tables and pictures that several studies show."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sbias.data.dataset import Dataset
from sbias.experiments import accuracy
from sbias.experiments.study import Curves
from sbias.reporting import figures
from sbias.reporting.results import Row, find, select
from sbias.reporting.tables import Table
from sbias.training.jobs import Cell, Outcome


def group_samples(
    data: Dataset, pool: np.ndarray, group_names: Sequence[str], split: str, each: int = 4
) -> dict[str, np.ndarray]:
    """The first few images of every group of a split, exactly as the network sees them."""
    examples = getattr(data, split)
    return {
        name: np.asarray(
            data.images(pool, examples.take(np.flatnonzero(data.group(examples) == group)[:each]))
        )
        for group, name in enumerate(group_names)
    }


def seed_curve(
    curves_of: Callable[[Outcome], Curves],
    seeds: Sequence[Outcome],
    split: str = "test",
    metric: str = "accuracy",
) -> figures.Curve:
    """One named curve for all seeds of a cell."""
    curves = [curves_of(run) for run in seeds]
    return figures.Curve(curves[0].x, np.stack([curve.y[split, metric] for curve in curves]))


def text_or_dash(rows: Sequence[Row], metric: str, split: str, selection: str, cell: Cell) -> str:
    found = select(rows, metric, split, selection, **cell)
    return found[0].text() if found else "–"


def averages_table(rows: Sequence[Row], cells: Mapping[str, Cell], selection: str) -> Table:
    """Every named average of test accuracy, for each labelled cell."""
    return Table(
        f"Test accuracy under each average (selection: {selection})",
        ["", *accuracy.AVERAGES.values()],
        [
            [label, *(text_or_dash(rows, m, "test", selection, cell) for m in accuracy.AVERAGES)]
            for label, cell in cells.items()
        ],
        "The flip rate is how often swapping only the attribute changes the prediction.",
    )


def rows_by_group(
    rows: Sequence[Row], group_names: Sequence[str], selection: str, series: Mapping[str, Cell]
) -> dict[str, dict[str, Row]]:
    """One panel of `figures.interval_plot`: a line per group, and a colour per labelled cell."""
    return {
        name: {
            label: find(rows, accuracy.group_metric(name), "test", selection, **cell)
            for label, cell in series.items()
        }
        for name in group_names
    }
