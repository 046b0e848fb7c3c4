"""Episodes of CartPole with the dot, written for one environment.

Chance comes in as arguments, a starting state and a `coin` for the random dot, so that callers
can draw it in bulk: on a CPU every separate draw adds a loop to compile and to run.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from sbias.rl import oracle, physics

STEP_LIMIT = 200
DOTS = ("biased", "random", "reversed", "absent")


class Rules(NamedTuple):
    table: jax.Array  # from `oracle.solve`
    dot: jax.Array | int  # an index into DOTS


class Scene(NamedTuple):
    """What the frames of one observation show: a few numbers, from which they can be drawn."""

    poses: jax.Array  # [frames, 2], newest first
    side: jax.Array  # of the dot: -1 left, +1 right, 0 absent


class Episode(NamedTuple):
    state: jax.Array
    scene: Scene
    steps: jax.Array


class Transition(NamedTuple):
    scene: Scene
    action: jax.Array
    next_scene: Scene
    failed: jax.Array  # terminal: nothing follows
    ended: jax.Array  # failed, or merely out of time


def reset(state: jax.Array, coin: jax.Array, rules: Rules, frames: int) -> Episode:
    scene = Scene(jnp.tile(physics.pose(state), (frames, 1)), _dot_side(state, coin, rules))
    return Episode(state, scene, jnp.zeros((), jnp.int32))


def step(
    episode: Episode, action: jax.Array, coin: jax.Array, rules: Rules
) -> tuple[Episode, Transition]:
    """Every step earns a reward of 1, the failing one included."""
    state = physics.advance(episode.state, action)
    poses = jnp.concatenate([physics.pose(state)[None], episode.scene.poses[:-1]])
    scene = Scene(poses, _dot_side(state, coin, rules))
    steps = episode.steps + 1
    failed = physics.has_failed(state)
    transition = Transition(episode.scene, action, scene, failed, failed | (steps >= STEP_LIMIT))
    return Episode(state, scene, steps), transition


def step_or_restart(
    episode: Episode, action: jax.Array, coin: jax.Array, start: jax.Array, rules: Rules
) -> tuple[Episode, Transition]:
    """`step`, with a new episode in place of one that ends. The transition keeps the old one."""
    episode, transition = step(episode, action, coin, rules)
    fresh = reset(start, coin, rules, len(episode.scene.poses))
    episode = jax.tree.map(lambda a, b: jnp.where(transition.ended, a, b), fresh, episode)
    return episode, transition


def _dot_side(state: jax.Array, coin: jax.Array, rules: Rules) -> jax.Array:
    best = 2.0 * oracle.best_action(rules.table, state) - 1
    sides = {"biased": best, "random": 2.0 * coin - 1, "reversed": -best, "absent": 0 * best}
    return jnp.stack([sides[name] for name in DOTS])[rules.dot]
