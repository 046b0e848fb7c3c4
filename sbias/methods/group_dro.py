"""GroupDRO (Sagawa et al. 2020): the groups with the highest loss weigh the most."""

import jax
import jax.numpy as jnp

from sbias.methods.group_balanced import GroupBalanced
from sbias.methods.needs import Method, Need
from sbias.methods.tunable import cross_entropy, means_by, training_groups
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.trials import grid
from sbias.training.classifier import Batch, Variables
from sbias.training.learner import Inputs


class GroupDro(GroupBalanced):
    """Draws groups equally often, with η = knobs["step_size"].

    Each step sets q_g ∝ q_g · exp(η L_g) from the groups' losses, then descends Σ q_g L_g.
    An empty group has no loss, so its weight passes to the others.
    """

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        _, count = training_groups(inputs.data.train, inputs)
        log_q = jax.nn.log_softmax(jnp.zeros(count))
        return {**super().init_variables(inputs), "method": {"log_q": log_q}}

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs[Knobs]
    ) -> tuple[jax.Array, Variables]:
        logits, updated = self.forward(variables, batch.images)
        groups, count = training_groups(batch.examples, inputs)
        member = groups == jnp.arange(count)[:, None]
        losses = means_by(cross_entropy(logits, batch.examples.label), member * batch.weights)
        ascent = inputs.knobs["step_size"] * jax.lax.stop_gradient(losses)
        log_q = jax.nn.log_softmax(variables["method"]["log_q"] + ascent)
        return jnp.exp(log_q) @ losses, {**updated, "method": {"log_q": log_q}}


METHOD = Method(
    "group_dro",
    GroupDro,
    [Need.GROUP_LABELS, Need.MINORITY],
    grid(step_size=(0.01, 0.1, 1)),
    "GroupDRO",
)
