"""What is measured of every suspect: its link to the class, and a model's gap."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sbias.reporting.sampling import Sample
from sbias.reporting.statistics import Z
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.suspects import Estimate, Suspect
from sbias.tools.subsets import ALIGNED, CONFLICTING, Subsets

_FEWEST = 5  # bias-aligned units, and bias-conflicting ones, for a class to count in a gap


class Link(NamedTuple):
    """How much more often a suspect points to a class in that class than in the others."""

    size: Estimate = Estimate()  # Cohen's h
    label: int = -1
    shares: tuple[float, float] = (math.nan, math.nan)  # in that class, and in the others
    classes: int = 1  # that it was the strongest of


class Gap(NamedTuple):
    """Accuracy on bias-aligned examples minus accuracy on bias-conflicting ones."""

    size: Estimate = Estimate()
    conflicting: int = 0  # independent bias-conflicting examples in the classes that were compared
    label: int = -1  # the class that loses most
    accuracies: tuple[float, float] = (math.nan, math.nan)  # that class: aligned, conflicting
    by_class: Sequence[Estimate] = ()  # of the classes that were compared
    compared: Sequence[int] = ()  # those classes


def cohens_h(first: np.ndarray | float, second: np.ndarray | float) -> np.ndarray:
    """A difference of shares whose error depends on the sample's size alone."""
    return np.asarray(2 * (np.arcsin(np.sqrt(first)) - np.arcsin(np.sqrt(second))))


def link(examples: Examples, suspect: Suspect) -> Link:
    """For the class with the strongest link, on the tested training examples."""
    where = suspect.tested & examples.training
    label, counts = examples.label[where], np.zeros(suspect.signs.shape)
    np.add.at(counts, (examples.half[where], label, suspect.value[where]), 1)
    images, points = counts.sum((0, 2)), suspect.signs > 0
    if np.count_nonzero(images) < 2:
        return Link()
    inside = (counts * points).sum((0, 2)) / images.clip(1)
    elsewhere = counts.sum(1, keepdims=True) - counts
    outside = (elsewhere * points).sum((0, 2)) / (images.sum() - images)
    units = Sample(label, examples.subject[where], examples.classes).sizes
    errors = np.sqrt(1 / units.clip(1e-9) + 1 / (units.sum() - units))
    # With Anscombe's (1948) correction, or a share near 0 would look far more certain than it is.
    pairs = (inside, units), (outside, units.sum() - units)
    sizes = cohens_h(*((share * n + 3 / 8) / (n + 3 / 4) for share, n in pairs))
    # Two classes tie. The rarer side is the one to name: the stamp, and not its absence.
    best = int(np.lexsort((inside + outside, -(sizes - Z * errors).round(9)))[0])
    classes = int(np.count_nonzero(images))
    shares = float(inside[best]), float(outside[best])
    return Link(Estimate(sizes[best], errors[best]), best, shares, classes if classes > 2 else 1)


def gap(examples: Examples, alignment: np.ndarray, fixed: np.ndarray | None = None) -> Gap:
    """The mean gap over classes, as audit measures it.

    With `fixed`, only examples that share its value are compared.
    """
    where = examples.scored & (alignment != 0)
    values = 1 if fixed is None else int(fixed.max()) + 1
    stratum = examples.label[where] * values + (0 if fixed is None else fixed[where])
    strata, stratum = np.unique(stratum, return_inverse=True)
    sample = Sample(2 * stratum + (alignment[where] < 0), examples.subject[where], 2 * len(strata))
    units = sample.subjects.reshape(-1, 2)
    compared = units.min(1, initial=_FEWEST) >= _FEWEST
    if not compared.any():
        return Gap()
    correct = np.bincount(sample.group, examples.correct[where], sample.num_groups)
    subsets = Subsets.of(np.outer(compared, [1, -1]), sample, correct)
    size, (gaps, errors) = subsets.gap(), subsets.class_gaps()[:, compared]
    worst = np.flatnonzero(compared)[gaps.argmax()]
    accuracies = (correct / sample.counts.clip(1)).reshape(-1, 2)[worst]
    return Gap(
        Estimate(size.value, size.above / Z),
        int(units[compared, CONFLICTING].sum()),
        int(strata[worst] // values),
        (float(accuracies[ALIGNED]), float(accuracies[CONFLICTING])),
        list(map(Estimate, gaps, errors)),
        (strata[compared] // values).tolist(),
    )


def accuracy_alone(examples: Examples, suspect: Suspect) -> Estimate:
    """Of predicting the class from the suspect, as the mean over classes."""
    if suspect.guess is None:
        return Estimate()
    return examples.balanced(suspect.guess == examples.label, suspect.tested & examples.training)
