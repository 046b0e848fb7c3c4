"""Each depth's flip rates over α, and where they reach one half."""

from collections.abc import Sequence

import numpy as np

from sbias.core.crossing import HALF, crossing
from sbias.reporting.results import Row, find, select
from sbias.reporting.sampling import Estimate
from sbias.training.jobs import Cell

CROSSING = "crossing_alpha"


def flip_rows(rows: Sequence[Row], **cell: str) -> list[Row]:
    """By rising α, without α = 0, at which there is nothing to flip."""
    found = (row for row in select(rows, "flip_rate", "test", "last", **cell) if row.cell["alpha"])
    return sorted(found, key=lambda row: row.cell["alpha"])


def crossing_row(rows: Sequence[Row], cell: Cell, fitted: float) -> Row:
    """Each seed's crossing, from its networks with a training accuracy of `fitted` or more."""
    flips = flip_rows(rows, **cell)
    fits = [find(rows, split="train", **row.cell) for row in flips]
    estimates = []
    for index in range(len(flips[0].seeds)):
        kept = [row for row, fit in zip(flips, fits, strict=True) if fit.values[index] >= fitted]
        rates = [Estimate(r.values[index], *r.sampling[index]) for r in kept if r.sampling]
        estimates.append(crossing([row.cell["alpha"] for row in kept], rates))
    values, margins = tuple(e.value for e in estimates), [(e.below, e.above) for e in estimates]
    return Row(cell, CROSSING, "test", "last", flips[0].seeds, values, sampling=tuple(margins))


def middle_alpha(rows: Sequence[Row], **cell: str) -> float:
    """Where the mean flip rate of all depths is nearest one half, whichever depth flips more."""
    flips = flip_rows(rows, **cell)
    gaps = {
        alpha: abs(np.mean([row.mean for row in select(flips, alpha=alpha)]) - HALF)
        for alpha in dict.fromkeys(row.cell["alpha"] for row in flips)
    }
    return min(gaps, key=lambda alpha: np.nan_to_num(gaps[alpha], nan=np.inf))
