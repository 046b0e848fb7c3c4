"""A learner with a known answer: gradient descent on (w - target)²."""

import dataclasses

import jax
import jax.numpy as jnp

from sbias.training.learner import Learner

TRACED = []


@dataclasses.dataclass(frozen=True)
class Descent(Learner):
    """Two steps a round from w = 0 towards `data`; validation prefers w = 0.9."""

    noise: float = 0.0

    def init(self, inputs):
        return {"w": jnp.zeros(()), "kicks": jnp.zeros(())}

    def plan(self, inputs, round_index):
        return self.noise * jax.random.normal(jax.random.fold_in(inputs.key, round_index), (2,))

    def step(self, state, item, inputs):
        TRACED.append(self)
        loss, slope = jax.value_and_grad(lambda w: (w - inputs.data - item) ** 2)(state["w"])
        return {**state, "w": state["w"] - inputs.knobs * slope}, loss

    def between(self, state, metrics, inputs, round_index):
        return {**state, "kicks": state["kicks"] + metrics["w"]}

    def evaluate(self, state, inputs):
        return dict(state)

    def score(self, metrics):
        return -jnp.abs(metrics["w"] - 0.9)

    def snapshot(self, state):
        return state["w"]

    def examine(self, snapshot, inputs):
        return {"w": snapshot}
