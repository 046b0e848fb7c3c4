"""Deep Q-learning from pixels, as a `Learner`. A step plays every environment once, then updates.

Rewards are the game's, 1 a step. The network predicts q = (1 − γ)·Q − 1, which ranks actions as Q
does and lies in [−1, 0] whatever the discount γ. The target over n steps is then
γⁿ · (−1 if the episode failed, else max q_target(s′)), with no correction for exploration.

The target network is a running average of the weights, and is also the agent that is measured.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from sbias.errors import require
from sbias.methods import diversity
from sbias.models.vit import ViT
from sbias.rl import agent, drawing, environment, physics, play, replay, trials
from sbias.rl.agent import Agent, View
from sbias.rl.environment import Episode, Rules, Transition
from sbias.training.branching import either
from sbias.training.learner import Inputs, Learner, Metrics, stream
from sbias.training.optimizer import Optimizer


class Knobs(NamedTuple):
    """`Inputs.knobs`: settings that compile once. `Inputs.pool` is the oracle's table."""

    dot: Any  # an index into DOTS
    validation_dot: Any  # of the episodes that choose the checkpoint
    view: View
    discount: Any
    diversity_weight: Any  # λ; None also spares compiling the loss


class _State(NamedTuple):
    variables: Any
    target: Any
    optimizer: Any
    episodes: Episode
    ring: Transition


class _Draws(NamedTuple):
    """The number of one step, and its randomness."""

    time: jax.Array
    explore: jax.Array
    action: jax.Array
    coin: jax.Array
    start: jax.Array
    replay: jax.Array


