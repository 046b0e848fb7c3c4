"""How far an accuracy may be from the truth, because its test set is only a sample.

Runs record counts per group, not which examples were right. So a subject's examples are taken to
be right or wrong together, which can only widen an interval. A cluster of copies counts as a
subject too.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from sbias.reporting.statistics import Z, wilson


class Estimate(NamedTuple):
    """A value, and how far its 95% interval reaches below and above it."""

    value: float
    below: float
    above: float

    def minus(self, other: "Estimate") -> "Estimate":
        """The errors add in full, since both may rest on the same examples."""
        return Estimate(
            self.value - other.value, self.below + other.above, self.above + other.below
        )


UNDEFINED = Estimate(math.nan, math.nan, math.nan)


def share(value: float, size: float) -> Estimate:
    """A share of `size` independent units, with Wilson's interval."""
    low, high = wilson(value, size)
    return Estimate(value, value - float(low), float(high) - value)


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    """The examples that a model was tested on. Methods take the accuracy of each group."""

    group: np.ndarray  # of each example
    subject: np.ndarray  # of each example, as an id from 0
    num_groups: int

    @classmethod
    def independent(cls, counts: np.ndarray) -> "Sample":
        """With so many examples in each group, and each its own subject."""
        group = np.repeat(np.arange(counts.size), counts.ravel().astype(int))
        return cls(group, np.arange(len(group)), counts.size)

    def merged(self, into: np.ndarray, num_groups: int) -> "Sample":
        """With each group `g` as part of the group `into[g]`."""
        return Sample(into[self.group], self.subject, num_groups)

    @functools.cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.group, minlength=self.num_groups)

    @functools.cached_property
    def subjects(self) -> np.ndarray:
        """How many have examples in each group."""
        return np.bincount(self._clusters[0], minlength=self.num_groups)

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """Each group's worth in independent examples (Kish 1965): its subjects, if all equal."""
        group, examples = self._clusters
        squares = np.bincount(group, examples**2, self.num_groups)
        return self.counts.astype(float) ** 2 / squares.clip(1)

    @functools.cached_property
    def _clusters(self) -> tuple[np.ndarray, np.ndarray]:
        """For each subject within each group: that group, and the number of examples."""
        pairs = self.subject.astype(np.int64) * self.num_groups + self.group
        pairs, examples = np.unique(pairs, return_counts=True)
        return pairs % self.num_groups, examples

    def overall(self, value: float) -> Estimate:
        """A share of all examples, whatever their groups."""
        return share(value, self._whole.sizes[0])

    @functools.cached_property
    def _whole(self) -> "Sample":
        return self.merged(np.zeros(self.num_groups, int), 1)

    def variances(self, accuracies: np.ndarray) -> np.ndarray:
        """p (1 - p) after one more hit and one more miss, or a perfect group would have none."""
        adjusted = (np.nan_to_num(accuracies) * self.sizes + 1) / (self.sizes + 2)
        return adjusted * (1 - adjusted)

    def error(self, accuracies: np.ndarray, weights: np.ndarray) -> float:
        """The standard error of a weighted sum of accuracies.

        With c = |weight| / count and s = √(p (1 - p)) of an example's group, its square is the sum
        over subjects of (Σ c s)², the most that it can be when a subject spans groups.
        """
        spread = np.abs(weights) * np.sqrt(self.variances(accuracies)) / self.counts.clip(1)
        return float(np.linalg.norm(np.bincount(self.subject, spread[self.group])))

    def average(self, accuracies: np.ndarray, weights: np.ndarray) -> Estimate:
        """The weighted mean over the groups that have examples."""
        tested = self.counts > 0
        weights = weights * tested
        if not weights.any():
            return UNDEFINED
        weights = weights / weights.sum()
        p, w = accuracies[tested], weights[tested]
        # The normal interval is too short where a small group is near 0 or 1, and the sum of
        # Wilson's intervals (Zou et al. 2009) where many groups are tiny. Each covers the other.
        normal = Z * self.error(accuracies, weights)
        below, above = (
            max(normal, float(np.linalg.norm(w * (bound - p))))
            for bound in wilson(p, self.sizes[tested])
        )
        value = float(w @ p)
        return Estimate(value, min(below, value), min(above, 1 - value))

    def worst(self, accuracies: np.ndarray) -> Estimate:
        """The least accuracy of any group that has examples.

        Any group may be the true worst, so the lower bound is the least of all. The least of many
        is low by luck, so the upper bounds are corrected for their number (Bonferroni).
        """
        p, sizes = accuracies[self.counts > 0], self.sizes[self.counts > 0]
        low, high = wilson(p, sizes)[0].min(), wilson(p, sizes, among=len(p))[1].min()
        return Estimate(p.min(), p.min() - low, high - p.min())

    def worst_group(self, accuracies: np.ndarray) -> int:
        """The smallest of the least accurate groups."""
        return int(np.lexsort((self.counts, accuracies))[0])
