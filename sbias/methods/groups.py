"""Methods that know each training example's group."""

import jax
import jax.numpy as jnp
import numpy as np

from sbias.data.dataset import Split
from sbias.methods.refit import balancing_weights
from sbias.methods.tunable import Problem, Tunable, cross_entropy, means_by
from sbias.training.classifier import Batch, Variables
from sbias.training.learner import Inputs


class GroupBalanced(Tunable):
    """Draws every group that has examples equally often."""

    def plan(self, inputs: Inputs, round_index: jax.Array) -> tuple[Split, jax.Array]:
        data = inputs.data
        chances = balancing_weights(data.group(data.train), data.num_groups)
        return self.draw(data.train, chances, inputs, round_index)


class GroupDro(GroupBalanced):
    """GroupDRO (Sagawa et al. 2020), with η = knobs["step_size"].

    Each step sets q_g ∝ q_g · exp(η L_g) from the groups' losses, then descends Σ q_g L_g.
    """

    @classmethod
    def obstacle(cls, problem: Problem) -> str:
        data = problem.data
        counts = np.bincount(data.group(data.train), minlength=data.num_groups)
        empty = [name for name, n in zip(problem.group_names, counts, strict=True) if n == 0]
        named = "; ".join(empty[:4]) + "; …" * (len(empty) > 4)
        return f"An empty training group has no loss to minimise: {named}." if empty else ""

    def init_variables(self, inputs: Inputs) -> Variables:
        log_q = jax.nn.log_softmax(jnp.zeros(inputs.data.num_groups))
        return {**super().init_variables(inputs), "method": {"log_q": log_q}}

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs
    ) -> tuple[jax.Array, Variables]:
        logits, updated = self.forward(variables, batch.images)
        member = inputs.data.group(batch.examples) == jnp.arange(inputs.data.num_groups)[:, None]
        losses = means_by(cross_entropy(logits, batch.examples.label), member * batch.weights)
        ascent = inputs.knobs["step_size"] * jax.lax.stop_gradient(losses)
        log_q = jax.nn.log_softmax(variables["method"]["log_q"] + ascent)
        return jnp.exp(log_q) @ losses, {**updated, "method": {"log_q": log_q}}
