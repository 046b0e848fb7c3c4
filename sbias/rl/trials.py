"""Measuring an agent on validation and test episodes. Every result has an axis over dots."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from sbias.methods import head_selection
from sbias.rl import play
from sbias.rl.agent import Agent
from sbias.rl.environment import DOTS, Rules
from sbias.training.learner import Metrics

VALIDATION_DOTS = DOTS[:2]


class Trial(NamedTuple):
    """A set of episodes that can be played under any dot."""

    luck: play.Luck
    table: jax.Array
    frames: int

    def play(self, agent: Agent, dot: jax.Array) -> "play.Record":
        return play.play(agent, self.luck, Rules(self.table, dot), self.frames)


def validate(agent: Agent, validation: Trial) -> Metrics:
    def under(dot: jax.Array) -> Metrics:
        return _measure(validation.play(agent, dot))

    return jax.lax.map(under, jnp.arange(len(VALIDATION_DOTS)))


def examine(agent: Agent, test: Trial) -> Metrics:
    """The whole agent's figures under all four dots, and its first episode under each."""

    def under(dot: jax.Array) -> Metrics:
        record = test.play(agent, dot)
        return _measure(record) | {
            "flip_rate": play.flip_rate(agent, record),
            "episode_poses": record.scenes.poses[:, 0, 0],
            "episode_sides": record.scenes.side[:, 0],
            "episode_length": record.alive[:, 0].sum(),
        }

    return jax.lax.map(under, jnp.arange(len(DOTS)))


def examine_heads(agent: Agent, validation: Trial, test: Trial) -> Metrics:
    """Test figures of each head of the last layer, and of the subsets that validation selects.

    `head_*` is [heads, DOTS]. `subset_*` is [VALIDATION_DOTS, DOTS], by the dot of the episodes
    that selected it, as are `best_head` (an index) and `best_subset` (a mask).
    """
    model = agent.model

    def select(dot: jax.Array) -> tuple[jax.Array, jax.Array]:
        def score(mask: jax.Array) -> jax.Array:
            return play.mean_return(validation.play(agent.with_heads(mask), dot))

        return head_selection.best_head(score, model), head_selection.best_subset(score, model)

    def tested(mask: jax.Array) -> Metrics:
        masked = agent.with_heads(mask)
        return jax.lax.map(lambda dot: _measure(test.play(masked, dot)), jnp.arange(len(DOTS)))

    best_heads, subsets = jax.lax.map(select, jnp.arange(len(VALIDATION_DOTS)))
    singles = head_selection.layer_masks(model, jnp.eye(model.heads))
    measured = {"best_head": best_heads[:, -1].argmax(axis=-1), "best_subset": subsets[:, -1]}
    for name, values in jax.lax.map(tested, jnp.concatenate([singles, subsets])).items():
        measured[f"head_{name}"], measured[f"subset_{name}"] = jnp.split(values, [model.heads])
    return measured


def _measure(record: play.Record) -> Metrics:
    return {"return": play.mean_return(record), "follow_rate": play.follow_rate(record)}
