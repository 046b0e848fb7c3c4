"""Finding the α at which a network takes the shortcut, by bisection of a rising list of alphas.

`flips` holds the flip rate at each α that has been trained so far.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sbias.core.crossing import HALF, crossing
from sbias.reporting.sampling import Estimate

BELOW, OBSERVED, ABOVE = -1, 0, 1


class Resistance(NamedTuple):
    """If censored, the crossing lies `BELOW` or `ABOVE` all alphas, and this is the nearest."""

    log2_alpha: float
    censored: int


def finer(alphas: Sequence[float]) -> list[float]:
    """With four steps in place of each, since a flip rate can jump from 0 to 1 within a step."""
    between = (np.geomspace(*pair, 5)[1:-1] for pair in itertools.pairwise(alphas))
    return sorted({*alphas, *(float(f"{alpha:.3g}") for each in between for alpha in each)})


def next_alpha(alphas: Sequence[float], flips: Mapping[float, float]) -> float | None:
    """None once no α lies between one that the network resists and one that it follows."""
    resisted, followed = _bracket(flips)
    between = [alpha for alpha in alphas if resisted < alpha < followed]
    return between[len(between) // 2] if between else None


def resistance(flips: Mapping[float, float]) -> Resistance:
    """Of a finished bisection."""
    resisted, followed = _bracket(flips)
    if followed not in flips:
        return Resistance(math.log2(resisted), ABOVE)
    if resisted not in flips:
        return Resistance(math.log2(followed), BELOW)
    rates = [Estimate(flips[alpha], 0.0, 0.0) for alpha in (resisted, followed)]
    return Resistance(math.log2(crossing([resisted, followed], rates).value), OBSERVED)


def _bracket(flips: Mapping[float, float]) -> tuple[float, float]:
    return (
        max((alpha for alpha, rate in flips.items() if rate < HALF), default=0.0),
        min((alpha for alpha, rate in flips.items() if rate >= HALF), default=math.inf),
    )
