"""A classifier in two parts, so that methods can read its features or refit its last layer."""

import flax.linen as nn
import jax

from sbias.models.kernels.convolution import Readout


class Network(nn.Module):
    """A linear readout on `backbone(images, train=...)`, which gives (batch, features)."""

    backbone: nn.Module
    outputs: int = 2

    def setup(self) -> None:
        self.readout = Readout(self.outputs)

    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        if images.ndim == 2:  # stored features, which would cost more to transpose than to read
            return self.readout(self.features(images, train), by_rows=True)
        return self.readout(self.features(images, train).T)

    def features(self, images: jax.Array, train: bool = False) -> jax.Array:
        return self.backbone(images, train=train).reshape(len(images), -1)
