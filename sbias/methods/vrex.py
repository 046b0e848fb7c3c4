"""Risk extrapolation (Krueger et al. 2021)."""

import jax

from sbias.methods.needs import Method, Need
from sbias.methods.shared.invariance import SETTINGS, Invariant
from sbias.methods.tunable import cross_entropy, means_by


class VRex(Invariant):
    """V-REx: the penalty is the variance of the environments' risks."""

    def penalty(self, logits: jax.Array, labels: jax.Array, member: jax.Array) -> jax.Array:
        return means_by(cross_entropy(logits, labels), member).var(where=member.any(1))


METHOD = Method("vrex", VRex, [Need.ENVIRONMENTS], SETTINGS, "V-REx")
