"""The network of Arjovsky et al. (2019), for images. Its study trains it in a faster form."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class ColourMLP(nn.Module):
    """Two hidden layers on the red and green of every second row and column; two classes."""

    width: int
    grey: bool = False  # the two colours are summed

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        x = images[:, ::2, ::2, :2].transpose(0, 3, 1, 2)
        x = (x.sum(1) if self.grey else x).reshape(len(x), -1)
        for name in ("layer1", "layer2"):
            x = nn.relu(nn.Dense(self.width, name=name)(x))
        logit = nn.Dense(1, name="layer3")(x)
        return jnp.concatenate([jnp.zeros_like(logit), logit], 1)
