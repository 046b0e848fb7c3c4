"""Cross-Risk Minimization (Pezeshki et al. 2024): groups from the mistakes of two linear heads.

Each head trains on its own half of the examples. After every step, an example may be relabelled
with the prediction of the head that does not train on it, so that both drift towards the shortcut.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from sbias.data.dataset import Split
from sbias.methods import group_dro
from sbias.methods.needs import Method, Need
from sbias.methods.tuning import cuts
from sbias.methods.tuning.knobs import Sets
from sbias.methods.tuning.supplies import Supplies

_STEPS = 200
_MOMENTUM = 0.9
_RATES = (0.01, 0.1, 1.0)  # for features that are centred and scaled to a mean length of 1


class Twins(NamedTuple):
    kernels: np.ndarray  # (2, features, classes)
    labels: np.ndarray  # of the training examples, after all flips


def guess_attributes(given: Supplies) -> tuple[np.ndarray, np.ndarray]:
    """For training and validation examples, the class that the shortcut points to.

    As in the paper, the learning rate is the one that leaves most labels flipped. Twins that
    have emptied a class have collapsed, and come last.
    """
    train, val = given.data.train, given.data.val
    x = given.features(train)
    mean, length = x.mean(0), np.sqrt(x.var(0).sum()) or 1

    def with_bias(x: np.ndarray) -> np.ndarray:
        return np.pad((x - mean) / length, ((0, 0), (0, 1)), constant_values=1)

    x, val_x = with_bias(x), with_bias(given.features(val))
    classes, units = given.data.num_classes, given.units_of(train)
    twins = max(
        (train_twins(x, train.label, classes, rate, given.seed, units=units) for rate in _RATES),
        key=lambda twins: (len(np.unique(twins.labels)), (twins.labels != train.label).sum()),
    )
    return cross_mistakes(twins, x, train.label), cross_mistakes(twins, val_x, val.label)


def train_twins(
    x: np.ndarray,
    labels: np.ndarray,
    classes: int,
    rate: float,
    seed: int,
    steps: int = _STEPS,
    units: np.ndarray | None = None,
) -> Twins:
    """Full-batch descent from zero, on a cross-entropy in which the current classes weigh alike."""
    random, everyone = np.random.default_rng(seed), np.arange(len(x))
    owner = cuts.whole_units(random.permutation(len(x)) % 2 == 1, labels, units, seed).astype(int)
    kernels = np.zeros((x.shape[1], 2, classes), x.dtype)
    velocity = np.zeros_like(kernels)
    probabilities = np.full((len(x), 2, classes), 1 / classes, x.dtype)
    for _ in range(steps):
        cell = owner * classes + labels
        residuals = probabilities[everyone, owner] - np.eye(classes)[labels]
        pulls = np.zeros_like(probabilities)
        pulls[everyone, owner] = residuals / (classes * np.bincount(cell)[cell, None])
        velocity = _MOMENTUM * velocity + np.tensordot(x, pulls, (0, 0))
        kernels = kernels - rate * velocity
        probabilities = softmax(np.tensordot(x, kernels, 1), -1)
        held_out = probabilities[everyone, 1 - owner]
        flips = random.random(len(x)) < flip_chance(held_out)
        labels = np.where(flips, held_out.argmax(-1), labels)
    return Twins(kernels.swapaxes(0, 1), labels)


def flip_chance(probabilities: np.ndarray) -> np.ndarray:
    """From 0 for a prediction at chance to 1 for a certain one."""
    classes = probabilities.shape[-1]
    return (probabilities.max(-1) * classes - 1) / (classes - 1)


def cross_mistakes(twins: Twins, x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The label where both heads predict it, and elsewhere the first wrong prediction."""
    first, second = (x @ twins.kernels).argmax(-1)
    return np.where(first != labels, first, second).astype(np.int32)


def _prepare(given: Supplies) -> dict[str, Sets]:
    """Two groups in each class: the examples that both heads get right, and the others."""

    def two_per_class(examples: Split, guesses: np.ndarray) -> Sets:
        # In this order the groups of two classes are numbered by class and guess, as true ones are.
        second = (guesses != examples.label) ^ (examples.label > 0)
        count = 2 * given.data.num_classes
        return Sets.of(len(given.pool), count, (examples, 2 * examples.label + second))

    train, val = guess_attributes(given)
    return {
        "inferred_groups": two_per_class(given.data.train, train),
        "selection_sets": two_per_class(given.data.val, val),
    }


METHOD = Method(
    "xrm",
    group_dro.GroupDro,
    [Need.FEATURES],
    group_dro.METHOD.settings,
    "XRM with GroupDRO",
    prepare=_prepare,
)
