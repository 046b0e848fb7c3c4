"""Counting correct predictions per group, in padded batches."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from sbias.data.dataset import Dataset, Split
from sbias.host.fusion import apart
from sbias.training import batches

# images -> classes of shape (predictors, batch). A plain network is one predictor; k heads are k.
Predict = Callable[[jax.Array], jax.Array]

_BATCH_SIZE = 64
_FEW_GROUPS = 64  # up to here, a matrix product beats a scatter
_EXACT_IN_FLOAT32 = 2**24


def predictions(
    predict: Predict, data: Dataset, pool: jax.Array, splits: Sequence[Split]
) -> list[jax.Array]:
    """Each split's classes as (predictors, examples). One pass, so the model compiles once."""
    examples = jax.tree.map(lambda *parts: jnp.concatenate(parts), *splits)
    positions, _ = batches.in_order(examples.size, _BATCH_SIZE)
    predictions = jax.lax.map(
        lambda batch: predict(data.images(pool, batch)), examples.take(positions)
    )
    predictions = apart(lambda batched: batched.swapaxes(0, 1), predictions).reshape(
        predictions.shape[1], -1
    )
    return jnp.split(predictions, np.cumsum([split.size for split in splits]), axis=1)[:-1]


def swap_attribute(data: Dataset, examples: Split) -> Split:
    return examples._replace(attribute=(examples.attribute + 1) % data.num_attributes)


def count_by_group(data: Dataset, examples: Split, hits: jax.Array) -> jax.Array:
    """Sums booleans of shape (..., examples) to (..., groups)."""
    if data.num_groups > _FEW_GROUPS or examples.size > _EXACT_IN_FLOAT32:
        totals = jnp.zeros((*hits.shape[:-1], data.num_groups), jnp.int32)
        return totals.at[..., data.group(examples)].add(hits.astype(jnp.int32))
    member = jax.nn.one_hot(data.group(examples), data.num_groups, dtype=jnp.float32)
    return (hits.astype(jnp.float32) @ member).astype(jnp.int32)
