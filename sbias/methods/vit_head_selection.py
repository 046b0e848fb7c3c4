"""The poster's method: a ViT whose heads are made to differ, and a choice among them."""

import dataclasses
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from sbias.methods import head_selection
from sbias.methods.needs import Method, Need
from sbias.methods.shared.diversity_training import DiverseClassifier, skipping_weight_zero
from sbias.methods.tunable import Problem, Tunable
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.trials import grid
from sbias.models.vit import ViT
from sbias.training.classifier import Batch, State, Variables
from sbias.training.learner import Inputs

_PATCHES_PER_SIDE = range(4, 17)


@dataclasses.dataclass(frozen=True)
class SelectedHeads(Tunable):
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

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs[Knobs]
    ) -> tuple[jax.Array, Variables]:
        return DiverseClassifier(self.model).loss(variables, batch, inputs)

    def step(self, state: State, item: Any, inputs: Inputs[Knobs]) -> tuple[State, jax.Array]:
        return skipping_weight_zero(super().step, state, item, inputs)

    def class_logits(
        self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array
    ) -> jax.Array:
        return head_selection.over_masks(
            lambda mask: jnp.asarray(self.model.apply(variables, images, mask)),
            self.model,
            head_selection.subsets(self.model.heads),
        )


def _patch(side: int) -> int:
    return next((side // count for count in _PATCHES_PER_SIDE if side % count == 0), 0)


METHOD = Method(
    "vit_head_selection",
    SelectedHeads,
    [Need.VALIDATION_LABELS],
    grid(weight=(6.25, 0, 0.625)),
    "ViT head selection",
    own_model=True,
)
