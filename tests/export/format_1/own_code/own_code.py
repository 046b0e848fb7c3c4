"""The user's own code in this model. Loading the model runs this file."""

from __future__ import annotations

from sbias.methods.knobs import Knobs
from sbias.models.convolution import Readout
import flax.linen as nn
import jax.numpy as jnp
import sbias
import sbias.methods.refit as refit


class Adjusted(sbias.Tunable):

    def class_logits(self, variables, inputs, images):
        from sbias.methods import groups, trials as t
        shift = refit.balancing_weights(jnp.array([0, 0, 1]), 2)[1:] * Knobs(tau=3.0)['tau']
        return super().class_logits(variables, inputs, images) + shift * len(t.grid(a=(1, 2)))


class Mlp(nn.Module):

    @nn.compact
    def __call__(self, images, train=False):
        return nn.relu(Readout(4)(images.reshape(len(images), -1).T))
