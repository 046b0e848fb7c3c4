"""Invariant risk minimisation (Arjovsky et al. 2019)."""

import chex
import jax
import jax.numpy as jnp

from sbias.methods.needs import Method, Need
from sbias.methods.shared.invariance import SETTINGS, Invariant


def irm_penalty(logits: jax.Array, labels: jax.Array, weights: jax.Array) -> jax.Array:
    """One environment's IRMv1 penalty: (∂R(s · logits) / ∂s)² at s = 1.

    R is the cross-entropy of (batch, classes) logits, averaged with `weights`. Its derivative is
    the average of (softmax − one-hot) · logits. An environment without weight has no penalty.
    """
    chex.assert_shape([labels, weights], logits.shape[:1])
    errors = jax.nn.softmax(logits) - jax.nn.one_hot(labels, logits.shape[-1])
    total = weights.sum()
    return (weights @ (errors * logits).sum(-1) / jnp.where(total > 0, total, 1)) ** 2


class Irm(Invariant):
    """IRMv1: no environment should gain from rescaling the logits."""

    def penalty(self, logits: jax.Array, labels: jax.Array, member: jax.Array) -> jax.Array:
        penalties = jax.vmap(irm_penalty, (None, None, 0))(logits, labels, member)
        return penalties.mean(where=member.any(1))


METHOD = Method("irm", Irm, [Need.ENVIRONMENTS], SETTINGS, "IRM")
