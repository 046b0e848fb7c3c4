"""Spectral decoupling (Pezeshki et al. 2021)."""

import jax

from sbias.methods.tunable import Tunable, cross_entropy
from sbias.training.classifier import Batch, Variables
from sbias.training.learner import Inputs


class SpectralDecoupling(Tunable):
    """Cross-entropy plus λ/2 · |logits|², with λ = knobs["weight"]."""

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs
    ) -> tuple[jax.Array, Variables]:
        logits, updated = self.forward(variables, batch.images)
        penalty = inputs.knobs["weight"] / 2 * (logits**2).sum(-1)
        return batch.mean(cross_entropy(logits, batch.examples.label) + penalty), updated
