"""SigLIP's text tower (Zhai et al. 2023): unmasked attention, read at the last position."""

import dataclasses

import flax.linen as nn
import jax

from sbias.models.pretrained.transformer import Block, TransformerDesign, layer_norm


@dataclasses.dataclass(frozen=True)
class TextDesign:
    blocks: TransformerDesign
    vocabulary: int
    length: int  # tokens; it was trained on texts padded to this, and reads the padding too
    features: int


class TextTower(nn.Module):
    """Token numbers (batch, length) -> (batch, features)."""

    design: TextDesign

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        design, blocks = self.design, self.design.blocks
        x = nn.Embed(design.vocabulary, blocks.width, name="tokens")(tokens)
        x += self.param("positions", nn.initializers.zeros, (design.length, blocks.width))
        for number in range(blocks.depth):
            block = Block(blocks, name=f"block{number}")
            normed = block.attention_norm(x)
            x = block.finish(x, block.attend(normed, normed))
        return nn.Dense(design.features, name="projection")(layer_norm(blocks, "norm")(x[:, -1]))
