"""Training on the biased examples and a few unbiased ones together."""

import jax

from sbias.data.dataset import Split
from sbias.methods.needs import Method, Need
from sbias.methods.shared.refit import balancing_weights
from sbias.methods.tunable import Tunable
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.trials import grid
from sbias.training import batches
from sbias.training.learner import Inputs


class Mixed(Tunable):
    """Fills knobs["unbiased_share"] of each batch with unbiased examples, groups equally often."""

    def plan(self, inputs: Inputs[Knobs], round_index: jax.Array) -> tuple[Split, jax.Array]:
        data, examples = inputs.data, inputs.knobs.unbiased
        usual = super().plan(inputs, round_index)
        chances = balancing_weights(data.group(examples), data.num_groups)
        drawn = self.draw(examples, chances, inputs, round_index)
        return batches.mixed(usual, drawn, inputs.knobs["unbiased_share"])


METHOD = Method(
    "both_sets",
    Mixed,
    [Need.VALIDATION_LABELS, Need.VALIDATION_GROUPS],
    grid(unbiased_share=(0.5, 0.125, 0.875)),
    "Both sets",
    trains_on_validation=True,
)
