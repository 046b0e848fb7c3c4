"""A backbone that starts from pretrained weights."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np

from sbias.models.pretrained.weights import Weights


class Pretrained(nn.Module):
    """Grey or RGB images in [0, 1] -> (batch, features). `init` gives the pretrained weights."""

    weights: Weights
    convolution: str = "auto"
    size: tuple[int, int] | None = None  # what it first resizes images to

    @nn.nowrap
    def resized(self, images: Any) -> Any:
        if self.size is None:
            return images
        return jax.image.resize(images, (len(images), *self.size, images.shape[-1]), "bilinear")

    @nn.nowrap
    def read_variables(self) -> dict[str, Any]:
        """What `init` gives, as NumPy arrays and without compiling."""
        name = self.weights.design.name
        return {collection: {name: tree} for collection, tree in self.weights.read().items()}

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False, heads: bool = False) -> jax.Array:
        """`heads` appends the `head_columns` that `last_heads` reads."""
        weights, design = self.weights, self.weights.design
        if self.is_initializing():
            # Through a callback, or a compiled `init` would hold every weight as a constant.
            for collection, tree in jax.pure_callback(weights.read, weights.shapes()).items():
                self.put_variable(collection, design.name, tree)
        images = self.resized(images)
        scaled = (images - np.array(weights.mean, np.float32)) / np.array(weights.std, np.float32)
        network = design.module(self.convolution, name=design.name)
        if heads and design.head_columns:
            return network(scaled, train, heads=True)
        return network(scaled, train)
