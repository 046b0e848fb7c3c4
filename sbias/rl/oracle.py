"""The optimal action, from value iteration on a grid of states.

In the noiseless game nearly every state can be saved after either push, so both are optimal and
a greedy action would be rounding noise. The oracle therefore solves the game that an exploring
agent plays, in which some actions are replaced by random ones: there the safer push is better.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from scipy import sparse

from sbias.rl import physics

_SHAPE = (9, 9, 21, 21)
_LIMITS = np.array([physics.TRACK_LIMIT, 3.0, physics.ANGLE_LIMIT, 3.0], np.float32)
_RANDOM_SHARE = 0.3
_DISCOUNT = 0.98
_SWEEPS = 300  # leaves an error of at most 0.98³⁰⁰ = 0.2% of the largest value


@functools.cache
def solve() -> np.ndarray:
    """Q(right) − Q(left) at every grid point, where a failure costs 1 and all else is free."""
    axes = [np.linspace(-limit, limit, n) for limit, n in zip(_LIMITS, _SHAPE, strict=True)]
    states = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 4)
    following = np.concatenate([jax.jit(physics.advance)(states, action) for action in (0, 1)])
    failed = np.asarray(physics.has_failed(following))
    transitions = _interpolation_matrix(following)
    value = np.zeros(len(states))
    for _ in range(_SWEEPS):
        q = np.where(failed, -1.0, _DISCOUNT * (transitions @ value)).reshape(2, -1)
        value = (1 - _RANDOM_SHARE) * q.max(axis=0) + _RANDOM_SHARE * q.mean(axis=0)
    return (q[1] - q[0]).reshape(_SHAPE).astype(np.float32)


def best_action(table: jax.Array, state: jax.Array) -> jax.Array:
    """The greedy action in one state, given the table from `solve`."""
    gap = map_coordinates(table, list(_grid_position(state)), order=1, mode="nearest")
    # Once the fall is certain both pushes tie, and the one towards the lean is taken.
    return (gap + 1e-5 * state[2] > 0).astype(jnp.int32)


def _grid_position(state: jax.Array | np.ndarray) -> jax.Array | np.ndarray:
    return (state / _LIMITS + 1) / 2 * (np.array(_SHAPE, np.float32) - 1)


def _interpolation_matrix(states: np.ndarray) -> sparse.csr_array:
    """Row i holds the multilinear weights of the 16 grid points around state i."""
    last = np.array(_SHAPE) - 1
    position = np.clip(_grid_position(states), 0, last)
    low = np.minimum(position.astype(int), last - 1)
    above = position - low
    corners = np.array(list(itertools.product((0, 1), repeat=4)))
    weights = np.stack([np.where(c, above, 1 - above).prod(axis=1) for c in corners], axis=1)
    columns = np.stack([np.ravel_multi_index((low + c).T, _SHAPE) for c in corners], axis=1)
    row_starts = np.arange(0, weights.size + 1, len(corners))
    shape = (len(states), np.prod(_SHAPE))
    return sparse.csr_array((weights.ravel(), columns.ravel(), row_starts), shape=shape)
