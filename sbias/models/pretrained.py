"""A ResNet backbone that starts from pretrained weights."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np

from sbias.models.pretrained_files import Weights
from sbias.models.resnet import ResNet

_NAME = "resnet"


class Pretrained(nn.Module):
    """Grey or RGB images in [0, 1] -> (batch, features). `init` gives the pretrained weights."""

    weights: Weights
    convolution: str = "auto"

    @nn.nowrap
    def read_variables(self) -> dict[str, Any]:
        """What `init` gives, as NumPy arrays and without compiling."""
        return {collection: {_NAME: tree} for collection, tree in self.weights.read().items()}

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        weights = self.weights
        if self.is_initializing():
            # Through a callback, or a compiled `init` would hold every weight as a constant.
            for collection, tree in jax.pure_callback(weights.read, weights.shapes()).items():
                self.put_variable(collection, _NAME, tree)
        scaled = (images - np.array(weights.mean, np.float32)) / np.array(weights.std, np.float32)
        return ResNet(0, weights.depth, weights.width, self.convolution, name=_NAME)(scaled, train)
