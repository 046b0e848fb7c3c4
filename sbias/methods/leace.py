"""Least-squares concept erasure (Belrose et al. 2023) of the attribute, within each class."""

import math

import jax
import numpy as np

from sbias.methods.class_balanced import ClassBalanced
from sbias.methods.needs import Method, Need
from sbias.methods.tunable import Problem
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.supplies import Supplies
from sbias.training.classifier import Variables
from sbias.training.learner import Inputs

# "mean" (F,), "read" (F, R) and "write" (R, F), for an attribute of R + 1 values.
Eraser = dict[str, np.ndarray]

_MOST_PIXEL_VALUES = 4096  # the covariance has the square of this
_MOST_EXAMPLES = 20_000


def fit_eraser(x: np.ndarray, labels: np.ndarray, attributes: np.ndarray) -> Eraser:
    """The least change to (examples, F) `x` after which, given the class, no linear reader can
    tell the attribute: x − D (Dᵀ Σ⁻¹ D)⁺ Dᵀ Σ⁻¹ (x − mean).

    Σ is the covariance of x, with Ledoit–Wolf shrinkage, and D its covariance with the one-hot
    attribute. Both are taken within classes, or the class would go with its attribute.
    """
    from scipy import linalg
    from sklearn.covariance import ledoit_wolf

    def centred(values: np.ndarray) -> np.ndarray:
        classes, of_example = np.unique(labels, return_inverse=True)
        return values - np.stack([values[labels == y].mean(0) for y in classes])[of_example]

    concept = (attributes[:, None] == np.unique(attributes)[1:]).astype(np.float32)
    within = centred(x)
    cross = (within.T @ centred(concept)).astype(float) / len(x)
    covariance = ledoit_wolf(within, assume_centered=True)[0].astype(float)
    covariance += np.eye(len(covariance)) * (1e-6 * covariance.diagonal().mean() + 1e-12)
    read = linalg.solve(covariance, cross, assume_a="pos")
    write = np.linalg.pinv(cross.T @ read, 1e-8, hermitian=True) @ cross.T
    return {"mean": x.mean(0), "read": read.astype(np.float32), "write": write.astype(np.float32)}


def erase(eraser: Eraser, images: jax.Array) -> jax.Array:
    x = images.reshape(len(images), -1)
    return (x - (x - eraser["mean"]) @ eraser["read"] @ eraser["write"]).reshape(images.shape)


class Leace(ClassBalanced):
    """Trains on erased inputs, which are frozen features or the pixels of small images."""

    @classmethod
    def obstacle(cls, problem: Problem) -> str:
        if not problem.frozen and 3 * math.prod(problem.image_size) > _MOST_PIXEL_VALUES:
            return "The images are too large to erase from: use a frozen model.backbone."
        return ""

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        return {**super().init_variables(inputs), "method": inputs.knobs["eraser"]}

    def forward(self, variables: Variables, images: jax.Array) -> tuple[jax.Array, Variables]:
        return super().forward(variables, erase(variables["method"], images))

    def class_logits(
        self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array
    ) -> jax.Array:
        return super().class_logits(variables, inputs, erase(variables["method"], images))


def prepare(given: Supplies) -> dict[str, Eraser]:
    examples = given.data.train.take(slice(_MOST_EXAMPLES))
    return {"eraser": fit_eraser(given.features(examples), examples.label, examples.attribute)}


METHOD = Method("leace", Leace, [Need.GROUP_LABELS, Need.MINORITY], title="LEACE", prepare=prepare)
