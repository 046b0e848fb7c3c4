"""Training a ViT classifier with the diversity loss."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import optax

from sbias.errors import require
from sbias.methods import diversity
from sbias.models.vit import ViT
from sbias.training.branching import either
from sbias.training.classifier import Batch, Classifier, State, Variables
from sbias.training.learner import Inputs


@dataclasses.dataclass(frozen=True)
class DiverseClassifier(Classifier):
    """Cross-entropy plus λ times the diversity loss, where λ is `Inputs.knobs["weight"]`."""

    model: ViT
    layer: int = -1
    normalise: bool = True
    top: str = "logit"
    exact_cosine: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.model.layer_index(self.layer)
        diversity.check_top(self.top)
        require(self.model.heads > 1, "One head has none to differ from. Use 2 heads or more.")

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs
    ) -> tuple[jax.Array, Variables]:
        if inputs.knobs["weight"] is None:
            return super().loss(variables, batch, inputs)
        logits, gradients = diversity.head_gradients(
            self.model, variables, batch.images, layer=self.layer, top=self.top
        )
        penalty = diversity.diversity_loss(
            gradients,
            normalise=self.normalise,
            exact_cosine=self.exact_cosine,
            weights=batch.weights,
        )
        labels = jax.nn.one_hot(batch.examples.label, logits.shape[-1])
        error = batch.mean(optax.softmax_cross_entropy(logits, labels))
        return error + inputs.knobs["weight"] * penalty, {}

    def step(self, state: State, item: Any, inputs: Inputs) -> tuple[State, jax.Array]:
        return skipping_weight_zero(super().step, state, item, inputs)


def skipping_weight_zero(
    step: Callable[[State, Any, Inputs], tuple[State, jax.Array]],
    state: State,
    item: Any,
    inputs: Inputs,
) -> tuple[State, jax.Array]:
    """A run with λ = 0 shares the compiled program, but skips the second derivatives."""
    plain = inputs._replace(knobs={**inputs.knobs, "weight": None})
    return either(
        inputs.knobs["weight"] > 0,
        lambda: step(state, item, inputs),
        lambda: step(state, item, plain),
    )
