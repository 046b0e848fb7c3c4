"""Choosing which attention heads to keep, by any score of a head mask.

A mask is (depth, heads), 1 for a kept head. `score` maps one mask to a number, higher being
better, such as validation accuracy or return. Everything here can be traced.
"""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sbias.errors import require
from sbias.models.vit import ViT

Score = Callable[[Any], jax.Array]


def layer_masks(model: ViT, kept: Any, layer: int = -1) -> jax.Array:
    """Masks (..., depth, heads) that have `kept` (..., heads) in `layer` and all other heads."""
    require(
        np.shape(kept)[-1:] == (model.heads,),
        f"The head mask has shape {np.shape(kept)}. Give one entry per head: {model.heads}.",
    )
    if not isinstance(kept, jax.core.Tracer):
        require(
            np.any(np.asarray(kept), -1).all(), "The head mask is empty. Keep at least one head."
        )
    kept = jnp.asarray(kept, jnp.float32)
    masks = jnp.ones((*kept.shape[:-1], model.depth, model.heads))
    return masks.at[..., model.layer_index(layer), :].set(kept)


def over_masks(measure: Callable[[Any], Any], model: ViT, kept: Any, layer: int = -1) -> Any:
    """`measure(mask)` for every row of `kept` (masks, heads) in `layer`, as one batch.

    The mask arrives as a list of rows of which only one is batched, so that the layers before it
    are computed once.
    """
    layer = model.layer_index(layer)

    def one(row: jax.Array) -> Any:
        return measure([row if i == layer else np.ones(model.heads) for i in range(model.depth)])

    return jax.vmap(one)(layer_masks(model, kept, layer)[:, layer])


def subsets(heads: int) -> np.ndarray:
    """Every mask of one layer that keeps a head, the smallest first."""
    return np.array(sorted(itertools.product((1, 0), repeat=heads), key=sum)[1:])


def best_head(score: Score, model: ViT, layer: int = -1) -> jax.Array:
    """The mask of the best single head of `layer`; the first among equals."""
    return _best(score, model, np.eye(model.heads), layer)


def best_subset(
    score: Score, model: ViT, layer: int = -1, *, exhaustive_up_to: int = 6
) -> jax.Array:
    """The mask of the best subset of the heads of `layer`; the smallest among equals.

    With more than `exhaustive_up_to` heads the search is greedy: it adds the most useful head
    until all are in, and keeps the best subset on the way.
    """
    heads = model.heads
    if heads <= exhaustive_up_to:
        return _best(score, model, subsets(heads), layer)

    def grow(kept: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        candidates = jnp.maximum(kept, jnp.eye(heads))
        scores = jnp.where(kept > 0, -jnp.inf, _scores(score, model, candidates, layer))
        grown = candidates[scores.argmax()]
        return grown, (grown, scores.max())

    _, (path, scores) = jax.lax.scan(grow, jnp.zeros(heads), length=heads)
    return layer_masks(model, path[scores.argmax()], layer)


def _best(score: Score, model: ViT, candidates: Any, layer: int) -> jax.Array:
    best = _scores(score, model, candidates, layer).argmax()
    return layer_masks(model, candidates, layer)[best]


def _scores(score: Score, model: ViT, candidates: Any, layer: int) -> jax.Array:
    scores = over_masks(score, model, candidates, layer)
    return jnp.where(jnp.isnan(scores), -jnp.inf, scores)
