"""A pretrained ViT's class token under a mask on its last heads, without another pass.

`extractor(..., heads=True)` gives, after the features, the class token as it enters the last
block, and then each head's output for it. The rest of that block reads nothing else.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from sbias.errors import UserError
from sbias.models.pretrained.transformer import Block, TransformerDesign, layer_norm
from sbias.models.pretrained.weights import Weights


class LastBlock(struct.PyTreeNode):
    design: TransformerDesign = struct.field(pytree_node=False)
    block: dict[str, Any]
    norm: dict[str, Any]

    @property
    def heads(self) -> int:
        return self.design.heads

    def class_token(self, columns: jax.Array, mask: jax.Array) -> jax.Array:
        """(..., head_columns) -> (..., width). `mask` is (heads,); those kept count H / kept."""
        entering, outputs = jnp.split(jnp.asarray(columns), 2, -1)
        gains = mask * self.heads / jnp.maximum(jnp.sum(mask), 1)
        outputs *= jnp.repeat(gains, self.design.width // self.heads)
        token = Block(self.design).apply({"params": self.block}, entering, outputs, method="finish")
        return jnp.asarray(layer_norm(self.design).apply({"params": self.norm}, token))


def read(weights: Weights, params: dict[str, Any] | None = None) -> LastBlock:
    """From the weights' file, unless their `params` are at hand."""
    design = weights.design
    if not (isinstance(design, TransformerDesign) and design.has_class_token):
        raise UserError(
            "Selecting attention heads needs a transformer with a class token. "
            "Set model.backbone to one, such as facebook/dinov2-small."
        )
    params = params or weights.read()["params"]
    return LastBlock(design, params[f"block{design.depth - 1}"], params["norm"])
