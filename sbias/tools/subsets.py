"""The gap between bias-aligned and bias-conflicting test examples.

It is taken within each class, so that a hard class cancels out.
"""

import dataclasses
import functools

import numpy as np

from sbias.core import accuracy
from sbias.reporting.sampling import UNDEFINED, Estimate, Sample
from sbias.reporting.statistics import Z

ALIGNED, CONFLICTING, _SUBSETS = 0, 1, 3  # the third subset holds the groups that are neither


@dataclasses.dataclass(frozen=True, eq=False)
class Subsets:
    """One seed's test examples of each class, divided into bias-aligned and bias-conflicting."""

    sample: Sample
    correct: np.ndarray  # of each class and subset

    @classmethod
    def of(cls, alignment: np.ndarray, sample: Sample, correct: np.ndarray) -> "Subsets":
        subset = np.select([alignment > 0, alignment < 0], [ALIGNED, CONFLICTING], _SUBSETS - 1)
        into, size = (
            (_SUBSETS * np.arange(len(alignment))[:, None] + subset).ravel(),
            _SUBSETS * len(alignment),
        )
        return cls(sample.merged(into, size), np.bincount(into, correct.ravel(), size))

    @functools.cached_property
    def _accuracies(self) -> np.ndarray:
        return accuracy.group_accuracies(self.correct, self.sample.counts)

    @functools.cached_property
    def compared(self) -> np.ndarray:
        """Whether each class has test examples in both subsets."""
        return self.sample.counts.reshape(-1, _SUBSETS)[:, :-1].min(1) > 0

    def _weights(self, subset: int) -> np.ndarray:
        return np.outer(self.compared, np.arange(_SUBSETS) == subset).ravel() / max(
            self.compared.sum(), 1
        )

    def accuracy_on(self, subset: int) -> Estimate:
        return self.sample.average(self._accuracies, self._weights(subset))

    def gap(self) -> Estimate:
        if not self.compared.any():
            return UNDEFINED
        weights = self._weights(ALIGNED) - self._weights(CONFLICTING)
        margin = Z * self.sample.error(self._accuracies, weights)
        return Estimate(
            self.accuracy_on(ALIGNED).value - self.accuracy_on(CONFLICTING).value, margin, margin
        )

    def class_gaps(self) -> np.ndarray:
        """Each class's own gap and its standard error, as (2, classes); 0 if not compared."""
        variances = self.sample.variances(self._accuracies) / self.sample.sizes.clip(1)
        p, variances = (x.reshape(-1, _SUBSETS)[:, :-1] for x in (self._accuracies, variances))
        both = p[:, ALIGNED] - p[:, CONFLICTING], np.sqrt(variances.sum(1))
        return np.where(self.compared, both, 0)

    def smaller_size(self) -> int:
        """The subjects, or else examples, in the smaller subset of the compared classes."""
        subsets = (
            self._weights(subset)[self.sample.group] > 0 for subset in (ALIGNED, CONFLICTING)
        )
        return min(len(np.unique(self.sample.subject[members])) for members in subsets)

    def class_mean(self) -> Estimate:
        """Over the classes that have test examples. A constant prediction scores chance."""
        into = np.arange(self.sample.num_groups) // _SUBSETS
        classes = self.sample.merged(into, len(self.compared))
        each = accuracy.group_accuracies(np.bincount(into, self.correct), classes.counts)
        return classes.average(each, np.ones(len(each)))
