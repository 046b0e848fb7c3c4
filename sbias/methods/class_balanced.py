"""Class-balanced sampling: the baseline for unequal classes, which needs no group label."""

import jax

from sbias.data.dataset import Split
from sbias.methods.needs import Method
from sbias.methods.shared.refit import balancing_weights
from sbias.methods.tunable import Tunable
from sbias.methods.tuning.knobs import Knobs
from sbias.training.learner import Inputs


class ClassBalanced(Tunable):
    """Draws every class equally often."""

    def plan(self, inputs: Inputs[Knobs], round_index: jax.Array) -> tuple[Split, jax.Array]:
        data = inputs.data
        chances = balancing_weights(data.train.label, data.num_classes)
        return self.draw(data.train, chances, inputs, round_index)


METHOD = Method("class_balanced", ClassBalanced, title="Class-balanced sampling")
