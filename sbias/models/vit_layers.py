"""The parts of the ViT, as pure functions of their weights.

Activations are (features, tokens, batch): with the batch last, everything but the dense layers is
arithmetic on whole vectors. In shapes and indices, b is the batch, n and m are tokens (the class
token first), d is the width, h a head and e a feature of a head.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from sbias.models.kernels.small_products import contract

Weights = dict[str, Any]
# From a cotangent of the heads' outputs (h, e, n, b) to one of the input per head (h, d, n, b).
PullBack = Callable[[jax.Array], jax.Array]


def new_dense(key: jax.Array, inputs: int, outputs: int) -> Weights:
    kernel = jax.random.normal(key, (outputs, inputs)) * inputs**-0.5
    return {"kernel": kernel, "bias": jnp.zeros(outputs)}


def new_norm(width: int) -> Weights:
    return {"scale": jnp.ones(width), "bias": jnp.zeros(width)}


def new_block(key: jax.Array, width: int, heads: int, head_dim: int, mlp_width: int) -> Weights:
    keys = jax.random.split(key, 4)
    qkv = jax.random.normal(keys[0], (3, heads, head_dim, width)) * width**-0.5
    return {
        "attention_norm": new_norm(width),
        "query": qkv[0],
        "key": qkv[1],
        "value": qkv[2],
        "output": new_dense(keys[1], heads * head_dim, width),
        "mlp_norm": new_norm(width),
        "mlp_in": new_dense(keys[2], width, mlp_width),
        "mlp_out": new_dense(keys[3], mlp_width, width),
    }


def patches(images: jax.Array, rows: int, columns: int) -> jax.Array:
    """Images (b, height, width, channels) as (n, b, pixels), row by row."""
    batch, height = images.shape[:2]
    grid = images.reshape(batch, rows, height // rows, columns, -1)
    return grid.transpose(1, 3, 0, 2, 4).reshape(rows * columns, batch, -1)


def embed(weights: Weights, patches: jax.Array) -> jax.Array:
    flat = _times_transposed(weights["kernel"], patches.reshape(-1, patches.shape[-1]))
    return (flat + weights["bias"][:, None]).reshape(-1, *patches.shape[:2])


def dense(weights: Weights, x: jax.Array) -> jax.Array:
    flat = weights["kernel"] @ x.reshape(len(x), -1) + weights["bias"][:, None]
    return flat.reshape(-1, *x.shape[1:])


def norm(weights: Weights, x: jax.Array) -> jax.Array:
    flat = x.reshape(len(x), -1)
    flat -= flat.mean(0)
    flat *= jax.lax.rsqrt((flat * flat).mean(0) + 1e-5)
    return (flat * weights["scale"][:, None] + weights["bias"][:, None]).reshape(x.shape)


def mlp(block: Weights, x: jax.Array, exact_gelu: bool) -> jax.Array:
    hidden = dense(block["mlp_in"], norm(block["mlp_norm"], x))
    return dense(block["mlp_out"], jax.nn.gelu(hidden, approximate=not exact_gelu))


def attend(block: Weights, x: jax.Array) -> tuple[jax.Array, PullBack]:
    """Every token's heads (h, e, n, b), and the way back through each head."""
    kernels = (_scaled_query(block), block["key"], block["value"])
    query, key, value = (_project(kernel, x) for kernel in kernels)
    attention = _softmax(contract("henb,hemb->hnmb", query, key))

    def pull_back(by_heads: jax.Array) -> jax.Array:
        by_scores = _through_softmax(attention, contract("henb,hemb->hnmb", by_heads, value))
        parts = (
            contract("hnmb,hemb->henb", by_scores, key),
            contract("hnmb,henb->hemb", by_scores, query),
            contract("hnmb,henb->hemb", attention, by_heads),
        )
        return jnp.einsum("hed,henb->hdnb", jnp.concatenate(kernels, 1), jnp.concatenate(parts, 1))

    return contract("hnmb,hemb->henb", attention, value), pull_back


def attend_from_class(block: Weights, x: jax.Array) -> tuple[jax.Array, PullBack]:
    """`attend` for the class token alone, (h, e, 1, b).

    With one query no token needs a key or a value: the key kernel moves onto the query, and the
    value kernel applies after the tokens are averaged.
    """
    direction, attention = class_attention(block, x)

    def pull_back(by_heads: jax.Array) -> jax.Array:
        by_average = jnp.einsum("hed,heb->hdb", block["value"], by_heads[:, :, 0])
        by_scores = _through_softmax(attention, contract("hdb,dnb->hnb", by_average, x))
        by_query = jnp.einsum("hed,hdb->heb", block["key"], contract("hnb,dnb->hdb", by_scores, x))
        by_class = jnp.einsum("hed,heb->hdb", _scaled_query(block), by_query)
        is_class = jnp.zeros_like(attention).at[:, 0].set(1)
        return contract(
            "khnb,khdb->hdnb",
            jnp.stack([by_scores, attention, is_class]),
            jnp.stack([direction, by_average, by_class]),
        )

    average = contract("hnb,dnb->hdb", attention, x)
    return jnp.einsum("hed,hdb->heb", block["value"], average)[:, :, None], pull_back


def class_attention(block: Weights, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The direction (h, d, b) that each head scores tokens along, and its attention (h, n, b)."""
    direction = jnp.einsum("hed,heb->hdb", block["key"], _project(_scaled_query(block), x[:, 0]))
    return direction, _softmax(contract("hdb,dnb->hnb", direction, x))


def _scaled_query(block: Weights) -> jax.Array:
    return block["query"] * block["query"].shape[1] ** -0.5


def _project(kernel: jax.Array, x: jax.Array) -> jax.Array:
    flat = kernel.reshape(-1, len(x)) @ x.reshape(len(x), -1)
    return flat.reshape(*kernel.shape[:2], *x.shape[1:])


@jax.custom_jvp
def _softmax(scores: jax.Array) -> jax.Array:
    weights = jnp.exp(scores - scores.max(-2, keepdims=True))
    return weights * (1 / weights.sum(-2, keepdims=True))


@_softmax.defjvp
def _softmax_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    attention = _softmax(*primals)
    return attention, _through_softmax(attention, *tangents)


def _through_softmax(attention: jax.Array, change: jax.Array) -> jax.Array:
    return attention * (change - (attention * change).sum(-2, keepdims=True))


@jax.custom_jvp
def _times_transposed(small: jax.Array, large: jax.Array) -> jax.Array:
    """small @ large.T, in the order that spares the CPU kernel a transpose of `large`."""
    return jax.lax.optimization_barrier(jnp.inner(large, small)).T


@_times_transposed.defjvp
def _times_transposed_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    # For the gradient, the plain order is the fast one.
    change = jnp.inner(tangents[0], primals[1]) + jnp.inner(primals[0], tangents[1])
    return _times_transposed(*primals), change
