"""What the training loop needs from a method.

A run is a sequence of *rounds*: an epoch, or any fixed number of steps. Each round is

    state = learner.between(state, metrics)        # from the second round on
    for item in learner.plan(round): state, loss = learner.step(state, item)
    metrics = learner.evaluate(state)

Everything is written for one seed, as pure functions of pytrees.
"""

import abc
from typing import Any, Generic, NamedTuple, TypeVar

import jax

Metrics = dict[str, Any]
# The pytree that a learner takes as its knobs: a method's `Knobs`, a pruned network's `Ticket`.
KnobsT = TypeVar("KnobsT")


class Inputs(NamedTuple, Generic[KnobsT]):
    """What a run reads and never changes."""

    key: jax.Array  # a function of the seed alone, so that arms share weights and data order
    pool: Any  # arrays that all runs share, such as pixels
    data: Any  # this run's own arrays, such as its `Dataset`
    knobs: KnobsT  # this run's traced hyperparameters, such as a loss weight or a pruning mask


class Learner(abc.ABC):
    """Subclasses are frozen dataclasses: equal learners share one compiled program."""

    @abc.abstractmethod
    def init(self, inputs: Inputs) -> Any:
        """The first state: a pytree of numeric arrays, which checkpoints store."""

    @abc.abstractmethod
    def plan(self, inputs: Inputs, round_index: jax.Array) -> Any:
        """One item per step of this round (counted from 0), stacked along the first axis."""

    @abc.abstractmethod
    def step(self, state: Any, item: Any, inputs: Inputs) -> tuple[Any, jax.Array]:
        """The next state and the loss. A loss that is not finite marks the run as diverged."""

    @abc.abstractmethod
    def evaluate(self, state: Any, inputs: Inputs) -> Metrics:
        """A flat dict of arrays, recorded before training and after every round."""

    @abc.abstractmethod
    def score(self, metrics: Metrics) -> jax.Array:
        """Validation performance. The first trained state with the highest score is kept."""

    @abc.abstractmethod
    def snapshot(self, state: Any) -> Any:
        """The part of a state that predicts, without optimiser moments or replay."""

    @abc.abstractmethod
    def examine(self, snapshot: Any, inputs: Inputs) -> Metrics:
        """Measurements too costly for every round, taken of the last and the chosen snapshot."""

    def between(self, state: Any, metrics: Metrics, inputs: Inputs, round_index: jax.Array) -> Any:
        """A change between rounds, given the metrics of the round just ended."""
        return state


_STREAMS = ("weights", "order", "method", "evaluation", "augmentation")


def stream(key: jax.Array, purpose: str) -> jax.Array:
    """A key per purpose, so that a method's draws never shift the weights or the data order."""
    return jax.random.fold_in(key, _STREAMS.index(purpose))
