"""Methods that ask for a predictor that is alike in two environments."""

import abc

import jax
import jax.numpy as jnp

from sbias.data.dataset import Split
from sbias.methods.invariance import irm_penalty
from sbias.methods.refit import balancing_weights
from sbias.methods.tunable import Tunable, cross_entropy, means_by
from sbias.training.classifier import Batch, Variables
from sbias.training.learner import Inputs

_ENVIRONMENTS = 2


class Invariant(Tunable):
    """Minimises (mean risk + w · penalty) / max(w, 1), drawing both environments equally often.

    w is 1 for knobs["warmup_epochs"] rounds, and knobs["weight"] from then on.
    knobs["environment_of_group"] is 0 or 1 for each group.
    """

    @abc.abstractmethod
    def penalty(self, logits: jax.Array, labels: jax.Array, member: jax.Array) -> jax.Array:
        """`member` (environments, batch) weighs the examples of each environment."""

    def init_variables(self, inputs: Inputs) -> Variables:
        return {**super().init_variables(inputs), "method": {"step": jnp.int32(0)}}

    def plan(self, inputs: Inputs, round_index: jax.Array) -> tuple[Split, jax.Array]:
        train = inputs.data.train
        chances = balancing_weights(_environments(train, inputs), _ENVIRONMENTS)
        return self.draw(train, chances, inputs, round_index)

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs
    ) -> tuple[jax.Array, Variables]:
        logits, updated = self.forward(variables, batch.images)
        labels, step, knobs = batch.examples.label, variables["method"]["step"], inputs.knobs
        inside = _environments(batch.examples, inputs) == jnp.arange(_ENVIRONMENTS)[:, None]
        member = inside * batch.weights
        risk = means_by(cross_entropy(logits, labels), member).mean()
        weight = jnp.where(step < knobs["warmup_epochs"] * self.steps(inputs), 1, knobs["weight"])
        loss = (risk + weight * self.penalty(logits, labels, member)) / jnp.maximum(weight, 1)
        return loss, {**updated, "method": {"step": step + 1}}


class Irm(Invariant):
    """IRMv1 (Arjovsky et al. 2019): no environment should gain from rescaling the logits."""

    def penalty(self, logits: jax.Array, labels: jax.Array, member: jax.Array) -> jax.Array:
        return jax.vmap(irm_penalty, (None, None, 0))(logits, labels, member).mean()


class VRex(Invariant):
    """V-REx (Krueger et al. 2021): the variance of the environments' risks."""

    def penalty(self, logits: jax.Array, labels: jax.Array, member: jax.Array) -> jax.Array:
        return means_by(cross_entropy(logits, labels), member).var()


def _environments(examples: Split, inputs: Inputs) -> jax.Array:
    return jnp.asarray(inputs.knobs["environment_of_group"])[inputs.data.group(examples)]
