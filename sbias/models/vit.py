"""A vision transformer whose attention heads can be masked and differentiated one by one.

Blocks normalise first. Only the class token is read at the end, so the last block computes that
token alone. In shapes, B is the batch, N the tokens (class token first), D the width, H the heads.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from sbias.errors import require
from sbias.models import vit_layers as layers
from sbias.models.vit_layers import Weights


class ViT(nn.Module):
    """Maps images (B, height, width, channels) to (B, outputs)."""

    outputs: int = 2
    depth: int = 2
    width: int = 32
    heads: int = 4
    head_dim: int | None = None  # width / heads unless given
    patch: int | tuple[int, int] = 8  # a side, or (height, width)
    mlp_width: int | None = None  # 2 × width unless given
    # Without this residual, all that the outputs know has passed through the last block's heads.
    last_residual: bool = False
    # PyTorch's default is exact; stored models have the tanh approximation.
    exact_gelu: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("outputs", "depth", "width", "heads", "head_dim", "mlp_width"):
            size = getattr(self, name)
            require(size is None or size >= 1, f"The ViT's {name} is {size}. Set it to 1 or more.")
        require(
            self.head_dim is not None or self.width % self.heads == 0,
            f"The ViT's {self.heads} heads do not divide its width of {self.width}. "
            f"Choose a width that is a multiple of {self.heads}, or set head_dim.",
        )
        super().__post_init__()

    @nn.nowrap
    def grid(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of patches in an image of this size."""
        tall, wide = (self.patch, self.patch) if isinstance(self.patch, int) else self.patch
        require(
            min(tall, wide) >= 1 and height % tall == 0 and width % wide == 0,
            f"A patch of {tall}×{wide} does not divide an image of {height}×{width}. "
            "Choose a patch whose sides divide the image's.",
        )
        return height // tall, width // wide

    @nn.nowrap
    def layer_index(self, layer: int) -> int:
        """A layer counted from 0, given one that may count back from the end."""
        require(
            -self.depth <= layer < self.depth,
            f"A ViT of depth {self.depth} has no layer {layer}. "
            f"Choose 0 to {self.depth - 1}, or -1 for the last.",
        )
        return layer % self.depth

    def __call__(self, images: jax.Array, head_mask: Any = None, train: bool = False) -> jax.Array:
        """`head_mask` (depth, heads) is 1 for heads to keep, which are scaled by heads / kept.

        `train` changes nothing; `Classifier` passes it to every model.
        """
        weights, tokens = self._embed(images)
        scales = None if head_mask is None else self._head_scales(head_mask)
        return _read_out(weights, self._blocks(weights, tokens, range(self.depth), scales))

    @nn.nowrap
    def with_mask(self, params: Weights, head_mask: Any) -> Weights:
        """Parameters that need no mask: a head's output is linear in its value kernel."""
        blocks = {}
        for layer, scale in enumerate(self._head_scales(head_mask)):
            block = params[f"block_{layer}"]
            blocks[f"block_{layer}"] = block | {"value": block["value"] * scale[:, None, None]}
        return params | blocks

    def head_gradients(
        self, images: jax.Array, layer: int, read: Callable[[jax.Array], jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        """The outputs, and the gradient (B, H, N, D) of `read(outputs)` through each head.

        `read` gives one number per example. The gradient is taken with respect to the normalised
        tokens that enter the attention of `layer`.
        """
        layer = self.layer_index(layer)
        weights, tokens = self._embed(images)
        tokens = self._blocks(weights, tokens, range(layer))
        heads, pull_back = self._attend(weights, tokens, layer)

        def rest(heads: jax.Array) -> tuple[jax.Array, jax.Array]:
            merged = self._merge(weights, tokens, heads, layer)
            outputs = _read_out(
                weights, self._blocks(weights, merged, range(layer + 1, self.depth))
            )
            return read(outputs).sum(), outputs

        # Heads share nothing between their input and their outputs, so one backward pass serves
        # them all: `pull_back` only leaves out the final sum over heads.
        by_heads, outputs = jax.grad(rest, has_aux=True)(heads)
        return outputs, pull_back(by_heads).transpose(3, 0, 2, 1)

    def attention(self, images: jax.Array, layer: int = -1) -> jax.Array:
        """The class token's attention (B, H, N) in `layer`."""
        layer = self.layer_index(layer)
        weights, tokens = self._embed(images)
        block = weights[f"block_{layer}"]
        x = layers.norm(block["attention_norm"], self._blocks(weights, tokens, range(layer)))
        return layers.class_attention(block, x)[1].transpose(2, 0, 1)

    @nn.compact
    def _embed(self, images: jax.Array) -> tuple[Weights, jax.Array]:
        require(images.ndim == 4, f"The ViT takes a batch (B, H, W, C), not shape {images.shape}.")
        patches = layers.patches(images, *self.grid(*images.shape[1:3]))
        width, heads = self.width, self.heads
        sizes = (width, heads, self.head_dim or width // heads, self.mlp_width or 2 * width)
        weights: Weights = {
            "embedding": self.param("embedding", layers.new_dense, patches.shape[-1], width),
            # The first position is the class token itself.
            "positions": self.param(
                "positions", nn.initializers.normal(0.2), (width, len(patches) + 1, 1)
            ),
            "final_norm": self.param("final_norm", lambda _: layers.new_norm(width)),
            "readout": self.param("readout", layers.new_dense, width, self.outputs),
        }
        for layer in range(self.depth):
            weights[f"block_{layer}"] = self.param(f"block_{layer}", layers.new_block, *sizes)
        tokens = jnp.pad(layers.embed(weights["embedding"], patches), ((0, 0), (1, 0), (0, 0)))
        return weights, tokens + weights["positions"]

    @nn.nowrap
    def _head_scales(self, mask: Any) -> list[jax.Array]:
        require(
            np.iterable(mask) and [np.shape(row) for row in mask] == [(self.heads,)] * self.depth,
            f"The head mask must have {self.depth} rows of {self.heads} entries: "
            "a row for each layer, and an entry for each head.",
        )
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(mask)):
            empty = np.flatnonzero(~np.asarray(mask, bool).any(-1)).tolist()
            require(not empty, f"The head mask is empty in layers {empty}. Keep a head in each.")
        rows = [jnp.asarray(row, jnp.float32) for row in mask]
        return [row * self.heads / row.sum() for row in rows]

    @nn.nowrap
    def _blocks(
        self, weights: Weights, tokens: jax.Array, which: range, scales: Any = None
    ) -> jax.Array:
        for layer in which:
            heads, _ = self._attend(weights, tokens, layer)
            if scales is not None:
                heads *= scales[layer][:, None, None, None]
            tokens = self._merge(weights, tokens, heads, layer)
        return tokens

    @nn.nowrap
    def _attend(
        self, weights: Weights, tokens: jax.Array, layer: int
    ) -> tuple[jax.Array, layers.PullBack]:
        block = weights[f"block_{layer}"]
        attend = layers.attend_from_class if layer == self.depth - 1 else layers.attend
        return attend(block, layers.norm(block["attention_norm"], tokens))

    @nn.nowrap
    def _merge(
        self, weights: Weights, tokens: jax.Array, heads: jax.Array, layer: int
    ) -> jax.Array:
        """The rest of a block, from the outputs of its heads."""
        block = weights[f"block_{layer}"]
        mixed = layers.dense(block["output"], heads.reshape(-1, *heads.shape[2:]))
        if layer < self.depth - 1 or self.last_residual:
            mixed += tokens[:, : mixed.shape[1]]
        return mixed + layers.mlp(block, mixed, self.exact_gelu)


def _read_out(weights: Weights, tokens: jax.Array) -> jax.Array:
    return layers.dense(weights["readout"], layers.norm(weights["final_norm"], tokens[:, 0])).T
