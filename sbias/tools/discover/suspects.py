"""A suspect, whatever suggested it, and the accuracy that the model loses where it misleads."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sbias.tools.discover.examples import Examples

COLUMN, PROPERTY, PROBE, SLICE = "column", "property", "probe", "slice"
_FEWEST = 5  # on each side of a class, for it to enter a gap


class Estimate(NamedTuple):
    value: float = math.nan
    error: float = math.nan  # standard

    def low(self, z: float) -> float:
        return self.value - z * self.error

    def high(self, z: float) -> float:
        return self.value + z * self.error


class Gap(NamedTuple):
    """Accuracy where the suspect goes with the class, less that where it goes against it."""

    size: Estimate = Estimate()
    opposed: int = 0  # independent examples against it, in the classes that were compared
    label: int = -1  # the class that loses most
    accuracies: tuple[float, float] = (math.nan, math.nan)  # of that class: with, and against
    by_class: Sequence[Estimate] = ()  # of the classes that were compared


@dataclasses.dataclass(frozen=True, eq=False)
class Suspect:
    """Arrays have an entry per example."""

    kind: str
    name: str
    value: np.ndarray  # an index into `value_names`
    value_names: Sequence[str]
    # +1 where the value goes with the example's class, -1 where against it. No example's role was
    # suggested by its own half of the data, and those that cannot be measured have 0.
    role: np.ndarray
    against: np.ndarray  # from 0 to 1, how far each example goes against it; NaN where unknown
    giveaway: Estimate = dataclasses.field(default_factory=Estimate)  # class from the value alone
    link: tuple[float, float] = (0.0, 1.0)  # to the class: Cramér's V, and its p-value
    in_content: bool = False  # the object itself could cause it, as it could brightness
    in_file: bool = False  # a fact of the file, which says nothing of what is pictured
    excuse: str = ""  # why it is no shortcut, whatever its figures
    guess: np.ndarray | None = None  # the class, from the value alone


def gap(examples: Examples, role: np.ndarray, fixed: np.ndarray | None = None) -> Gap:
    """The mean over classes, which cancels a value that is simply hard.

    With `fixed`, only examples that share its value are compared, under Mantel–Haenszel weights.
    """
    fixed = np.zeros_like(role) if fixed is None else fixed
    found, opposed = {}, 0
    for label in np.unique(examples.label[(role < 0) & examples.scored]):
        members = np.flatnonzero((examples.label == label) & examples.scored)
        members, strata = members[np.argsort(fixed[members], kind="stable")], []
        for stratum in np.split(members, np.flatnonzero(np.diff(fixed[members])) + 1):
            sides = [stratum[role[stratum] == sign] for sign in (1, -1)]
            if min(sizes := [examples.units(side) for side in sides]) > 0:
                shares = [examples.share(examples.right, side) for side in sides]
                strata.append([*sizes, *shares[0], *shares[1]])
        sizes_with, sizes_against, *figures = np.reshape(strata, (-1, 6)).T
        if min(sizes_with.sum(), sizes_against.sum()) >= _FEWEST:
            weights = 1 / (1 / sizes_with + 1 / sizes_against)
            weights /= weights.sum()
            variance = weights**2 @ (figures[1] + figures[3])
            found[int(label)] = weights @ figures[0], weights @ figures[2], variance
            opposed += int(sizes_against.sum())
    if not found:
        return Gap()
    favoured, against, variances = np.transpose(list(found.values()))
    size = Estimate(float((favoured - against).mean()), math.sqrt(variances.sum()) / len(found))
    worst = int((favoured - against).argmax())
    accuracies = float(favoured[worst]), float(against[worst])
    by_class = list(map(Estimate, favoured - against, np.sqrt(variances)))
    return Gap(size, opposed, list(found)[worst], accuracies, by_class)


def singled_out(examples: Examples, guess: np.ndarray) -> tuple[int, Estimate]:
    """The class that `guess` tells best from all others, and its balanced accuracy at that."""
    found = {}
    for label in np.unique(examples.label[examples.training]).tolist():
        own, right = examples.label == label, (guess == label) == (examples.label == label)
        means, variances = np.transpose(
            [examples.share(right, examples.training & side) for side in (own, ~own)]
        )
        found[label] = Estimate(float(means.mean()), math.sqrt(variances.sum()) / 2)
    return max(found.items(), key=lambda each: each[1].low(3))
