"""Each factor's effect on resistance, from a regression that keeps the censored networks."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from sbias.reporting.statistics import RISK
from sbias.studies.ours.architecture.networks import Architecture
from sbias.studies.ours.architecture.resistance import OBSERVED, Resistance

# Each is set against the default CNN's choice, which is 0 in every term.
TERMS: dict[str, Callable[[Architecture], float]] = {
    "One more layer": lambda net: net.depth - 3,
    "Twice the width": lambda net: math.log2(net.width / 16),
    "Max-pooling": lambda net: net.downsample == "max_pool",
    "Average readout": lambda net: net.readout == "average",
    "Batch norm": lambda net: net.norm == "batch",
    "Layer norm": lambda net: net.norm == "layer",
    "GELU": lambda net: net.activation == "gelu",
    "Tanh": lambda net: net.activation == "tanh",
    "ViT": lambda net: net.family == "vit",
    "ViT: twice the patch side": lambda net: math.log2(net.patch / 7),
    "ViT: twice the heads": lambda net: math.log2(net.heads / 4),
}
_LEAST_SPARE = 3  # uncensored networks beyond the number of coefficients


class Effect(NamedTuple):
    """In doublings of α. The 95% interval is `value` ± `margin`."""

    value: float
    margin: float


def varied(networks: Sequence[Architecture]) -> list[str]:
    """The terms that differ within a family, and the family itself if there are two."""
    families = len({net.family for net in networks})
    return [
        name
        for name, term in TERMS.items()
        if len({(net.family, term(net)) for net in networks}) > (1 if name == "ViT" else families)
    ]


def effects(networks: Sequence[Architecture], found: Sequence[Resistance]) -> dict[str, Effect]:
    """Leaves out a term that the uncensored networks cannot tell from the others."""
    names = varied(networks)
    design = np.array([[1.0, *(TERMS[name](net) for name in names)] for net in networks])
    design = design.reshape(len(networks), 1 + len(names))
    y, censored = np.array(found, float).reshape(-1, 2).T
    seen = design[censored == OBSERVED]
    if len(seen) < _rank(design) + _LEAST_SPARE:
        return {}
    values, margins = censored_regression(design, y, censored)
    return {
        name: Effect(values[column], margins[column])
        for column, name in enumerate(names, 1)
        if _rank(np.delete(seen, column, 1)) < _rank(seen)
    }


def censored_regression(
    design: np.ndarray, y: np.ndarray, censored: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Tobin's (1958) model y* = design @ β + σ·N(0, 1): β, and half of each 95% interval.

    `censored` is +1 where y* lies above y, -1 where it lies below, and else 0. The likelihood is
    concave in θ = (β/σ, 1/σ) (Olsen 1978). Families may differ in σ, so an interval takes the
    larger of the model's variance and the sandwich estimate.
    """
    rows, exact = np.column_stack([design, -y]), censored == OBSERVED
    last = np.eye(rows.shape[1])[-1]

    def derivatives(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The negative log-likelihood, each example's gradient, and the Hessian."""
        z, precision = rows @ theta, abs(theta[-1])
        tail = special.log_ndtr(censored * z)
        mills = np.exp(-(z**2) / 2 - tail) / math.sqrt(2 * math.pi)
        loss = np.where(exact, z**2 / 2 - math.log(precision), -tail).sum()
        slopes = np.where(exact, z, -censored * mills)[:, None] * rows
        curvature = np.where(exact, 1.0, mills * (mills + censored * z))
        hessian = (rows.T * curvature) @ rows + np.outer(last, last) * exact.sum() / precision**2
        return loss, slopes - np.outer(exact, last) / theta[-1], hessian

    theta = optimize.minimize(
        lambda theta: derivatives(theta)[0],
        np.append(np.linalg.lstsq(design, y)[0], 1.0),
        method="trust-ncg",
        jac=lambda theta: derivatives(theta)[1].sum(0),
        hess=lambda theta: derivatives(theta)[2],
        options={"gtol": 1e-6, "maxiter": 100},
    ).x
    _, slopes, hessian = derivatives(theta)
    beta, inverse = theta[:-1] / theta[-1], np.linalg.pinv(hessian)
    to_beta = np.column_stack([np.eye(len(beta)), -beta]) / theta[-1]
    by_model = np.diag(to_beta @ inverse @ to_beta.T)
    sandwich = ((slopes @ inverse @ to_beta.T) ** 2).sum(0)
    spare = len(y) - _rank(design)
    variance = np.maximum(by_model, sandwich) * len(y) / spare
    return beta, special.stdtrit(spare, 1 - RISK / 2) * np.sqrt(variance)


def _rank(design: np.ndarray) -> int:
    return int(np.linalg.matrix_rank(design)) if design.size else 0
