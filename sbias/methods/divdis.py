"""DivDis (Lee et al. 2023): heads that fit the training data and differ on target data."""

import dataclasses
import math
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from sbias.methods.needs import Method, Need
from sbias.methods.tunable import Problem, Tunable, cross_entropy
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.trials import grid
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
    """CE + λ₁ MI + λ₂ KL(p(y_i) ‖ p(y)), each a mean over heads or pairs, as in the authors' code.

    The last two terms are taken on unlabelled examples, with λ₁ = knobs["weight"], λ₂ =
    knobs["prior_weight"] and the p(y) of training. Validation data picks one of the heads.
    """

    heads: int = 2

    @classmethod
    def build(cls, backbone: nn.Module, problem: Problem, **settings: Any) -> Self:
        return cls(Network(backbone, cls.heads * problem.data.num_classes), **settings)

    def plan(self, inputs: Inputs[Knobs], round_index: jax.Array) -> Any:
        """Each batch is twice as long: labelled examples, then unlabelled ones of weight 0."""
        examples, weights = super().plan(inputs, round_index)
        unlabelled = inputs.knobs.unlabelled
        target, _ = self.draw(unlabelled, jnp.ones(unlabelled.size), inputs, round_index)
        return jax.tree.map(
            lambda *parts: jnp.hstack(parts), (examples, weights), (target, 0 * weights)
        )

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs[Knobs]
    ) -> tuple[jax.Array, Variables]:
        outputs, updated = self.forward(variables, batch.images)
        logits = self._by_head(outputs)
        error = batch.mean(cross_entropy(logits, batch.examples.label).mean(0))
        target = jax.nn.softmax(logits[:, self.batch_size :])
        drift = _divergence(target.mean(1), variables["method"]["prior"]).sum(-1).mean()
        information = mutual_information(target) / math.comb(self.heads, 2)
        weights = inputs.knobs["weight"], inputs.knobs["prior_weight"]
        return error + weights[0] * information + weights[1] * drift, updated

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        prior = jax.nn.one_hot(inputs.data.train.label, inputs.data.num_classes).mean(0)
        return {**super().init_variables(inputs), "method": {"prior": prior}}

    def class_logits(
        self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array
    ) -> jax.Array:
        return self._by_head(jnp.asarray(self.model.apply(variables, images)))

    def _by_head(self, outputs: jax.Array) -> jax.Array:
        return outputs.reshape(len(outputs), self.heads, -1).swapaxes(0, 1)


def _divergence(p: jax.Array, q: jax.Array) -> jax.Array:
    return p * (jnp.log(p + _TINY) - jnp.log(q + _TINY))


METHOD = Method(
    "divdis",
    DivDis,
    [Need.UNLABELLED, Need.VALIDATION_LABELS],
    grid(weight=(10, 1, 0.1), prior_weight=(10, 0)),
    "DivDis",
)
