"""The validation scores by which a trial, an epoch and a head can be chosen."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from sbias.data.dataset import Split
from sbias.errors import require
from sbias.methods.tuning.knobs import Sets
from sbias.training.learner import Metrics

GROUPS, CLASSES, INFERRED = "groups", "classes", "inferred groups"
POOLED = "pooled groups"  # two in each class: its bias-aligned and its bias-conflicting examples


class Rule(NamedTuple):
    title: str
    sets: str  # how it divides the validation examples
    # From correct predictions (predictors, sets) and sizes (sets,) to each predictor's score.
    summary: Callable[[jax.Array, jax.Array], jax.Array]


def _shares(correct: jax.Array, count: jax.Array) -> jax.Array:
    return jnp.where(count > 0, correct / count, jnp.nan)


def _mean(correct: jax.Array, count: jax.Array) -> jax.Array:
    return jnp.nanmean(_shares(correct, count), -1)


def _worst(correct: jax.Array, count: jax.Array) -> jax.Array:
    return jnp.nanmin(_shares(correct, count), -1)


def _plain(correct: jax.Array, count: jax.Array) -> jax.Array:
    return correct.sum(-1) / count.sum()


RULES = {
    "group_mean_accuracy": Rule("mean accuracy over groups", GROUPS, _mean),
    "worst_group_accuracy": Rule("worst-group accuracy", GROUPS, _worst),
    "pooled_group_mean_accuracy": Rule("mean accuracy over pooled groups", POOLED, _mean),
    "accuracy": Rule("plain accuracy", CLASSES, _plain),
    "worst_class_accuracy": Rule("worst-class accuracy", CLASSES, _worst),
    "inferred_group_mean_accuracy": Rule("mean accuracy over inferred groups", INFERRED, _mean),
    "worst_inferred_group_accuracy": Rule("accuracy in the worst inferred group", INFERRED, _worst),
}


def named(name: str) -> Rule:
    require(name in RULES, f"Unknown selection rule {name!r}; use {', '.join(RULES)}.")
    return RULES[name]


def tally(sets: Sets, examples: Split, predictions: jax.Array) -> Metrics:
    """Counts (predictors, examples) predictions, for a rule whose sets are not the groups."""
    member, empty = sets(examples), jnp.zeros((len(predictions), sets.count), jnp.int32)
    return {
        "selection_correct": empty.at[:, member].add(jnp.int32(predictions == examples.label)),
        "selection_count": jnp.bincount(member, length=sets.count),
    }
