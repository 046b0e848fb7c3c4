"""What audit and discover share: which groups are bias-aligned, and the verdicts on a shortcut."""

import math
from collections.abc import Iterable

import numpy as np
from ml_collections import ConfigDict
from scipy import special

from sbias.errors import require
from sbias.reporting import verdicts
from sbias.reporting.results import Claim

FOUND, NONE_FOUND, UNSETTLED = "Shortcut found", "No shortcut found", "Not settled"
_VERDICTS = {
    FOUND: verdicts.REPRODUCED,
    NONE_FOUND: verdicts.NOT_REPRODUCED,
    UNSETTLED: verdicts.INCONCLUSIVE,
}
MODEL_RELIES = "model_relies"  # the id of a claim
_RELIANCE = {FOUND: "Model relies on it", NONE_FOUND: "Model does not rely on it"}
MIN_GAP = 0.05  # the smallest loss of accuracy that counts as a shortcut
SIGNIFICANCE = 0.05
WEAK_CORRELATION = 0.2  # Cramér's V
_LEAST_SPREAD = 0.2  # of a class's lifts; a correlation of 0.55 with two classes and attributes


def points(share: float) -> str:
    """Such as "5 points"."""
    return f"{100 * share:g} point{'' if share == 0.01 else 's'}"


def tolerance(config: ConfigDict) -> float:
    """The effect on a model that is accepted."""
    share = float(config.gate.tolerance)
    require(
        0 < share < 1,
        f"gate.tolerance is {share:g}. Give a share between 0 and 1, such as 0.05 for 5 points.",
    )
    return share


def shortcut_claim(statement: str, answer: str, finding: str, rule: str) -> Claim:
    """`answer` is FOUND, NONE_FOUND or UNSETTLED, and `finding` continues its sentence."""
    return Claim("shortcut", statement, "", f"{answer}: {finding}", rule, _VERDICTS[answer], answer)


def reliance_claim(statement: str, answer: str, finding: str, rule: str) -> Claim:
    """With the same arguments."""
    label = _RELIANCE.get(answer, answer)
    return Claim(MODEL_RELIES, statement, "", f"{label}: {finding}", rule, _VERDICTS[answer], label)


def chi_squared(counts: np.ndarray) -> tuple[float, int, int]:
    """Pearson's statistic, and the numbers of classes and attributes that have examples."""
    counts = counts[counts.any(1)][:, counts.any(0)]
    expected = np.outer(counts.sum(1), counts.sum(0) / counts.sum())
    return float(((counts - expected) ** 2 / expected).sum()), len(counts), counts.shape[1]


def cramers_v(counts: np.ndarray) -> float:
    """0 where class and attribute are independent, 1 where one determines the other.

    With Bergsma's (2013) correction: the plain estimate grows with the number of values.
    """
    (statistic, *shape), n = chi_squared(counts), counts.sum()
    free = np.array(shape) - 1
    if not free.all() or max(shape) >= n:
        return math.nan
    excess = max(statistic / n - free.prod() / (n - 1), 0)
    return min(math.sqrt(excess / (free - free**2 / (n - 1)).min()), 1.0)


def alignment(train_counts: np.ndarray) -> np.ndarray:
    """+1 for bias-aligned groups, -1 for bias-conflicting ones, else 0; as (classes, values).

    A group's lift is P(attribute | class) over its mean across classes, so that it is the same
    for rare attributes as for common ones, and does not depend on the sizes of the classes.
    """
    present = np.ix_(train_counts.any(1), train_counts.any(0))
    shares = train_counts[present] / train_counts[present].sum(1, keepdims=True)
    lift = shares / shares.mean(0)
    linked = np.ptp(lift, axis=1, keepdims=True) >= _LEAST_SPREAD - 1e-9
    signs = np.zeros(train_counts.shape, int)
    signs[present] = linked * np.sign((lift - 1).round(9))
    return signs


def hidden_by_the_mean(
    gaps: np.ndarray, errors: np.ndarray, significance: float, least: float = MIN_GAP
) -> np.ndarray:
    """A mask of the classes with a clear gap. It is empty if other classes gain as much.

    An attribute value that is just hard causes such gains.
    """
    clear = np.abs(gaps) > special.ndtri(1 - significance / 2 / len(gaps)) * errors
    return clear & (gaps >= least) & (gaps[clear].sum() >= least * clear.sum())


def alignment_from_predictions(tables: Iterable[np.ndarray]) -> np.ndarray:
    """`alignment` without training data, from (predicted class, value) counts for each true class.

    +1 where a value makes the model predict that class more often. A hard value cancels out.
    """
    excess = (table - np.outer(table.sum(1), table.sum(0)) / table.sum() for table in tables)
    return np.sign(np.round(sum(excess), 9)).astype(int)
