"""Which examples each step sees. Short last batches are padded and masked, never dropped."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp

Plan = TypeVar("Plan")  # a pytree of (steps, batch_size) arrays, such as examples and their weights


def steps_per_epoch(examples: int, batch_size: int) -> int:
    return -(-examples // batch_size)


def in_order(examples: int, batch_size: int) -> tuple[jax.Array, jax.Array]:
    """Positions and 0/1 weights, each (steps, batch_size), that cover every example once.

    Padding repeats real examples, so that batch statistics stay those of the data.
    """
    slots = jnp.arange(steps_per_epoch(examples, batch_size) * batch_size).reshape(-1, batch_size)
    return slots % examples, (slots < examples).astype(jnp.float32)


def shuffled(
    key: jax.Array, examples: int, batch_size: int, round_index: jax.Array, steps: int
) -> tuple[jax.Array, jax.Array]:
    """Positions and weights for the `steps` steps of one round, reshuffled every epoch.

    A step's batch depends on the key and its own number only, however rounds are cut.
    """
    positions, weights = in_order(examples, batch_size)
    per_epoch = len(positions)
    epoch, step = jnp.divmod(round_index * steps + jnp.arange(steps), per_epoch)
    aligned = steps % per_epoch == 0 or per_epoch % steps == 0
    epochs = epoch[0] + jnp.arange(steps_per_epoch(steps, per_epoch) + (not aligned))
    orders = jax.vmap(lambda e: jax.random.permutation(jax.random.fold_in(key, e), examples))(
        epochs
    )
    return orders[(epoch - epoch[0])[:, None], positions[step]], weights[step]


def mixed(usual: Plan, others: Plan, share: Any) -> Plan:
    """`usual`, with the first `share` of every batch, rounded up, taken from `others`."""
    batch_size = jax.tree.leaves(usual)[0].shape[-1]
    replaced = jnp.arange(batch_size) < share * batch_size
    return jax.tree.map(lambda old, new: jnp.where(replaced, new, old), usual, others)
