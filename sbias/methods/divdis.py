"""DivDis (Lee et al. 2023): heads that fit the training data and differ on target data."""

import dataclasses
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from sbias.methods.tunable import Problem, Tunable, cross_entropy
from sbias.models.network import Network
from sbias.training.classifier import Batch, Variables
from sbias.training.learner import Inputs

_TINY = 1e-12


def mutual_information(probabilities: jax.Array) -> jax.Array:
    """Σ_{i<j} KL(p(y_i, y_j) ‖ p(y_i) p(y_j)), estimated from (heads, batch, classes)."""
    heads, batch, _ = probabilities.shape
    joint = jnp.einsum("ibc,jbd->ijcd", probabilities, probabilities) / batch
    marginal = probabilities.mean(1)
    independent = jnp.einsum("ic,jd->ijcd", marginal, marginal)
    return (_divergence(joint, independent).sum((2, 3)) * jnp.triu(jnp.ones((heads,) * 2), 1)).sum()


@dataclasses.dataclass(frozen=True)
class DivDis(Tunable):
    """Σ_i CE_i + λ₁ Σ_{i<j} MI(i, j) + λ₂ Σ_i KL(p(y_i) ‖ p(y)), where p(y) is that of training.

    The last two terms are taken on a batch of knobs["unlabelled"], with λ₁ = knobs["weight"] and
    λ₂ = knobs["prior_weight"]. Each head is a predictor, so validation data picks one.
    """

    heads: int = 2

    @classmethod
    def build(cls, backbone: nn.Module, problem: Problem, **settings: Any) -> Self:
        return cls(Network(backbone, cls.heads * problem.data.num_classes), **settings)

    def plan(self, inputs: Inputs, round_index: jax.Array) -> Any:
        """Each batch is twice as long: labelled examples, then unlabelled ones of weight 0."""
        examples, weights = super().plan(inputs, round_index)
        unlabelled = inputs.knobs["unlabelled"]
        target, _ = self.draw(unlabelled, jnp.ones(unlabelled.size), inputs, round_index)
        return jax.tree.map(
            lambda *parts: jnp.hstack(parts), (examples, weights), (target, 0 * weights)
        )

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs
    ) -> tuple[jax.Array, Variables]:
        outputs, updated = self.forward(variables, batch.images)
        logits = self._by_head(outputs)
        error = batch.mean(cross_entropy(logits, batch.examples.label).sum(0))
        target = jax.nn.softmax(logits[:, self.batch_size :])
        drift = _divergence(target.mean(1), variables["method"]["prior"]).sum()
        weights = inputs.knobs["weight"], inputs.knobs["prior_weight"]
        return error + weights[0] * mutual_information(target) + weights[1] * drift, updated

    def init_variables(self, inputs: Inputs) -> Variables:
        prior = jax.nn.one_hot(inputs.data.train.label, inputs.data.num_classes).mean(0)
        return {**super().init_variables(inputs), "method": {"prior": prior}}

    def predict(self, variables: Variables, inputs: Inputs, images: jax.Array) -> jax.Array:
        return self._by_head(jnp.asarray(self.model.apply(variables, images))).argmax(-1)

    def _by_head(self, outputs: jax.Array) -> jax.Array:
        return outputs.reshape(len(outputs), self.heads, -1).swapaxes(0, 1)


def _divergence(p: jax.Array, q: jax.Array) -> jax.Array:
    return p * (jnp.log(p + _TINY) - jnp.log(q + _TINY))
