"""Where a shortcut appears: the intensity α at which the flip rate reaches one half."""

from collections.abc import Sequence

import numpy as np

from sbias.reporting.sampling import UNDEFINED, Estimate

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
