"""The model that the search examines: a linear layer, regularised so that it takes shortcuts."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sbias.methods.shared.refit import Readout, fit_readout, logits_of
from sbias.training.learner import Inputs, Learner, Metrics

_COMPONENTS = 128
_MOST_FITTED = 10_000  # examples that the components are found from


def components(features: np.ndarray, seed: int) -> np.ndarray:
    """The features' leading principal components, with a total variance of 1. Uses no labels."""
    from sklearn.utils.extmath import randomized_svd

    # An embedding's meaning is in its direction. A few hand-made features must keep their scale.
    if features.shape[1] > _COMPONENTS:
        features = features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-12)
    centred = features - features.mean(0)
    sample = centred[:: -(-len(centred) // _MOST_FITTED)]
    _, _, axes = randomized_svd(sample, _COMPONENTS, n_iter=2, random_state=seed)
    projected = centred @ axes.T
    return (projected / np.sqrt(projected.var(0).sum() + 1e-12)).astype(np.float32)


class Fold(NamedTuple):
    """A job's data. Masks rather than subsets, so that all folds share a compiled program."""

    features: np.ndarray
    label: np.ndarray
    fitted: np.ndarray  # a weight for each example, the same in sum for every class
    held_out: np.ndarray  # the same for the fold's own training examples

    @classmethod
    def of(
        cls, features: Any, label: np.ndarray, fitted: np.ndarray, held_out: np.ndarray
    ) -> "Fold":
        def weights(chosen: np.ndarray) -> np.ndarray:
            each = chosen / np.bincount(label, chosen).clip(1)[label]
            return (each / max(each.sum(), 1)).astype(np.float32)

        return cls(features, label, weights(fitted), weights(held_out))


@dataclasses.dataclass(frozen=True)
class LinearModel(Learner):
    """Class-balanced logistic regression, solved in a single step."""

    classes: int
    l2: float

    def init(self, inputs: Inputs) -> Readout:
        width = inputs.data.features.shape[1]
        return {"kernel": jnp.zeros((width, self.classes)), "bias": jnp.zeros(self.classes)}

    def plan(self, inputs: Inputs, round_index: jax.Array) -> jax.Array:
        return jnp.zeros(1)

    def step(self, state: Readout, item: Any, inputs: Inputs) -> tuple[Readout, jax.Array]:
        fold = inputs.data
        readout = fit_readout(fold.features, fold.label, fold.fitted, self.classes, self.l2)
        losses = optax.softmax_cross_entropy_with_integer_labels(
            logits_of(readout, fold.features), fold.label
        )
        return readout, fold.fitted @ losses

    def evaluate(self, state: Readout, inputs: Inputs) -> Metrics:
        fold = inputs.data
        correct = logits_of(state, fold.features).argmax(1) == fold.label
        return {"train": fold.fitted @ correct, "val": fold.held_out @ correct}

    def score(self, metrics: Metrics) -> jax.Array:
        return metrics["val"]

    def snapshot(self, state: Readout) -> Readout:
        return state

    def examine(self, snapshot: Readout, inputs: Inputs) -> Metrics:
        return snapshot
