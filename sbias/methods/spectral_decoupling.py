"""Spectral decoupling (Pezeshki et al. 2021), in its per-class form."""

import jax
import jax.numpy as jnp

from sbias.methods.needs import Method
from sbias.methods.tunable import Tunable, cross_entropy
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.trials import grid
from sbias.training.classifier import Batch, Variables
from sbias.training.learner import Inputs


class SpectralDecoupling(Tunable):
    """Cross-entropy plus λ/2 · |logits − t_y|², with λ = knobs["weight"].

    The target t_y sums to 0, and puts class y ahead of the others by γ · log(n_largest / n_y),
    with γ = knobs["margin"]. Without that, small logits leave the largest class ahead everywhere.
    """

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs[Knobs]
    ) -> tuple[jax.Array, Variables]:
        logits, updated = self.forward(variables, batch.images)
        labels, classes = batch.examples.label, inputs.data.num_classes
        counts = jnp.bincount(inputs.data.train.label, length=classes)
        margins = inputs.knobs.get("margin", 0) * jnp.log(counts.max() / counts[labels])
        targets = margins[:, None] * (jax.nn.one_hot(labels, classes) - 1 / classes)
        penalty = inputs.knobs["weight"] / 2 * ((logits - targets) ** 2).sum(-1)
        return batch.mean(cross_entropy(logits, labels) + penalty), updated


METHOD = Method(
    "spectral_decoupling",
    SpectralDecoupling,
    settings=grid(weight=(0.1, 1, 0.01), margin=(2, 1, 4)),
    title="Spectral decoupling",
)
