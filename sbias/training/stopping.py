"""Training until the training accuracy stops rising, with a job's rounds as the limit."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sbias.training.checkpoints import SETTLED
from sbias.training.classifier import Classifier, State
from sbias.training.jobs import Outcome
from sbias.training.learner import Inputs, Metrics

_WATCH = "stopping"
_RISE = 0.001  # a smaller gain of accuracy does not count
_DIP = 0.0025  # a run that is further under its best has not settled


@dataclasses.dataclass(frozen=True)
class Stop:
    """Ends a run at an accuracy of `enough`, or after `patience` rounds without a rise."""

    patience: int = 0  # 0: only `enough` ends it
    enough: float = 1.0

    def watch(self, seen: Metrics, accuracy: jax.Array) -> Metrics:
        """`seen` after one more round."""
        rose = accuracy >= seen["best"] + _RISE
        best = jnp.where(rose, accuracy, seen["best"])
        waited = jnp.where(rose, 0, seen["waited"] + 1)
        flat = (self.patience > 0) & (waited >= self.patience) & (accuracy >= best - _DIP)
        settled = seen[SETTLED] | flat | (accuracy >= self.enough)
        return {"best": best, "waited": waited, SETTLED: settled}


def unseen() -> Metrics:
    return {"best": jnp.float32(-1), "waited": jnp.int32(0), SETTLED: jnp.bool_(False)}


@dataclasses.dataclass(frozen=True)
class StoppingClassifier(Classifier):
    """With a `stop`, adds the curve `SETTLED`, judged on the curves' training examples.

    A settled run stands still while the others of its chunk go on, so that its weights do not
    depend on them.
    """

    stop: Stop | None = dataclasses.field(default=None, kw_only=True)

    def init(self, inputs: Inputs) -> State:
        state = super().init(inputs)
        return _with(state, unseen()) if self.stop else state

    def between(
        self, state: State, metrics: Metrics, inputs: Inputs, round_index: jax.Array
    ) -> State:
        if not self.stop:
            return state
        return _with(state, self.stop.watch(state.variables[_WATCH], _accuracy(metrics)))

    def step(self, state: State, item: Any, inputs: Inputs) -> tuple[State, jax.Array]:
        stepped, loss = super().step(state, item, inputs)
        if self.stop:
            settled = state.variables[_WATCH][SETTLED]
            stepped = jax.tree.map(lambda old, new: jnp.where(settled, old, new), state, stepped)
        return stepped, loss

    def evaluate(self, state: State, inputs: Inputs) -> Metrics:
        metrics = super().evaluate(state, inputs)
        if self.stop:
            metrics[SETTLED] = self.stop.watch(state.variables[_WATCH], _accuracy(metrics))[SETTLED]
        return metrics


def until_settled(run: Outcome) -> Outcome:
    """Without the rounds in which it only waited for its chunk."""
    curves = run.record.curves
    if not run.record.settled:
        return run
    end = 2 + int(np.argmax(curves[SETTLED][1:]))
    record = dataclasses.replace(run.record, curves={k: v[:end] for k, v in curves.items()})
    return dataclasses.replace(run, record=record)


def _with(state: State, seen: Metrics) -> State:
    return state._replace(variables=state.variables | {_WATCH: seen})


def _accuracy(metrics: Metrics) -> jax.Array:
    return metrics["train_correct"].sum() / metrics["train_count"].sum()
