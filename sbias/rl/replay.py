"""A ring of transitions, [slots, environments]. It stores scenes, which are drawn on demand."""

import jax
import jax.numpy as jnp

from sbias.rl.environment import Transition


def empty(example: Transition, slots: int) -> Transition:
    """A ring for one step of all environments per slot, shaped like `example`."""
    return jax.tree.map(lambda x: jnp.zeros((slots, *x.shape), x.dtype), example)


def add(ring: Transition, written: jax.Array, transitions: Transition) -> Transition:
    """Store the step that follows `written` earlier ones, over the oldest."""
    slot = written % len(ring.action)
    return jax.tree.map(lambda old, new: old.at[slot].set(new), ring, transitions)


def sample(
    ring: Transition, written: jax.Array, draw: jax.Array, horizon: int
) -> tuple[Transition, jax.Array]:
    """One transition over `horizon` steps, or fewer if its episode ends, and its length.

    `draw` is a large random whole number.
    """
    slots, environments = ring.action.shape
    oldest = jnp.maximum(written - slots, 0)
    windows = jnp.maximum(written - oldest - horizon + 1, 1)
    age, column = jnp.divmod(draw % (windows * environments), environments)
    window = (oldest + age + jnp.arange(horizon)) % slots
    extra_steps = jnp.argmax(ring.ended[window, column].at[-1].set(True))
    first = jax.tree.map(lambda x: x[window[0], column], ring)
    last = jax.tree.map(lambda x: x[window[extra_steps], column], ring)
    return last._replace(scene=first.scene, action=first.action), extra_steps + 1
