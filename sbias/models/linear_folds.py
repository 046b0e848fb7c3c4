"""Linear layers on the principal components of a backbone's features, as one network."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class LinearFolds(nn.Module):
    """The logarithm of the mean probability over the folds' layers. It is fitted, not trained.

    Its parameters are "mean" (features,) and "axes" (features, components), and for each fold a
    "kernel" (components, classes) and a "bias".
    """

    backbone: nn.Module
    unit_length: bool  # features are first scaled to it

    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        params, x = self.variables["params"], self.backbone(images, train=False)
        x = x.reshape(len(images), -1)
        if self.unit_length:
            x /= jnp.linalg.norm(x, axis=1, keepdims=True) + 1e-12
        logits = (x - params["mean"]) @ params["axes"] @ params["kernel"] + params["bias"][:, None]
        return jnp.log(jax.nn.softmax(logits).mean(0))
