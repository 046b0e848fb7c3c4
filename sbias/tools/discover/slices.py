"""Slices: a hidden attribute that is correlated with two classes, found from the model's errors.

The features are modelled as μ(class) + z·b + noise, where z in {0, 1} is the attribute. The model's
predictions are the first guess of z, which expectation maximisation refines. Images that are
mislabelled or just hard also yield some z. What marks a shortcut is that the classes still differ
where z is the same, and in another direction than b.

If only part of a class has the attribute, the predictions are too poor a guess, and z drifts to the
class. So a second slice starts from the direction in which the images of a class differ most.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from sbias.tools.discover import measures, thresholds
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.suspects import (
    CLEARED,
    FOUND,
    SLICE,
    UNSETTLED,
    Estimate,
    Evidence,
    Suspect,
)
from sbias.tools.discover.thresholds import SHARP
from sbias.tools.discover.verdicts import z_among

PARTNERS = 2  # the classes that each class is searched against
_FEWEST_ERRORS = 2  # in the half that a slice is fitted to
# Where the first guess came from, as the end of a slice's id, and the name in results.json.
ERRORS, FEATURES, USERS_ERRORS = "", "-main", "-errors"
_NAMES = {
    ERRORS: "a trait that sets {} against {}",
    FEATURES: "the main attribute of {} and {}",
    USERS_ERRORS: "a trait by which your model confuses {} and {}",
}
_TESTS = 10  # of a pair, for the width of intervals: its slices, and several signs of each
_STEPS = 6  # many more, and z drifts from the errors to whatever else divides the data
_RIDGE = 0.02  # added to the covariance, as a share of its trace


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Slice(Suspect):
    """The values 0 and 1 are typical of the two classes in `pair`. Other classes have 2."""

    pair: tuple[int, int]
    origin: str
    rule: "_Attribute | None" = None  # for the features that it was found in

    def value_of(self, features: np.ndarray, label: np.ndarray) -> np.ndarray:
        """For any examples."""
        assert self.rule
        z = self.rule.chance(features, (label == self.pair[1]) * 1) > 0.5
        return np.where(np.isin(label, self.pair), z, 2)


class Signs(NamedTuple):
    """What tells a hidden attribute from hard or mislabelled images."""

    typical: Sequence[float]  # the share of each class that has its own value
    separation: float  # of the attribute's two values, in standard deviations
    cosine: float  # between b and what else tells the classes apart
    class_auc: Estimate  # the AUC of the classes, among images that share a value
    gap: measures.Gap  # of the model whose errors suggested it


class _Attribute(NamedTuple):
    means: np.ndarray  # (2, features)
    shares: np.ndarray  # of z = 1 in each class
    direction: np.ndarray  # gives z, plus noise of this variance:
    variance: float
    class_direction: np.ndarray  # uncorrelated with `direction` within a class
    cosine: float

    @property
    def separation(self) -> float:
        return float(self.variance**-0.5)

    def level(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x - self.means[y]) @ self.direction + self.shares[y]

    def chance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """P(z = 1)."""
        evidence = (self.level(x, y) - 0.5) / self.variance
        return special.expit(evidence + special.logit(self.shares)[y])


class _Fit(NamedTuple):
    guess: np.ndarray  # of z, from which the fit started
    attribute: _Attribute
    z: np.ndarray


class _Pair(NamedTuple):
    """The examples of two classes. `members` marks them, and the later arrays hold only them."""

    labels: tuple[int, int]
    names: Sequence[str]
    members: np.ndarray
    x: np.ndarray
    y: np.ndarray  # 0 or 1
    fitted: np.ndarray
    z: float  # standard errors to each side of an interval

    def fit(self, guess: np.ndarray) -> _Fit:
        attribute = _fit(self.x[self.fitted], self.y[self.fitted], guess[self.fitted])
        return _Fit(guess, attribute, (attribute.chance(self.x, self.y) > 0.5).astype(int))


def slices(
    examples: Examples, features: np.ndarray, class_names: Sequence[str], origin: str = ERRORS
) -> Iterator[Slice]:
    """For each class, against the classes that half 0 confuses it with most.

    With the origin USERS_ERRORS, the predictions are those of the user's model.
    """
    fitting = examples.scored & (examples.half == 0)
    if (fitting & examples.training).any():
        fitting &= examples.training
    confusions = np.zeros((examples.classes,) * 2)
    counted = fitting & (examples.prediction < examples.classes)
    np.add.at(confusions, (examples.label[counted], examples.prediction[counted]), 1)
    sizes = confusions.sum(1)
    errors = (confusions + confusions.T) * np.outer(sizes > 1, sizes > 1)
    np.fill_diagonal(errors, 0)
    rates = errors * (errors >= _FEWEST_ERRORS) / np.add.outer(sizes, sizes).clip(1)
    partners = np.argsort(-rates, axis=1, kind="stable")[:, :PARTNERS].tolist()
    pairs = {(min(a, b), max(a, b)) for a, row in enumerate(partners) for b in row if rates[a, b]}
    for pair in sorted(pairs):
        yield from _of_pair(
            examples, features, pair, fitting, class_names, origin, z_among(_TESTS * len(pairs))
        )


def _of_pair(
    examples: Examples,
    features: np.ndarray,
    pair: tuple[int, int],
    fitting: np.ndarray,
    class_names: Sequence[str],
    origin: str,
    z: float,
) -> Iterator[Slice]:
    members = np.isin(examples.label, pair)
    x, y = features[members].astype(float), (examples.label[members] == pair[1]) * 1
    fitted, predicted = fitting[members], examples.prediction[members]
    data = _Pair(pair, [class_names[label] for label in pair], members, x, y, fitted, z)

    first = data.fit(np.where(np.isin(predicted, pair), predicted == pair[1], y))
    yield _slice(examples, data, first, origin)
    if origin == USERS_ERRORS:
        return

    second = data.fit(_main_split(x, y, fitted))
    # Any direction can be cut in two, and a cut along the class is no attribute.
    is_attribute = second.attribute.separation >= SHARP and (second.z != y)[fitted].any()
    if is_attribute and not np.array_equal(first.z, second.z):
        yield _slice(examples, data, second, FEATURES)


def _slice(examples: Examples, data: _Pair, fit: _Fit, origin: str) -> Slice:
    pair, names, members, x, y, fitted, _ = data
    guess, attribute, z = fit
    training = examples.training[members]
    own = [(z == y)[~fitted & training & (y == c)] for c in (0, 1)]
    # A sharp attribute, such as a watermark, may be in one class only. One value has both then.
    fewest_values = 1 if attribute.separation >= SHARP else 2
    # No verdict rests on the ranking, so both halves may inform it.
    both = examples.scored[members] & (training | fitted)
    level = _fit(x[both], y[both], guess[both]).level(x, y)

    def spread(values: np.ndarray, elsewhere: float, kind: type) -> np.ndarray:
        everywhere: np.ndarray = np.full(len(members), elsewhere, kind)
        everywhere[members] = values
        return everywhere

    alignment = spread(~fitted * np.where(z == y, 1, -1), 0, np.int8)
    signs = np.zeros((2, examples.classes, 3), np.int8)
    signs[:, list(pair), :2] = [1, -1], [-1, 1]
    class_auc = _class_auc(
        spread(x @ attribute.class_direction, 0, float),
        examples.label == pair[1],
        spread(np.where(fitted, -1, z), -1, np.int8),
        examples,
        fewest_values,
    )
    typical = [each.sum() / max(len(each), 1) if examples.has_training else 1 for each in own]
    gap = measures.gap(examples, alignment)
    return Slice(
        f"slice-{pair[0] + 1}-{pair[1] + 1}{origin}",
        SLICE,
        _NAMES[origin].format(*names),
        spread(z, 2, np.int8),
        [*(f"like {name}" for name in names), "of another class"],
        signs,
        alignment != 0,
        foreign(Signs(typical, attribute.separation, attribute.cosine, class_auc, gap), data.z),
        alignment,
        conflict=spread(special.expit(4 * (level - 0.5) * (1 - 2 * y)), np.nan, np.float32),
        pair=pair,
        origin=origin,
        rule=attribute,
    )


def foreign(signs: Signs, z: float) -> Evidence:
    """Every model has a worst slice, so the other causes of errors must be ruled out."""
    auc, gap, is_sharp = signs.class_auc, signs.gap.size, signs.separation >= SHARP
    differ = auc.low(z) >= (thresholds.SHARP_CLASS_AUC if is_sharp else thresholds.CLASS_AUC)
    is_small = math.isnan(auc.value) or signs.gap.conflicting < thresholds.FEWEST_CONFLICTING
    other_causes = {
        "Its images lie between the two classes: they are just hard.": (
            signs.cosine < (thresholds.HARD if differ else thresholds.MAYBE_HARD)
        ),
        "Its images resemble the other class in every way, and may be mislabelled.": (
            auc.high(z) < thresholds.MISLABELLED_AUC
        ),
        "It explains no more errors than any slice does that is fitted to them.": (
            gap.high(z) < thresholds.SLICE_GAP
        ),
        "It is only a few errors, with no clear attribute in common.": is_small and not is_sharp,
    }
    if any(other_causes.values()):
        return Evidence(CLEARED, max(other_causes, key=other_causes.__getitem__))
    is_attribute = is_sharp or min(signs.typical) >= thresholds.TYPICAL
    is_clear = differ and signs.cosine >= thresholds.MAYBE_HARD and not is_small
    if is_attribute and is_clear and gap.low(z) >= thresholds.SLICE_GAP:
        return Evidence(FOUND, "Neither wrong labels nor hard images explain the errors on it.")
    return Evidence(UNSETTLED, "Its images may share an attribute, or be mislabelled or hard.")


def _main_split(x: np.ndarray, y: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Two clusters along the main direction within classes. Class 1 has more of cluster 1."""
    means = np.stack([x[fitted & (y == c)].mean(0) for c in (0, 1)])
    residuals = (x - means[y])[fitted]
    axis = np.linalg.eigh(residuals.T @ residuals)[1][:, -1]
    score = x @ (axis if axis @ (means[1] - means[0]) >= 0 else -axis)
    ordered = np.sort(score[fitted] - score[fitted].mean())
    below = np.arange(1, len(ordered))
    between = ordered.cumsum()[:-1] ** 2 / (below * below[::-1])  # Otsu's criterion
    return np.asarray(score - score[fitted].mean() > ordered[between.argmax()], int)


