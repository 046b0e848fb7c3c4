"""Max-pooling at stride 2 of (channels, height, width, batch) maps.

The maximum of shifted slices, with a gradient that is one pass over the map, is several times
faster on a CPU than `reduce_window`. As in PyTorch, the first of equal values gets the gradient.
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from sbias.host import compute
from sbias.host.fusion import apart


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def max_pool(x: jax.Array, window: int) -> jax.Array:
    """`window` is 2 (unpadded: an odd last row or column is dropped) or 3 (padded by one)."""
    if compute.for_cpu():
        return apart(lambda x: _maxima(x, window)[0], x)
    # One operation, which an exported file keeps as a MaxPool.
    margin = (window - 2,) * 2
    padding = (0, 0), margin, margin, (0, 0)
    return lax.reduce_window(x, -np.inf, lax.max, (1, window, window, 1), (1, 2, 2, 1), padding)


def _maxima(x: jax.Array, window: int) -> tuple[jax.Array, jax.Array]:
    """Each window's maximum, and its place in the window, counted row by row."""
    margin = (window - 2,) * 2
    x = jnp.pad(x, ((0, 0), margin, margin, (0, 0)), constant_values=-jnp.inf)
    rows, columns = (size - window + 1 for size in x.shape[1:3])
    best, *others = (
        lax.slice_in_dim(lax.slice_in_dim(x, i, i + rows, 2, 1), j, j + columns, 2, 2)
        for i, j in itertools.product(range(window), repeat=2)
    )
    winner = jnp.zeros_like(best)
    for place, other in enumerate(others, 1):
        best, winner = jnp.maximum(best, other), jnp.where(other > best, place, winner)
    return best, winner


def _shift(x: jax.Array, down: int, right: int) -> jax.Array:
    return lax.pad(x, x.dtype.type(0), ((0, 0, 0), (down, -down, 0), (right, -right, 0), (0, 0, 0)))


@max_pool.defjvp
def _max_pool_jvp(window: int, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    best, winner = apart(lambda x: _maxima(x, window), *primals)
    channels, height, width, batch = best.shape
    (tangent,) = tangents
    fit = [(0, 2 * size - tangent.shape[axis], 0) for axis, size in ((1, height), (2, width))]
    blocks = lax.pad(tangent, tangent.dtype.type(0), ((0, 0, 0), *fit, (0, 0, 0)))
    blocks = blocks.reshape(channels, height, 2, width, 2, batch)
    return best, apart(functools.partial(_winners_of, window), winner, blocks)


def _winners_of(window: int, winner: jax.Array, blocks: jax.Array) -> jax.Array:
    # A 2×2 block lies in its own window, and its far edges also in the next 3×3 windows.
    total = jnp.zeros_like(winner)
    for down, right in itertools.product(range(window - 1), repeat=2):
        row, column = np.ix_(*(np.arange(2) + window - 2 - 2 * step for step in (down, right)))
        place = np.where((row >= 0) & (column >= 0), row * window + column, -1)
        wins = _shift(winner, -down, -right)[:, :, None, :, None] == place[:, None, :, None]
        total += _shift(jnp.where(wins, blocks, 0).sum((2, 4)), down, right)
    return total
