"""A vision transformer whose attention heads can be masked and differentiated one by one.

Blocks normalise first. Only the class token is read at the end, so the last block computes that
token alone. In shapes, B is the batch, N the tokens (class token first), D the width, H the heads
and E the size of a head.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from sbias.errors import require

_Weights = dict[str, Any]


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

    def __call__(self, images: jax.Array, head_mask: Any = None) -> jax.Array:
        """`head_mask` (depth, heads) is 1 for heads to keep, which are scaled by heads / kept."""
        weights, tokens = self._embed(images)
        scales = None if head_mask is None else self._head_scales(head_mask)
        return self._finish(weights, tokens, 0, scales)

    def head_gradients(
        self, images: jax.Array, layer: int, read: Callable[[jax.Array], jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        """The outputs, and the gradient (B, H, N, D) of `read(outputs)` through each head.

        `read` gives one number per example. The gradient is taken with respect to the normalised
        tokens that enter the attention of `layer`.
        """
        layer = self.layer_index(layer)
        weights, tokens = self._embed(images)
        for earlier in range(layer):
            tokens = self._block(weights, tokens, earlier)
        block = weights[f"block_{layer}"]

        def rest(heads: jax.Array) -> tuple[jax.Array, jax.Array]:
            outputs = self._finish(weights, self._merge(block, tokens, heads, layer), layer + 1)
            return read(outputs).sum(), outputs

        x = _norm(block["attention_norm"], tokens)
        heads, pull_back = jax.vjp(_attend, *_project(block, x, layer == self.depth - 1))
        by_head, outputs = jax.grad(rest, has_aux=True)(heads)
        # Heads share nothing between their projections and their outputs, so one backward pass
        # serves them all: only the final sum over heads is left out.
        query, key, value = (
            jnp.einsum("bnhe,dhe->bhnd", part, block[name])
            for name, part in zip(("query", "key", "value"), pull_back(by_head), strict=True)
        )
        return outputs, (key + value).at[:, :, : query.shape[2]].add(query)

    def attention(self, images: jax.Array, layer: int = -1) -> jax.Array:
        """The class token's attention (B, H, N) in `layer`."""
        layer = self.layer_index(layer)
        weights, tokens = self._embed(images)
        for earlier in range(layer):
            tokens = self._block(weights, tokens, earlier)
        block = weights[f"block_{layer}"]
        query, key, _ = _project(block, _norm(block["attention_norm"], tokens), True)
        return _attention(query, key)[:, :, 0]

    @nn.compact
    def _embed(self, images: jax.Array) -> tuple[_Weights, jax.Array]:
        require(images.ndim == 4, f"The ViT takes a batch (B, H, W, C), not shape {images.shape}.")
        batch, height, width, _ = images.shape
        rows, columns = self.grid(height, width)
        patches = images.reshape(batch, rows, height // rows, columns, -1).swapaxes(2, 3)
        patches = patches.reshape(batch, rows * columns, -1)
        weights = {
            "embedding": self.param("embedding", _new_dense, patches.shape[-1], self.width),
            # Row 0 is the class token.
            "positions": self.param(
                "positions", nn.initializers.normal(0.2), (rows * columns + 1, self.width)
            ),
            "final_norm": self.param("final_norm", lambda _: _new_norm(self.width)),
            "readout": self.param("readout", _new_dense, self.width, self.outputs),
        }
        for layer in range(self.depth):
            weights[f"block_{layer}"] = self.param(f"block_{layer}", self._new_block)
        tokens = jnp.pad(_dense(weights["embedding"], patches), ((0, 0), (1, 0), (0, 0)))
        return weights, tokens + weights["positions"]

    @nn.nowrap
    def _new_block(self, key: jax.Array) -> _Weights:
        size, hidden = self.head_dim or self.width // self.heads, self.mlp_width or 2 * self.width
        keys = jax.random.split(key, 4)
        qkv = jax.random.normal(keys[0], (3, self.width, self.heads, size)) * self.width**-0.5
        return {
            "attention_norm": _new_norm(self.width),
            "query": qkv[0],
            "key": qkv[1],
            "value": qkv[2],
            "output": _new_dense(keys[1], self.heads * size, self.width),
            "mlp_norm": _new_norm(self.width),
            "mlp_in": _new_dense(keys[2], self.width, hidden),
            "mlp_out": _new_dense(keys[3], hidden, self.width),
        }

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
    def _block(
        self, weights: _Weights, tokens: jax.Array, layer: int, scales: Any = None
    ) -> jax.Array:
        block = weights[f"block_{layer}"]
        x = _norm(block["attention_norm"], tokens)
        heads = _attend(*_project(block, x, layer == self.depth - 1))
        if scales is not None:
            heads = heads * scales[layer][:, None]
        return self._merge(block, tokens, heads, layer)

    @nn.nowrap
    def _merge(self, block: _Weights, tokens: jax.Array, heads: jax.Array, layer: int) -> jax.Array:
        """The rest of a block, from the outputs of its heads."""
        mixed = _dense(block["output"], heads.reshape(*heads.shape[:2], -1))
        if layer < self.depth - 1 or self.last_residual:
            mixed += tokens[:, : mixed.shape[1]]
        hidden = nn.gelu(_dense(block["mlp_in"], _norm(block["mlp_norm"], mixed)))
        return mixed + _dense(block["mlp_out"], hidden)

    @nn.nowrap
    def _finish(
        self, weights: _Weights, tokens: jax.Array, first: int, scales: Any = None
    ) -> jax.Array:
        for layer in range(first, self.depth):
            tokens = self._block(weights, tokens, layer, scales)
        return _dense(weights["readout"], _norm(weights["final_norm"], tokens[:, 0]))


def _new_dense(key: jax.Array, inputs: int, outputs: int) -> _Weights:
    kernel = jax.random.normal(key, (inputs, outputs)) * inputs**-0.5
    return {"kernel": kernel, "bias": jnp.zeros(outputs)}


def _new_norm(width: int) -> _Weights:
    return {"scale": jnp.ones(width), "bias": jnp.zeros(width)}


def _dense(weights: _Weights, x: jax.Array) -> jax.Array:
    flat = x.reshape(-1, x.shape[-1]) @ weights["kernel"] + weights["bias"]
    return flat.reshape(*x.shape[:-1], -1)


def _norm(weights: _Weights, x: jax.Array) -> jax.Array:
    x = x - x.mean(-1, keepdims=True)
    return (
        x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights["scale"]
        + weights["bias"]
    )


def _project(block: _Weights, x: jax.Array, class_only: bool) -> tuple[jax.Array, ...]:
    sources = {"query": x[:, :1] if class_only else x, "key": x, "value": x}
    return tuple(jnp.einsum("bnd,dhe->bnhe", x, block[name]) for name, x in sources.items())


def _attention(query: jax.Array, key: jax.Array) -> jax.Array:
    return jax.nn.softmax(jnp.einsum("bnhe,bmhe->bhnm", query * query.shape[-1] ** -0.5, key))


def _attend(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    return jnp.einsum("bhnm,bmhe->bnhe", _attention(query, key), value)
