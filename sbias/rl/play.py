"""Whole episodes under a fixed policy, and what they say about it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from sbias.rl import environment, physics
from sbias.rl.environment import STEP_LIMIT, Episode, Rules, Scene

Policy = Callable[[Scene], jax.Array]  # a batch of scenes to a batch of actions


class Luck(NamedTuple):
    """All the chance in a set of episodes, so that every policy and dot can meet the same."""

    starts: jax.Array  # [episodes, 4]
    coins: jax.Array  # [STEP_LIMIT + 1, episodes]


class Record(NamedTuple):
    """[STEP_LIMIT, episodes, ...]; entries mean something only where `alive`."""

    scenes: Scene
    actions: jax.Array
    alive: jax.Array


def draw_luck(key: jax.Array, episodes: int) -> Luck:
    start_key, coin_key = jax.random.split(key)
    coins = jax.random.bernoulli(coin_key, shape=(STEP_LIMIT + 1, episodes))
    return Luck(physics.starts(start_key, (episodes,)), coins)


def play(policy: Policy, luck: Luck, rules: Rules, frames: int) -> Record:
    reset = jax.vmap(environment.reset, (0, 0, None, None))
    step = jax.vmap(environment.step, (0, 0, 0, None))

    def advance(carry: tuple[Episode, jax.Array, Record]) -> tuple[Episode, jax.Array, Record]:
        episodes, alive, record = carry
        time, actions = episodes.steps[0], policy(episodes.scene)
        now = Record(episodes.scene, actions, alive)
        record = jax.tree.map(lambda past, x: past.at[time].set(x), record, now)
        episodes, transitions = step(episodes, actions, luck.coins[time + 1], rules)
        return episodes, alive & ~transitions.ended, record

    first = reset(luck.starts, luck.coins[0], rules, frames)
    alive = jnp.ones(len(luck.starts), bool)
    blank = jax.tree.map(
        lambda x: jnp.zeros((STEP_LIMIT, *x.shape), x.dtype),
        Record(first.scene, first.steps, alive),
    )
    return jax.lax.while_loop(lambda carry: carry[1].any(), advance, (first, alive, blank))[2]


def mean_return(record: Record) -> jax.Array:
    return record.alive.sum(axis=0).mean()


def follow_rate(record: Record) -> jax.Array:
    """The share of steps that push towards the dot; NaN if there is no dot."""
    shown = record.alive & (record.scenes.side != 0)
    return (shown & (record.actions == (record.scenes.side > 0))).sum() / shown.sum()


def flip_rate(policy: Policy, record: Record) -> jax.Array:
    """The share of steps whose action changes when only the dot changes sides."""
    swapped = jax.lax.map(policy, record.scenes._replace(side=-record.scenes.side))
    return (record.alive & (swapped != record.actions)).sum() / record.alive.sum()
