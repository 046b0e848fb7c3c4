"""Where the shortcut appears: the intensity α at which the flip rate reaches one half."""

from collections.abc import Sequence

import numpy as np

from sbias.reporting.results import Row, find, select
from sbias.reporting.sampling import UNDEFINED, Estimate
from sbias.training.jobs import Cell

CROSSING = "crossing_alpha"
HALF = 0.5


def crossing(alphas: Sequence[float], flips: Sequence[Estimate]) -> Estimate:
    """The first crossing as `alphas` rise, interpolated in log α; NaN unless they enclose it.

    The flip rates' sampling error moves it along the same line.
    """
    after = next((index for index, flip in enumerate(flips) if flip.value >= HALF), 0)
    if not after:
        return UNDEFINED
    low, high = flips[after - 1 : after + 1]
    margin = max(low.above, high.below)
    shares = (HALF + np.array([0, -margin, margin]) - low.value) / (high.value - low.value)
    start, ratio = alphas[after - 1], alphas[after] / alphas[after - 1]
    at, least, most = start * ratio**shares
    return Estimate(at, at - least, most - at)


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
