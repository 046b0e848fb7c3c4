"""A suspect (a possible shortcut), and its gap: the accuracy that the model loses through it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbias.tools.discover.examples import Examples

COLUMN, PROPERTY, PROBE, SLICE = "column", "property", "probe", "slice"
_FEWEST = 5  # bias-aligned examples, and bias-conflicting ones, for a class to count in a gap


class Estimate(NamedTuple):
    value: float = math.nan
    error: float = math.nan  # standard

    def low(self, z: float) -> float:
        return self.value - z * self.error

    def high(self, z: float) -> float:
        return self.value + z * self.error


class Gap(NamedTuple):
    """Accuracy on bias-aligned examples minus accuracy on bias-conflicting ones."""

    size: Estimate = Estimate()
    conflicting: int = 0  # independent bias-conflicting examples in the classes that were compared
    label: int = -1  # the class that loses most
    accuracies: tuple[float, float] = (math.nan, math.nan)  # that class: aligned, conflicting
    by_class: Sequence[Estimate] = ()  # of the classes that were compared


@dataclasses.dataclass(frozen=True, eq=False)
class Suspect:
    """Arrays have an entry per example."""

    kind: str
    name: str
    value: np.ndarray  # an index into `value_names`
    value_names: Sequence[str]
    # +1 for a bias-aligned example, -1 for a bias-conflicting one, and 0 for one that cannot be
    # measured. An example's alignment is always decided on the other half of the data.
    alignment: np.ndarray
    conflict: np.ndarray  # how bias-conflicting each example is, from 0 to 1; NaN where unknown
    accuracy_alone: Estimate = dataclasses.field(default_factory=Estimate)  # of `guess`
    association: tuple[float, float] = (0.0, 1.0)  # with the class: Cramér's V, and its p-value
    in_content: bool = False  # the object itself could cause it, as with brightness
    in_file: bool = False  # it comes from the file, and says nothing of what is pictured
    exclusion: str = ""  # why it cannot be a shortcut, whatever is measured
    guess: np.ndarray | None = None  # the class, predicted from the value alone
    raw: pd.DataFrame | None = None  # a property before it is cut into ranges: "value" and "text"

    @property
    def key(self) -> tuple[str, str]:
        """Identifies the suspect across seeds."""
        return self.kind, self.name


def gap(examples: Examples, alignment: np.ndarray, fixed: np.ndarray | None = None) -> Gap:
    """The mean gap over classes, in which a value that is hard for every class cancels out.

    With `fixed`, only examples that share its value are compared, under Mantel–Haenszel weights.
    """
    fixed = np.zeros_like(alignment) if fixed is None else fixed
    found, conflicting = {}, 0
    for label in np.unique(examples.label[(alignment < 0) & examples.scored]):
        members = np.flatnonzero((examples.label == label) & examples.scored)
        members, strata = members[np.argsort(fixed[members], kind="stable")], []
        for stratum in np.split(members, np.flatnonzero(np.diff(fixed[members])) + 1):
            subsets = [stratum[alignment[stratum] == sign] for sign in (1, -1)]
            if min(sizes := [examples.units(subset) for subset in subsets]) > 0:
                shares = [examples.share(examples.correct, subset) for subset in subsets]
                strata.append([*sizes, *shares[0], *shares[1]])
        num_aligned, num_conflicting, *figures = np.reshape(strata, (-1, 6)).T
        if min(num_aligned.sum(), num_conflicting.sum()) >= _FEWEST:
            weights = 1 / (1 / num_aligned + 1 / num_conflicting)
            weights /= weights.sum()
            variance = weights**2 @ (figures[1] + figures[3])
            found[int(label)] = weights @ figures[0], weights @ figures[2], variance
            conflicting += int(num_conflicting.sum())
    if not found:
        return Gap()
    aligned_accuracy, conflicting_accuracy, variances = np.transpose(list(found.values()))
    gaps = aligned_accuracy - conflicting_accuracy
    size = Estimate(float(gaps.mean()), math.sqrt(variances.sum()) / len(found))
    worst = int(gaps.argmax())
    accuracies = float(aligned_accuracy[worst]), float(conflicting_accuracy[worst])
    by_class = list(map(Estimate, gaps, np.sqrt(variances)))
    return Gap(size, conflicting, list(found)[worst], accuracies, by_class)


def best_separated_class(examples: Examples, guess: np.ndarray) -> tuple[int, Estimate]:
    """The class that `guess` separates best from all others, and the balanced accuracy at that."""
    found = {}
    for label in np.unique(examples.label[examples.training]).tolist():
        own, correct = examples.label == label, (guess == label) == (examples.label == label)
        means, variances = np.transpose(
            [examples.share(correct, examples.training & subset) for subset in (own, ~own)]
        )
        found[label] = Estimate(float(means.mean()), math.sqrt(variances.sum()) / 2)
    return max(found.items(), key=lambda each: each[1].low(3))
