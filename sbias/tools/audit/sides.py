"""The gap between favoured and opposed examples. Taken within each class, it cancels a hard one."""

import dataclasses
import functools

import numpy as np

from sbias.core import accuracy
from sbias.reporting.sampling import UNDEFINED, Estimate, Sample
from sbias.reporting.statistics import Z

FAVOURED, OPPOSED, _SIDES = 0, 1, 3  # the third side holds the groups without a role


@dataclasses.dataclass(frozen=True, eq=False)
class Sides:
    """One seed's test examples of each class, with the correlation and against it."""

    sample: Sample
    correct: np.ndarray  # of each class and side

    @classmethod
    def of(cls, signs: np.ndarray, sample: Sample, correct: np.ndarray) -> "Sides":
        side = np.select([signs > 0, signs < 0], [FAVOURED, OPPOSED], _SIDES - 1)
        into, size = (_SIDES * np.arange(len(signs))[:, None] + side).ravel(), _SIDES * len(signs)
        return cls(sample.merged(into, size), np.bincount(into, correct.ravel(), size))

    @functools.cached_property
    def _accuracies(self) -> np.ndarray:
        return accuracy.group_accuracies(self.correct, self.sample.counts)

    @functools.cached_property
    def compared(self) -> np.ndarray:
        """Whether each class has test examples on both sides."""
        return self.sample.counts.reshape(-1, _SIDES)[:, :-1].min(1) > 0

    def _weights(self, side: int) -> np.ndarray:
        return np.outer(self.compared, np.arange(_SIDES) == side).ravel() / max(
            self.compared.sum(), 1
        )

    def side(self, side: int) -> Estimate:
        return self.sample.average(self._accuracies, self._weights(side))

    def gap(self) -> Estimate:
        if not self.compared.any():
            return UNDEFINED
        weights = self._weights(FAVOURED) - self._weights(OPPOSED)
        margin = Z * self.sample.error(self._accuracies, weights)
        return Estimate(self.side(FAVOURED).value - self.side(OPPOSED).value, margin, margin)

    def class_gaps(self) -> np.ndarray:
        """Each class's own gap and its standard error, as (2, classes); 0 if not compared."""
        variances = self.sample.variances(self._accuracies) / self.sample.sizes.clip(1)
        p, variances = (x.reshape(-1, _SIDES)[:, :-1] for x in (self._accuracies, variances))
        both = p[:, FAVOURED] - p[:, OPPOSED], np.sqrt(variances.sum(1))
        return np.where(self.compared, both, 0)

    def fewest(self) -> int:
        """The subjects, or else examples, on the smaller side of the compared classes."""
        sides = (self._weights(side)[self.sample.group] > 0 for side in (FAVOURED, OPPOSED))
        return min(len(np.unique(self.sample.subject[members])) for members in sides)

    def class_mean(self) -> Estimate:
        """Over the classes that have test examples. A constant answer scores chance."""
        into = np.arange(self.sample.num_groups) // _SIDES
        classes = self.sample.merged(into, len(self.compared))
        each = accuracy.group_accuracies(np.bincount(into, self.correct), classes.counts)
        return classes.average(each, np.ones(len(each)))
