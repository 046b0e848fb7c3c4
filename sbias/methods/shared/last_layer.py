"""What DFR and AFR share: ERM, and then a refitted last layer."""

import abc
from typing import Any

import jax
import jax.numpy as jnp

from sbias.data.dataset import Split
from sbias.methods.tunable import Tunable
from sbias.methods.tuning.knobs import Knobs
from sbias.training import batches
from sbias.training.branching import either
from sbias.training.classifier import State, Variables
from sbias.training.learner import Inputs


class LastLayer(Tunable):
    """A `Network` that trains by ERM, and predicts with the readout in `variables["method"]`."""

    @abc.abstractmethod
    def refit(self, variables: Variables, inputs: Inputs[Knobs]) -> Variables:
        """The refitted readout's "kernel" and "bias", at the end of a round."""

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        variables = super().init_variables(inputs)
        return {**variables, "method": dict(variables["params"]["readout"])}

    def plan(self, inputs: Inputs[Knobs], round_index: jax.Array) -> Any:
        """The usual batches, and after which of them the readout is fitted."""
        steps = self.steps(inputs)
        return super().plan(inputs, round_index), jnp.arange(steps) == steps - 1

    def step(self, state: State, item: Any, inputs: Inputs[Knobs]) -> tuple[State, jax.Array]:
        batch, is_due = item
        state, loss = super().step(state, batch, inputs)
        variables = state.variables
        readout = either(is_due, lambda: self.refit(variables, inputs), lambda: variables["method"])
        return state._replace(variables={**variables, "method": readout}), loss

    def features(self, variables: Variables, inputs: Inputs[Knobs], examples: Split) -> jax.Array:
        """What the readout reads, as (examples, features)."""

        def describe(batch: Split) -> jax.Array:
            images = inputs.data.images(inputs.pool, batch)
            return jnp.asarray(self.model.apply(variables, images, method="features"))

        positions, _ = batches.in_order(examples.size, self.batch_size)
        features = jax.lax.map(describe, examples.take(positions))
        return features.reshape(positions.size, -1)[: examples.size]

    def class_logits(
        self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array
    ) -> jax.Array:
        readout = {name: variables["method"][name] for name in ("kernel", "bias")}
        params = {**variables["params"], "readout": readout}
        return super().class_logits({**variables, "params": params}, inputs, images)
