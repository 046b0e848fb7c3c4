"""The vision transformer of published checkpoints.

One network covers ViT (Dosovitskiy et al. 2021), DINOv2 (Oquab et al. 2024) and SigLIP's image
tower (Zhai et al. 2023). The small one that the studies train from scratch is in vit.py.
"""

import dataclasses
import functools
from typing import Any, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from sbias.errors import require

Array = TypeVar("Array", jax.Array, np.ndarray)
_CUBIC = -0.75  # PyTorch's bicubic kernel; `jax.image.resize` has -0.5


@dataclasses.dataclass(frozen=True)
class TransformerDesign:
    width: int
    depth: int
    heads: int
    hidden: int  # units of each MLP
    patch: int  # pixels along a patch's side
    grid: int  # patches along the side of the stored position embeddings
    epsilon: float
    pooling: str  # "class" or "class_and_mean"; without a class token, "probe" or "mean"
    layer_scale: bool = False
    tanh_gelu: bool = False

    name = "vit"

    @property
    def has_class_token(self) -> bool:
        return self.pooling in ("class", "class_and_mean")

    @property
    def features(self) -> int:
        return 2 * self.width if self.pooling == "class_and_mean" else self.width

    @property
    def head_columns(self) -> int:
        return 2 * self.width if self.has_class_token else 0

    @property
    def smallest_image(self) -> int:
        return self.patch

    def module(self, convolution: str, **place: Any) -> nn.Module:
        return Transformer(self, **place)


def cut_patches(images: Array, patch: int) -> Array:
    """(n, H, W, C) -> (n, rows, columns, patch * patch * C). Pixels left over are dropped."""
    count, height, width, _ = images.shape
    rows, columns = height // patch, width // patch
    require(
        rows and columns,
        f"This transformer needs images of at least {patch}×{patch} pixels; got {height}×{width}.",
    )
    whole = images[:, : rows * patch, : columns * patch]
    patches = whole.reshape(count, rows, patch, columns, -1).transpose(0, 1, 3, 2, 4)
    return patches.reshape(count, rows, columns, -1)


def resize_positions(positions: Array, rows: int, columns: int) -> Array:
    """(grid, grid, width) -> (rows * columns, width), bicubic and without antialiasing."""
    grid, _, width = positions.shape
    shorter = (_bicubic(rows, grid) @ positions.reshape(grid, -1)).reshape(rows, grid, width)
    return (_bicubic(columns, grid) @ shorter).reshape(-1, width)


def _bicubic(new: int, old: int) -> np.ndarray:
    """The (new, old) matrix of Keys's cubic interpolation, with the edges repeated."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    near = ((_CUBIC + 2) * d - (_CUBIC + 3)) * d**2 + 1
    far = _CUBIC * (d - 1) * (d - 2) ** 2
    picked = np.eye(old)[taps.clip(0, old - 1)]
    return np.einsum("nt,nto->no", np.where(d <= 1, near, far), picked).astype(np.float32)


def layer_norm(design: TransformerDesign, name: str | None = None) -> nn.LayerNorm:
    # A few tokens of trained ViTs are huge, and E[x²] − E[x]² would lose their precision.
    return nn.LayerNorm(design.epsilon, use_fast_variance=False, name=name)


class Block(nn.Module):
    """Attention, then an MLP. The halves are apart, so that heads can be masked between them."""

    design: TransformerDesign

    def setup(self) -> None:
        design = self.design
        dense = functools.partial(nn.Dense, design.width)
        self.query, self.key, self.value, self.merge = dense(), dense(), dense(), dense()
        self.expand, self.contract = nn.Dense(design.hidden), dense()
        self.attention_norm, self.mlp_norm = layer_norm(design), layer_norm(design)
        self.attention_scale, self.mlp_scale = (
            self.param(name, nn.initializers.ones, design.width) if design.layer_scale else 1.0
            for name in ("attention_scale", "mlp_scale")
        )

    def attend(self, queries: jax.Array, tokens: jax.Array) -> jax.Array:
        """Each head's output for each query, side by side: (n, queries, width)."""
        # Heads first. With them between examples and tokens, XLA cannot tile `merge` for an H100.
        query, key, value = (
            x.reshape(*x.shape[:2], self.design.heads, -1).transpose(2, 0, 1, 3)
            for x in (self.query(queries), self.key(tokens), self.value(tokens))
        )
        weights = nn.softmax(query / query.shape[-1] ** 0.5 @ key.swapaxes(2, 3))
        return (weights @ value).transpose(1, 2, 0, 3).reshape(queries.shape)

    def finish(self, x: jax.Array, heads: jax.Array) -> jax.Array:
        x += self.attention_scale * self.merge(heads)
        hidden = nn.gelu(self.expand(self.mlp_norm(x)), approximate=self.design.tanh_gelu)
        return x + self.mlp_scale * self.contract(hidden)


class Transformer(nn.Module):
    """Normalised images -> (batch, features), and with `heads` the columns of `last_heads`.

    With `patches`, it gives (batch, rows, width): the features, then the last token of each patch.
    """

    design: TransformerDesign

    @nn.compact
    def __call__(
        self, images: jax.Array, train: bool = False, heads: bool = False, patches: bool = False
    ) -> jax.Array:
        design, x = self.design, self._embed(images)
        for number in range(design.depth):
            block = Block(design, name=f"block{number}")
            normed = block.attention_norm(x)
            attended = block.attend(normed, normed)
            inner = [x[:, 0], attended[:, 0]]
            x = block.finish(x, attended)
        x = layer_norm(design, "norm")(x)
        features = self._pooled(x)
        if patches:
            leading = features.reshape(len(x), -1, design.width)
            return jnp.concatenate([leading, x[:, design.has_class_token :]], 1)
        return jnp.concatenate([features, *inner], 1) if heads and design.head_columns else features

    def _pooled(self, x: jax.Array) -> jax.Array:
        design = self.design
        if design.pooling == "mean":
            return x.mean(1)
        if design.pooling == "probe":
            pool, probe = Block(design, name="pool"), self._token("probe", len(x))
            return pool.finish(jnp.zeros_like(probe), pool.attend(probe, x))[:, 0]
        parts = [x[:, 0], x[:, 1:].mean(1)] if design.pooling == "class_and_mean" else [x[:, 0]]
        return jnp.concatenate(parts, 1)

    def _embed(self, images: jax.Array) -> jax.Array:
        design = self.design
        x = nn.Dense(design.width, name="patches")(cut_patches(images, design.patch))
        count, rows, columns, width = x.shape
        positions = self.param("positions", nn.initializers.zeros, (design.grid,) * 2 + (width,))
        x = x.reshape(count, -1, width) + resize_positions(positions, rows, columns)
        if design.has_class_token:
            return jnp.concatenate([self._token("class_token", count), x], 1)
        return x

    def _token(self, name: str, count: int) -> jax.Array:
        token = self.param(name, nn.initializers.zeros, (self.design.width,))
        return jnp.broadcast_to(token, (count, 1, len(token)))
