"""Group-balanced sampling: the simplest use of each training example's group."""

import jax

from sbias.data.dataset import Split
from sbias.methods.needs import Method, Need
from sbias.methods.shared.refit import balancing_weights
from sbias.methods.tunable import Tunable, training_groups
from sbias.methods.tuning.knobs import Knobs
from sbias.training.learner import Inputs


class GroupBalanced(Tunable):
    """Draws every group that has examples equally often."""

    def plan(self, inputs: Inputs[Knobs], round_index: jax.Array) -> tuple[Split, jax.Array]:
        train = inputs.data.train
        chances = balancing_weights(*training_groups(train, inputs))
        return self.draw(train, chances, inputs, round_index)


METHOD = Method(
    "group_balanced",
    GroupBalanced,
    [Need.GROUP_LABELS, Need.MINORITY],
    title="Group-balanced sampling",
)
