"""A trait in the features that two classes hold in opposite shares, found from the model's errors.

Their features are modelled as μ(class) + z·b + noise, where z in {0, 1} is the trait.
The model's answers are the first guess of z, which expectation maximisation refines. Images that
are mislabelled or just hard also yield some z. What marks a shortcut is that the classes still
differ where z is the same, and in another direction than b.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from sbias.tools.discover.examples import Examples
from sbias.tools.discover.suspects import SLICE, Estimate, Suspect

MOST_PAIRS = 3
SHARP = 10.0  # standard deviations between a trait's two values, which no line around errors has
_FEWEST_ERRORS = 2  # in the suggesting half
_STEPS = 6  # many more, and z drifts from the errors to whatever else divides the data
_RIDGE = 0.02  # added to the covariance, as a share of its trace


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Slice(Suspect):
    """Its values are 0 and 1 for the trait of each class in `pair`, and 2 in other classes."""

    pair: tuple[int, int]
    typical: tuple[float, ...]  # the share of each class that has its own value
    separation: float  # of the trait's two values, in standard deviations
    alignment: float  # the cosine between b and what else tells the classes apart
    telling: Estimate  # the AUC of the classes, among images that share the trait


class _Trait(NamedTuple):
    means: np.ndarray  # (2, features)
    shares: np.ndarray  # of z = 1 in each class
    reader: np.ndarray  # gives z, plus noise of this variance:
    variance: float
    class_reader: np.ndarray  # uncorrelated with `reader` within a class
    alignment: float

    def level(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x - self.means[y]) @ self.reader + self.shares[y]

    def chance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """P(z = 1)."""
        evidence = (self.level(x, y) - 0.5) / self.variance
        return special.expit(evidence + special.logit(self.shares)[y])


def slices(examples: Examples, class_names: Sequence[str]) -> list[Slice]:
    """One for each of the pairs of classes that half 0 confuses most."""
    suggests = examples.scored & (examples.half == 0)
    if (suggests & examples.training).any():
        suggests &= examples.training
    confusions = np.zeros((examples.classes,) * 2)
    counted = suggests & (examples.answer < examples.classes)
    np.add.at(confusions, (examples.label[counted], examples.answer[counted]), 1)
    sizes = confusions.sum(1)
    errors = np.triu(confusions + confusions.T, 1) * np.outer(sizes > 1, sizes > 1)
    rates = errors * (errors >= _FEWEST_ERRORS) / np.add.outer(sizes, sizes).clip(1)
    ranked = np.argsort(-rates, axis=None, kind="stable")[:MOST_PAIRS]
    pairs = [divmod(int(index), examples.classes) for index in ranked if rates.flat[index]]
    return [_slice(examples, pair, suggests, class_names) for pair in pairs]


def _slice(
    examples: Examples, pair: tuple[int, int], suggests: np.ndarray, class_names: Sequence[str]
) -> Slice:
    assert examples.features is not None
    members, x = np.isin(examples.label, pair), examples.features.astype(float)
    y = (examples.label == pair[1]).astype(int)
    guess = np.where(np.isin(examples.answer, pair), examples.answer == pair[1], y)
    fitted, measured = members & suggests, members & ~suggests
    trait = _fit(x[fitted], y[fitted], guess[fitted])
    z = (trait.chance(x, y) > 0.5).astype(int)
    shown = measured & examples.training
    own = [(z == y)[shown & (y == c)] for c in (0, 1)]
    separation = trait.variance**-0.5
    # A sharp trait may be in one class only, as a watermark is. One value then has both classes.
    fewest_values = 1 if separation >= SHARP else 2
    # No verdict rests on the ranking, so both halves may inform it.
    both = members & examples.scored & (examples.training | suggests)
    level = _fit(x[both], y[both], guess[both]).level(x, y)
    names = [class_names[label] for label in pair]
    return Slice(
        SLICE,
        f"a trait that sets {names[0]} against {names[1]}",
        np.where(members, z, 2),
        [*(f"like {name}" for name in names), "of another class"],
        role=measured * np.where(z == y, 1, -1),
        against=np.where(members, special.expit(4 * (level - 0.5) * (1 - 2 * y)), np.nan),
        pair=pair,
        typical=tuple(float(each.sum() / max(len(each), 1)) for each in own),
        separation=separation,
        alignment=trait.alignment,
        telling=_telling(
            x @ trait.class_reader, y, np.where(measured, z, -1), examples, fewest_values
        ),
    )


def _fit(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> _Trait:
    means = np.stack([x[y == c].mean(0) for c in (0, 1)])
    residuals = x - means[y]
    covariance = residuals.T @ residuals / len(x)
    ridge = (_RIDGE * np.trace(covariance) + 1e-9) * np.eye(len(covariance))
    precision = np.linalg.inv(covariance + ridge)
    for _ in range(_STEPS):
        shares = (np.bincount(y, z) + 0.5) / (np.bincount(y) + 1)
        centred = z - shares[y]
        b = centred @ residuals / (centred @ centred + 1e-12)
        reader = precision @ b / (b @ precision @ b + 1e-12)
        level = residuals @ reader + shares[y]
        variance = float(np.mean(z * (level - 1) ** 2 + (1 - z) * level**2)) + 1e-4
        rest = means[1] - means[0] - (shares[1] - shares[0]) * b
        class_reader = precision @ rest
        spread = covariance @ reader
        class_reader -= reader * (class_reader @ spread) / (reader @ spread + 1e-12)
        alignment = float(b @ rest / (np.linalg.norm(b) * np.linalg.norm(rest) + 1e-12))
        trait = _Trait(means, shares, reader, variance, class_reader, alignment)
        z = trait.chance(x, y)
    return trait


def _telling(
    score: np.ndarray, y: np.ndarray, z: np.ndarray, examples: Examples, fewest_values: int = 2
) -> Estimate:
    """The mean of the values' AUCs, with the standard error of DeLong et al. (1988)."""
    areas, variances = [], []
    for value in (0, 1):
        sides = [(z == value) & (y == c) for c in (0, 1)]
        if min(map(examples.units, sides)) < 2:
            continue
        ranks = stats.rankdata(np.concatenate([score[side] for side in sides]))
        variance = 0.0
        for own, side, other in zip(
            np.split(ranks, [sides[0].sum()]), sides, sides[::-1], strict=True
        ):
            above = (own - stats.rankdata(own)) / other.sum()  # each one's share of the other class
            units = examples.units(side)
            variance += (above.var() + 0.25 / units) / units  # never 0, however few they are
        areas.append(above.mean())
        variances.append(variance)
    if len(areas) < fewest_values:
        return Estimate()
    return Estimate(float(np.mean(areas)), math.sqrt(sum(variances)) / len(areas))
