"""The thesis's and the poster's methods, under the rules of the comparison."""

import dataclasses
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from sbias.methods import head_selection
from sbias.methods.diversity_training import DiverseClassifier
from sbias.methods.evolution import EvolvingHeads, Rules
from sbias.methods.tunable import Problem, Tunable
from sbias.models.network import Network
from sbias.models.vit import ViT
from sbias.training.classifier import State, Variables, tally
from sbias.training.learner import Inputs, Metrics

_FEATURES = 64  # the outputs of the thesis's matrix W
_PATCHES_PER_SIDE = range(4, 17)


@dataclasses.dataclass(frozen=True)
class BredHeads(Tunable, EvolvingHeads):
    """Evolutionary heads that breed on knobs["unbiased"], and are chosen on other examples."""

    @classmethod
    def build(cls, backbone: nn.Module, problem: Problem, **settings: Any) -> Self:
        return cls(Network(backbone, _FEATURES), **settings)

    @classmethod
    def obstacle(cls, problem: Problem) -> str:
        classes = problem.data.num_classes
        return f"Its heads tell two classes apart, and the data have {classes}." * (classes != 2)

    def between(
        self, state: State, metrics: Metrics, inputs: Inputs, round_index: jax.Array
    ) -> State:
        breeding = {"val": inputs.knobs["unbiased"]}
        fitness = tally(inputs.data, breeding, self._answers(state.variables, inputs, breeding))
        return super().between(state, fitness, inputs._replace(knobs=Rules()), round_index)


@dataclasses.dataclass(frozen=True)
class SelectedHeads(Tunable, DiverseClassifier):
    """A ViT under the diversity loss. Each subset of its last block's heads is a predictor."""

    model: ViT

    @classmethod
    def build(cls, backbone: nn.Module, problem: Problem, **settings: Any) -> Self:
        tall, wide = map(_patch, problem.image_size)
        return cls(ViT(problem.data.num_classes, patch=(tall, wide)), **settings)

    @classmethod
    def obstacle(cls, problem: Problem) -> str:
        if all(map(_patch, problem.image_size)):
            return ""
        size = "×".join(map(str, problem.image_size))
        return f"Images of {size} pixels cannot be cut into 4 to 16 equal patches a side."

    def predict(self, variables: Variables, inputs: Inputs, images: jax.Array) -> jax.Array:
        return head_selection.over_masks(
            lambda mask: jnp.asarray(self.model.apply(variables, images, mask)).argmax(-1),
            self.model,
            head_selection.subsets(self.model.heads),
            self.layer,
        )


def _patch(side: int) -> int:
    return next((side // count for count in _PATCHES_PER_SIDE if side % count == 0), 0)
