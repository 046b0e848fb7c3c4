"""A 3×3 convolution at stride 1 on a 2×2 map, in 9 matrix products where 16 pixel pairs meet.

Along one axis, y = A((G w) ⊙ (B x)) takes three multiplications in place of four (Winograd 1980).
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_G, _B, _A = (
    np.kron(matrix, matrix).astype(np.float32)  # over both axes
    for matrix in (
        [[1, -1, 0], [0, 1, 0], [0, -1, 1]],
        [[1, 0], [1, 1], [0, 1]],
        [[0, 1, 1], [1, 1, 0]],
    )
)


def two_by_two(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(C, 2, 2, B) with (3, 3, C, O)."""
    channels, batch = len(x), x.shape[-1]
    # Without the barriers XLA folds the transposes into the products, and picks slower kernels.
    pixels = lax.optimization_barrier(x.transpose(1, 2, 0, 3)).reshape(4, -1)
    weights = (_G @ kernel.reshape(9, -1)).reshape(9, channels, -1)
    products = _products(weights, (_B @ pixels).reshape(9, channels, batch))
    outputs = lax.optimization_barrier(_A @ products.reshape(9, -1))
    return outputs.reshape(2, 2, -1, batch).transpose(2, 0, 1, 3)


@jax.custom_jvp
def _products(weights: jax.Array, inputs: jax.Array) -> jax.Array:
    """(9, C, O) and (9, C, B) -> (9, O, B), by transposing the smaller array."""
    rows = lax.optimization_barrier(inputs.swapaxes(1, 2))
    return lax.optimization_barrier(rows @ weights).swapaxes(1, 2)


@_products.defjvp
def _products_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    # The plain product is the one whose transposes, the two gradients, are fast.
    plain = functools.partial(jnp.einsum, "rco,rcb->rob")
    return _products(*primals), plain(tangents[0], primals[1]) + plain(primals[0], tangents[1])
