"""Learning from Failure (Nam et al. 2020): what a biased network finds hard weighs more."""

import jax
import jax.numpy as jnp

from sbias.methods.needs import Method, Need
from sbias.methods.tunable import Tunable, cross_entropy
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.trials import grid
from sbias.training.classifier import Batch, Variables
from sbias.training.learner import Inputs, stream

_PAIR = ("biased", "debiased")
_MEMORY = 0.7  # of the moving averages
_TINY = 1e-8


class Lff(Tunable):
    """Two networks train together, with q = knobs["q"].

    A biased network B descends (1 − p^q) / q, where p is its probability of the label. The network
    D that predicts descends its cross-entropy, weighted by CE_B / (CE_B + CE_D). As in the authors'
    code, each CE there is the example's moving average, divided by the largest in its class.
    """

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        other = inputs._replace(key=stream(inputs.key, "method"))
        pair = _together(super().init_variables(other), super().init_variables(inputs))
        return {**pair, "method": {name: jnp.zeros(len(inputs.pool)) for name in _PAIR}}

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs[Knobs]
    ) -> tuple[jax.Array, Variables]:
        train, examples = inputs.data.train, batch.examples

        def forward(name: str) -> tuple[jax.Array, jax.Array, Variables]:
            logits, updated = self.forward(_one(variables, name), batch.images)
            errors, average = cross_entropy(logits, examples.label), variables["method"][name]
            past = average[examples.row]
            rate = jnp.where(past == 0, 1, 1 - _MEMORY)  # an average starts at its first value
            change = rate * (jax.lax.stop_gradient(errors) - past)
            average = average.at[examples.row].add(batch.weights * change)
            largest = jax.ops.segment_max(average[train.row], train.label, inputs.data.num_classes)
            relative = average[examples.row] / (largest[examples.label] + _TINY)
            return errors, relative, {**updated, "method": average}

        (biased, b, updated_b), (debiased, d, updated_d) = map(forward, _PAIR)
        q = inputs.knobs["q"]
        loss = batch.mean(-jnp.expm1(-q * biased) / q + b / (b + d + _TINY) * debiased)
        return loss, _together(updated_b, updated_d)

    def class_logits(
        self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array
    ) -> jax.Array:
        return super().class_logits(_one(variables, "debiased"), inputs, images)


def _together(biased: Variables, debiased: Variables) -> Variables:
    return {name: {"biased": biased[name], "debiased": debiased[name]} for name in biased}


def _one(variables: Variables, network: str) -> Variables:
    return {name: both[network] for name, both in variables.items() if name != "method"}


METHOD = Method("lff", Lff, [Need.MINORITY], grid(q=(0.7, 0.3, 0.9)), "LfF")