def _fit(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> _Attribute:
    means = np.stack([x[y == c].mean(0) for c in (0, 1)])
    residuals = x - means[y]
    covariance = residuals.T @ residuals / len(x)
    ridge = (_RIDGE * np.trace(covariance) + 1e-9) * np.eye(len(covariance))
    precision = np.linalg.inv(covariance + ridge)
    for _ in range(_STEPS):
        shares = (np.bincount(y, z) + 0.5) / (np.bincount(y) + 1)
        centred = z - shares[y]
        b = centred @ residuals / (centred @ centred + 1e-12)
        direction = precision @ b / (b @ precision @ b + 1e-12)
        level = residuals @ direction + shares[y]
        variance = float(np.mean(z * (level - 1) ** 2 + (1 - z) * level**2)) + 1e-4
        rest = means[1] - means[0] - (shares[1] - shares[0]) * b
        class_direction = precision @ rest
        spread = covariance @ direction
        class_direction -= direction * (class_direction @ spread) / (direction @ spread + 1e-12)
        cosine = float(b @ rest / (np.linalg.norm(b) * np.linalg.norm(rest) + 1e-12))
        attribute = _Attribute(means, shares, direction, variance, class_direction, cosine)
        z = attribute.chance(x, y)
    return attribute


def _class_auc(
    score: np.ndarray, y: np.ndarray, z: np.ndarray, examples: Examples, fewest_values: int = 2
) -> Estimate:
    """The mean of the values' AUCs, with the standard error of DeLong et al. (1988)."""
    areas, variances = [], []
    for value in (0, 1):
        by_class = [(z == value) & (y == c) for c in (0, 1)]
        if min(map(examples.units, by_class)) < 2:
            continue
        ranks = stats.rankdata(np.concatenate([score[members] for members in by_class]))
        variance = 0.0
        for own, members, other in zip(
            np.split(ranks, [by_class[0].sum()]), by_class, by_class[::-1], strict=True
        ):
            above = (own - stats.rankdata(own)) / other.sum()  # each one's share of the other class
            units = examples.units(members)
            variance += (above.var() + 0.25 / units) / units  # never 0, however few they are
        areas.append(above.mean())
        variances.append(variance)
    if len(areas) < fewest_values:
        return Estimate()
    return Estimate(float(np.mean(areas)), math.sqrt(sum(variances)) / len(areas))
