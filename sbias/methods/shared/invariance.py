"""What IRM and V-REx share: they ask for a predictor that is alike in all environments."""

import abc

import jax
import jax.numpy as jnp

from sbias.data.dataset import Split
from sbias.methods.shared.refit import balancing_weights
from sbias.methods.tunable import Tunable, cross_entropy, means_by
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.trials import grid
from sbias.training.classifier import Batch, Variables
from sbias.training.learner import Inputs

SETTINGS = grid(weight=(1, 100, 10), warmup_epochs=(2,))


class Invariant(Tunable):
    """Minimises (mean risk + w · penalty) / max(w, 1), drawing all environments equally often.

    w is 1 for knobs["warmup_epochs"] rounds, and knobs["weight"] from then on.
    """

    @abc.abstractmethod
    def penalty(self, logits: jax.Array, labels: jax.Array, member: jax.Array) -> jax.Array:
        """`member` (environments, batch) weighs the examples of each environment, if it has any."""

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        return {**super().init_variables(inputs), "method": {"step": jnp.int32(0)}}

    def chances(self, inputs: Inputs[Knobs]) -> jax.Array:
        train, environments = inputs.data.train, inputs.knobs.environments
        inside, chances = environments(train), jnp.ones(train.size)
        # Environments made of groups should differ in the attribute, and not in their classes.
        if "environment_of_group" in inputs.knobs:
            classes = inputs.data.num_classes
            chances = balancing_weights(
                inside * classes + train.label, environments.count * classes
            )
        return chances / jnp.bincount(inside, chances, length=environments.count)[inside]

    def plan(self, inputs: Inputs[Knobs], round_index: jax.Array) -> tuple[Split, jax.Array]:
        return self.draw(inputs.data.train, self.chances(inputs), inputs, round_index)

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs[Knobs]
    ) -> tuple[jax.Array, Variables]:
        logits, updated = self.forward(variables, batch.images)
        labels, step, knobs = batch.examples.label, variables["method"]["step"], inputs.knobs
        inside = knobs.environments(batch.examples) == jnp.arange(knobs.environments.count)[:, None]
        member = inside * batch.weights
        risk = means_by(cross_entropy(logits, labels), member).mean(where=member.any(1))
        weight = jnp.where(step < knobs["warmup_epochs"] * self.steps(inputs), 1, knobs["weight"])
        loss = (risk + weight * self.penalty(logits, labels, member)) / jnp.maximum(weight, 1)
        return loss, {**updated, "method": {"step": step + 1}}
