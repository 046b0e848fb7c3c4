"""A branch that stays a branch when runs train under one `vmap`."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")
TOGETHER = "together"  # the name of the `vmap` axis


def either(condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    """`lax.cond`, for a condition that may differ between runs.

    Under `vmap`, that would always compute both branches, and give each run its own copy of all
    that they read, the image array included. Here a branch is computed if any run takes it.
    """
    try:
        jax.lax.axis_size(TOGETHER)
    except NameError:  # a run on its own
        return jax.lax.cond(condition, if_true, if_false)
    return jax.tree.map(
        lambda true, false: jnp.where(condition, true, false),
        _if_any(condition, if_true),
        _if_any(jnp.logical_not(condition), if_false),
    )


def _if_any(condition: Any, branch: Callable[[], T]) -> T:
    traced_once = jax.jit(branch)
    shapes = traced_once.eval_shape()
    return jax.lax.cond(
        jax.lax.psum(jnp.int32(condition), TOGETHER) > 0,
        traced_once,
        lambda: jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), shapes),
    )