@dataclasses.dataclass(frozen=True)
class DQN(Learner):
    model: ViT
    optimizer: Optimizer
    frames: int
    batch_size: int
    steps_per_epoch: int
    environments: int
    replay_steps: int  # of all environments
    warm_up_steps: int
    horizon: int
    target_rate: float
    explore_steps: int  # ε falls from 1 by 1 / explore_steps a step, down to final_epsilon
    final_epsilon: float
    val_episodes: int
    test_episodes: int
    normalise_diversity: bool = True
    selects_heads: bool = False

    def __post_init__(self) -> None:
        self.model.grid(drawing.HEIGHT, drawing.WIDTH)
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            require(
                field.type is not int or value >= 1,
                f"{field.name} must be at least 1; got {value}.",
            )
        require(
            self.horizon <= min(self.replay_steps, self.warm_up_steps),
            f"A horizon of {self.horizon} needs as many steps in replay before learning starts. "
            "Lower it, or raise replay_steps and warm_up_steps.",
        )
        rate, epsilon = self.target_rate, self.final_epsilon
        require(0 < rate <= 1, f"target_rate must be in (0, 1]; got {rate}.")
        require(0 <= epsilon <= 1, f"final_epsilon must be in [0, 1]; got {epsilon}.")

    def init(self, inputs: Inputs) -> _State:
        luck = play.draw_luck(stream(inputs.key, "method"), self.environments)
        episodes = jax.vmap(environment.reset, (0, 0, None, None))(
            luck.starts, luck.coins[0], Rules(inputs.pool, inputs.knobs.dot), self.frames
        )
        images = agent.images(episodes.scene, inputs.knobs.view)
        variables = self.model.init(stream(inputs.key, "weights"), images)
        flags = jnp.zeros(self.environments, bool)
        example = Transition(episodes.scene, episodes.steps, episodes.scene, flags, flags)
        ring = replay.empty(example, self.replay_steps)
        return _State(variables, variables, self.optimizer.build().init(variables), episodes, ring)

    def plan(self, inputs: Inputs, round_index: jax.Array) -> _Draws:
        keys = jax.random.split(jax.random.fold_in(stream(inputs.key, "order"), round_index), 3)
        shape = (self.steps_per_epoch, self.environments)
        time = round_index * self.steps_per_epoch + jnp.arange(self.steps_per_epoch)
        epsilon = jnp.maximum(1 - time / self.explore_steps, self.final_epsilon)
        explore, action, coin = jax.random.uniform(keys[0], (3, *shape))
        bits = jax.random.bits(keys[1], (self.steps_per_epoch, self.batch_size), jnp.uint32)
        return _Draws(
            time=time,
            explore=explore < epsilon[:, None],
            action=(action < 0.5).astype(jnp.int32),
            coin=coin < 0.5,
            start=physics.starts(keys[2], shape),
            replay=(bits >> 1).astype(jnp.int32),
        )

    def step(self, state: _State, item: _Draws, inputs: Inputs) -> tuple[_State, jax.Array]:
        knobs = inputs.knobs
        greedy = Agent(self.model, state.variables, knobs.view)(state.episodes.scene)
        actions = jnp.where(item.explore, item.action, greedy)
        episodes, transitions = jax.vmap(environment.step_or_restart, (0, 0, 0, 0, None))(
            state.episodes, actions, item.coin, item.start, Rules(inputs.pool, knobs.dot)
        )
        ring = replay.add(state.ring, item.time, transitions)
        batch, lengths = jax.vmap(replay.sample, (None, None, 0, None))(
            ring, item.time + 1, item.replay, self.horizon
        )
        later = Agent(self.model, state.target, knobs.view).values(batch.next_scene)
        targets = bootstrap(later, batch.failed, lengths, knobs.discount)
        loss, gradients = self._loss_and_gradients(state.variables, batch, targets, knobs)
        updates, optimizer = self.optimizer.build().update(
            gradients, state.optimizer, state.variables
        )
        ready = item.time >= self.warm_up_steps
        variables = optax.apply_updates(state.variables, optax.tree.scale(ready, updates))
        target = optax.incremental_update(variables, state.target, self.target_rate)
        return _State(variables, target, optimizer, episodes, ring), loss

    def _loss_and_gradients(
        self, variables: Any, batch: Transition, targets: jax.Array, knobs: Knobs
    ) -> tuple[jax.Array, Any]:
        images = agent.images(batch.scene, knobs.view)

        def td_only(variables: Any) -> jax.Array:
            values = jnp.asarray(self.model.apply(variables, images))
            return _squared_error(values, batch.action, targets)

        def diverse(variables: Any) -> jax.Array:
            values, by_head = diversity.head_gradients(self.model, variables, images)
            penalty = diversity.diversity_loss(by_head, normalise=self.normalise_diversity)
            return _squared_error(values, batch.action, targets) + weight * penalty

        weight = knobs.diversity_weight
        if weight is None:
            return jax.value_and_grad(td_only)(variables)
        return either(
            weight > 0,
            lambda: jax.value_and_grad(diverse)(variables),
            lambda: jax.value_and_grad(td_only)(variables),
        )

    def evaluate(self, state: _State, inputs: Inputs) -> Metrics:
        player = Agent(self.model, state.target, inputs.knobs.view)
        metrics = trials.validate(player, self._trials(inputs)[0])
        return metrics | {"score": metrics["return"][inputs.knobs.validation_dot]}

    def score(self, metrics: Metrics) -> jax.Array:
        return metrics["score"]

    def snapshot(self, state: _State) -> Any:
        return state.target

    def examine(self, snapshot: Any, inputs: Inputs) -> Metrics:
        player = Agent(self.model, snapshot, inputs.knobs.view)
        validation, test = self._trials(inputs)
        heads = trials.examine_heads(player, validation, test) if self.selects_heads else {}
        return trials.examine(player, test) | heads

    def _trials(self, inputs: Inputs) -> list[trials.Trial]:
        keys = jax.random.split(stream(inputs.key, "evaluation"))
        return [
            trials.Trial(play.draw_luck(key, episodes), inputs.pool, self.frames)
            for key, episodes in zip(keys, (self.val_episodes, self.test_episodes), strict=True)
        ]


def bootstrap(later: jax.Array, failed: jax.Array, lengths: jax.Array, discount: Any) -> jax.Array:
    """The value of a transition. One that only ran out of time keeps the value of what follows."""
    return discount**lengths * jnp.where(failed, -1, jnp.clip(later.max(axis=-1), -1, 0))


def _squared_error(values: jax.Array, actions: jax.Array, targets: jax.Array) -> jax.Array:
    taken = (values * jax.nn.one_hot(actions, 2)).sum(axis=-1)
    return ((taken - targets) ** 2).mean()
