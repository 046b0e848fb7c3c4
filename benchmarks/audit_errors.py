"""How often the audit's rule is wrong, on simulated counts: python benchmarks/audit_errors.py

Seeds are taken to agree, as on frozen features they nearly do. Others widen the interval.
"""

import itertools

import numpy as np

from sbias.reporting.sampling import Sample
from sbias.tools import gaps
from sbias.tools.audit import rules
from sbias.tools.subsets import Subsets

TRIALS = 2000
CONFLICTING = (1, 2, 3, 5, 10, 30, 100)  # test examples in each class, beside 200 bias-aligned ones


def rate(answer: str, conflicting: int, accuracy: float, gap: float) -> float:
    """The share of test sets on which the gap gives this answer."""
    rng, eye = np.random.default_rng(0), np.eye(2, dtype=int)
    counts, truth = np.where(eye, 200, conflicting), accuracy - gap * (1 - eye)
    sample = Sample.independent(counts)
    drawn = (Subsets.of(2 * eye - 1, sample, rng.binomial(counts, truth)) for _ in range(TRIALS))
    measured = (subsets.gap() for subsets in drawn)
    read = (
        rules.read_gap(g.value, (g.value - g.below, g.value + g.above), 2 * conflicting)
        for g in measured
    )
    return sum(words == answer for words in read) / TRIALS


def main() -> None:
    for answer, gap in ((gaps.FOUND, 0.0), (gaps.NONE_FOUND, 0.05), (gaps.NONE_FOUND, 0.1)):
        cases = itertools.product(CONFLICTING, (0.5, 0.7, 0.9, 0.999))
        rates = [rate(answer, conflicting, accuracy, gap) for conflicting, accuracy in cases]
        print(f"{answer}, true gap {gap:.0%}: mean {np.mean(rates):.1%}, at most {max(rates):.1%}")
    rng = np.random.default_rng(0)
    for values in (2, 10, 300):
        tables = rng.multinomial(2000, np.ones(2 * values) / (2 * values), TRIALS)
        tables = tables.reshape(TRIALS, 2, values)
        linked = [gaps.alignment(each).any() and not rules.is_incidental(each) for each in tables]
        print(f"{values} random values go with the class: {np.mean(linked):.1%}")


if __name__ == "__main__":
    main()
