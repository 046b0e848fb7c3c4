"""Methods that train on a few unbiased examples: the `Split` in knobs["unbiased"].

They select on `Dataset.val`, which must hold other examples; `Method.supply` sees to that.
"""

from typing import Any

import jax
import jax.numpy as jnp

from sbias.data.dataset import Split
from sbias.methods.refit import balancing_weights, fit_readout
from sbias.methods.tunable import Tunable
from sbias.training import batches, evaluation
from sbias.training.classifier import State, Variables
from sbias.training.learner import Inputs


class Mixed(Tunable):
    """Fills knobs["unbiased_share"] of each batch with unbiased examples, groups equally often.

    A share of 1 trains on them alone.
    """

    def plan(self, inputs: Inputs, round_index: jax.Array) -> tuple[Split, jax.Array]:
        usual = super().plan(inputs, round_index)
        drawn = self.draw(inputs.knobs["unbiased"], _balance(inputs), inputs, round_index)
        return batches.mixed(usual, drawn, inputs.knobs["unbiased_share"])


class Dfr(Tunable):
    """Deep feature reweighting (Kirichenko et al. 2023), for a `Network`.

    Training is plain. After each round a second readout, which alone predicts, is fitted to the
    unbiased examples with every group weighing the same, under the penalty knobs["l2"].
    """

    def init_variables(self, inputs: Inputs) -> Variables:
        variables = super().init_variables(inputs)
        return {**variables, "method": dict(variables["params"]["readout"])}

    def plan(self, inputs: Inputs, round_index: jax.Array) -> Any:
        steps = self.steps(inputs)
        return super().plan(inputs, round_index), jnp.arange(steps) == steps - 1

    def step(self, state: State, item: Any, inputs: Inputs) -> tuple[State, jax.Array]:
        batch, is_last = item
        state, loss = super().step(state, batch, inputs)
        variables = state.variables
        readout = jax.lax.cond(
            is_last, lambda: self.refit(variables, inputs), lambda: variables["method"]
        )
        return state._replace(variables={**variables, "method": readout}), loss

    def refit(self, variables: Variables, inputs: Inputs) -> dict[str, jax.Array]:
        def describe(images: jax.Array) -> jax.Array:
            return jnp.asarray(self.model.apply(variables, images, method="features")).T

        data, examples = inputs.data, inputs.knobs["unbiased"]
        (features,) = evaluation.predictions(describe, data, inputs.pool, [examples])
        return fit_readout(
            features.T, examples.label, _balance(inputs), data.num_classes, inputs.knobs["l2"]
        )

    def predict(self, variables: Variables, inputs: Inputs, images: jax.Array) -> jax.Array:
        params = {**variables["params"], "readout": variables["method"]}
        return super().predict({**variables, "params": params}, inputs, images)


def _balance(inputs: Inputs) -> jax.Array:
    return balancing_weights(inputs.data.group(inputs.knobs["unbiased"]), inputs.data.num_groups)
