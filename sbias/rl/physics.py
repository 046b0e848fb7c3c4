"""The dynamics of Gymnasium's CartPole-v1.

A state is `(x, ẋ, θ, θ̇)` along the last axis. Action 0 pushes left and 1 pushes right.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

TRACK_LIMIT = 2.4
ANGLE_LIMIT = math.radians(12)

_GRAVITY = 9.8
_POLE_MASS = 0.1
_TOTAL_MASS = 1.1
_HALF_POLE = 0.5
_FORCE = 10.0
_SECONDS_PER_STEP = 0.02


def starts(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return jax.random.uniform(key, (*shape, 4), minval=-0.05, maxval=0.05)


def advance(state: jax.Array, action: jax.Array | int) -> jax.Array:
    """One explicit Euler step: a push changes velocities now, and positions a step later."""
    _, speed, angle, spin = jnp.unstack(state, axis=-1)
    sin, cos = jnp.sin(angle), jnp.cos(angle)
    push = (_FORCE * (2 * action - 1) + _POLE_MASS * _HALF_POLE * spin**2 * sin) / _TOTAL_MASS
    inertia = _HALF_POLE * (4 / 3 - _POLE_MASS * cos**2 / _TOTAL_MASS)
    angular = (_GRAVITY * sin - cos * push) / inertia
    linear = push - _POLE_MASS * _HALF_POLE * angular * cos / _TOTAL_MASS
    return state + _SECONDS_PER_STEP * jnp.stack([speed, linear, spin, angular], axis=-1)


def has_failed(state: jax.Array | np.ndarray) -> jax.Array:
    return (jnp.abs(state[..., 0]) > TRACK_LIMIT) | (jnp.abs(state[..., 2]) > ANGLE_LIMIT)


def pose(state: jax.Array) -> jax.Array:
    """`(x, θ)`: all that one picture can show."""
    return state[..., ::2]
