"""Groups from the errors of a weak view of the images, used to train on a strong one.

A classifier on strong features mostly fails on hard examples. A nearest-mean classifier on weak
features takes the shortcut, so its prediction can stand in for the unlabelled attribute.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from sbias.data.dataset import Dataset, Split
from sbias.methods.leace import Eraser, Leace
from sbias.methods.needs import Method, Need
from sbias.methods.shared.refit import balancing_weights
from sbias.methods.tunable import training_groups
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.supplies import Supplies
from sbias.training.classifier import State
from sbias.training.learner import Inputs, Metrics

View = Callable[[Split], np.ndarray]  # examples -> (examples, features)

_NEGLIGIBLE = 1e-4  # of the largest singular value


def guess_attributes(
    view: View, data: Dataset, units: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For training and validation examples, the class whose training mean lies nearest.

    A training example is left out of its own class's mean, which puts that mean n / (n − 1) times
    as far away. With `units`, those of the pool's rows, its whole unit is left out of every mean.
    Nearest means are the limit of a class-balanced probe under a strong penalty.
    """
    x, labels = view(data.train), data.train.label
    classes, own, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.stack([x[labels == label].mean(0) for label in classes])

    def squared_distances(x: np.ndarray) -> np.ndarray:
        return np.stack([((x - mean) ** 2).sum(1) for mean in means], 1)

    held_out = squared_distances(x)
    held_out[np.arange(len(x)), own] *= (counts / np.maximum(counts - 1, 1))[own] ** 2
    if units is not None:
        _, unit, sizes = np.unique(units[data.train.row], return_inverse=True, return_counts=True)
        for index, mean in enumerate(means):
            members = np.flatnonzero((own == index) & (sizes[unit] > 1))
            present, place = np.unique(unit[members], return_inverse=True)
            offsets = np.zeros((len(present), x.shape[1]))
            np.add.at(offsets, place, x[members] - mean)
            without = mean - offsets / (counts[index] - np.bincount(place)).clip(1)[:, None]
            moved = np.flatnonzero(np.isin(unit, present))
            gaps = x[moved] - without[np.searchsorted(present, unit[moved])]
            held_out[moved, index] = (gaps**2).sum(1)
    return classes[held_out.argmin(1)], classes[squared_distances(view(data.val)).argmin(1)]


def fit_projection(x: np.ndarray, labels: np.ndarray, guesses: np.ndarray, classes: int) -> Eraser:
    """Removes the directions in which (examples, F) `x` varies with the guess, within a class.

    Every example then loses the shortcut, even one whose guess was wrong. Unlike LEACE's, the
    projection is orthogonal, which did better where many guesses were wrong.
    """
    concept = np.eye(classes, dtype=np.float32)[guesses]
    for label in np.unique(labels):
        concept[labels == label] -= concept[labels == label].mean(0)
    directions, strengths, _ = np.linalg.svd(x.T @ concept, full_matrices=False)
    directions = directions * (strengths > _NEGLIGIBLE * strengths[0])
    return {"mean": x.mean(0), "read": directions, "write": directions.T}


class WeakGroups(Leace):
    """Trains on projected features, and draws every inferred group equally often."""

    def plan(self, inputs: Inputs[Knobs], round_index: jax.Array) -> tuple[Split, jax.Array]:
        train = inputs.data.train
        chances = balancing_weights(*training_groups(train, inputs))
        return self.draw(train, chances, inputs, round_index)

    def evaluate(self, state: State, inputs: Inputs[Knobs]) -> Metrics:
        return super().evaluate(state, inputs) | {"errors": inputs.knobs["errors"]}

    def failure(self, metrics: Metrics) -> str:
        if metrics["errors"]:
            return ""
        return "There is no minority to infer: the weak view fits every training example."


def _prepare(given: Supplies, view: View | None) -> dict[str, Any]:
    assert view  # the method's needs see to that
    train = given.data.train
    guesses, val_guesses = guess_attributes(view, given.data, given.units)
    eraser = fit_projection(given.features(train), train.label, guesses, given.data.num_classes)
    errors = np.int32((guesses != train.label).sum())
    return {"eraser": eraser, "errors": errors, **given.inferred(guesses, val_guesses)}


METHOD = Method(
    "weak_groups",
    WeakGroups,
    [Need.FEATURES, Need.WEAK_BACKBONE],
    title="Weak-backbone groups",
    prepare=lambda given: _prepare(given, given.weak),
)
# A mean over patches weighs things by their area, so it shows the background more than the object.
FROM_PATCHES = Method(
    "patch_groups",
    WeakGroups,
    [Need.PATCH_MEAN],
    title="Patch-mean groups",
    prepare=lambda given: _prepare(given, given.patch_mean),
)
