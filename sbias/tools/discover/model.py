"""The reference model: a linear layer, regularised so that it takes shortcuts."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import special

from sbias.methods.shared.refit import Readout, fit_readout, logits_of
from sbias.training.learner import Inputs, Learner, Metrics

COMPONENTS = 128
_MOST_FITTED = 10_000  # examples that the components are found from


class Components(NamedTuple):
    """Features to their leading principal components, with a total variance of 1."""

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, seed: int) -> "Components":
        """Uses no labels."""
        from sklearn.utils.extmath import randomized_svd

        features = _scaled(features)
        mean = features.mean(0)
        sample = features[:: -(-len(features) // _MOST_FITTED)] - mean
        axes = randomized_svd(sample, COMPONENTS, n_iter=2, random_state=seed)[2].T
        return cls(mean, axes / np.sqrt((features @ axes).var(0).sum() + 1e-12))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.asarray((_scaled(features) - self.mean) @ self.axes, np.float32)

    def readout(self, trained: Metrics) -> Readout:
        """A fold's linear layer on these components, from what its run recorded.

        Another machine rounds the features otherwise, and may then find other axes.
        """
        if "direction" not in trained:  # as earlier releases recorded it
            return trained
        kernel = np.linalg.lstsq(self.axes, trained["direction"])[0]
        bias = trained["offset"] + self.mean @ trained["direction"]
        return {"kernel": kernel.astype(np.float32), "bias": bias.astype(np.float32)}


def _scaled(features: np.ndarray) -> np.ndarray:
    """An embedding's meaning is in its direction. A few hand-made features keep their scale."""
    if features.shape[1] <= COMPONENTS:
        return features
    return np.asarray(features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-12))


def probabilities(
    readouts: Mapping[int, Readout], features: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """A training image is predicted by the fold that left it out, and any other by all folds."""
    return np.sum(
        [
            np.where(folds < 0, 1 / len(readouts), folds == fold)[:, None]
            * special.softmax(logits_of(readout, features), 1)
            for fold, readout in readouts.items()
        ],
        axis=0,
    )


class Fold(NamedTuple):
    """A job's data. Masks rather than subsets, so that all folds share a compiled program."""

    features: np.ndarray
    label: np.ndarray
    fitted: np.ndarray  # a weight for each example, the same in sum for every class
    held_out: np.ndarray  # the same for the fold's own training examples
    components: Components  # that gave the features

    @classmethod
    def of(
        cls,
        features: Any,
        label: np.ndarray,
        fitted: np.ndarray,
        held_out: np.ndarray,
        components: Components,
    ) -> "Fold":
        def weights(chosen: np.ndarray) -> np.ndarray:
            each = chosen / np.bincount(label, chosen).clip(1)[label]
            return (each / max(each.sum(), 1)).astype(np.float32)

        return cls(features, label, weights(fitted), weights(held_out), components)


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
        """The layer on the features themselves."""
        mean, axes = inputs.data.components
        with jax.default_matmul_precision("float32"):
            direction = axes @ snapshot["kernel"]
            return {"direction": direction, "offset": snapshot["bias"] - mean @ direction}
