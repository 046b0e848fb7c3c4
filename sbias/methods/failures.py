"""Methods that find the minority examples in a biased model's failures, without group labels."""

from typing import Any

import jax
import jax.numpy as jnp

from sbias.methods.needs import lacks_minority
from sbias.methods.tunable import Problem, Tunable, cross_entropy, pick
from sbias.training.classifier import Batch, State, Variables
from sbias.training.learner import Inputs, Metrics, stream

_NOT_COUNTED = -1
_PAIR = ("biased", "debiased")
_MEMORY = 0.7  # of LfF's moving averages
_TINY = 1e-8


class Jtt(Tunable):
    """Just Train Twice (Liu et al. 2021), within one run and its budget of steps.

    After knobs["first_epochs"] rounds of plain training the network starts again, and draws each
    example that it got wrong knobs["upweight"] times as often as the others.
    """

    @classmethod
    def obstacle(cls, problem: Problem) -> str:
        if lacks_minority(problem.data, problem.data.train):
            return "There are no errors to upweight: the shortcut fits every training example."
        return "Training twice takes at least 2 epochs." if problem.epochs < 2 else ""

    def failure(self, metrics: Metrics) -> str:
        return {
            0: "There are no errors to upweight: the first model fits every training example.",
            _NOT_COUNTED: "Training ended before the second model began.",
        }.get(int(metrics["errors"]), "")

    def init_variables(self, inputs: Inputs) -> Variables:
        cumulative = jnp.arange(1.0, inputs.data.train.size + 1)
        own = {"cumulative": cumulative, "errors": jnp.int32(_NOT_COUNTED)}
        return {**super().init_variables(inputs), "method": own}

    def plan(self, inputs: Inputs, round_index: jax.Array) -> Any:
        return self.uniforms(inputs, round_index)  # the chances are in the state

    def step(self, state: State, item: Any, inputs: Inputs) -> tuple[State, jax.Array]:
        drawn = pick(inputs.data.train, state.variables["method"]["cumulative"], item)
        return super().step(state, drawn, inputs)

    def between(
        self, state: State, metrics: Metrics, inputs: Inputs, round_index: jax.Array
    ) -> State:
        def start_again() -> State:
            train, fresh = inputs.data.train, self.init(inputs)
            answers = self._answers(state.variables, inputs, {"train": train})["train"]
            wrong = answers[0] != train.label
            chances = jnp.where(wrong, inputs.knobs["upweight"], 1.0)
            own = {"cumulative": jnp.cumsum(chances), "errors": wrong.sum()}
            return fresh._replace(variables={**fresh.variables, "method": own})

        return jax.lax.cond(round_index == inputs.knobs["first_epochs"], start_again, lambda: state)

    def evaluate(self, state: State, inputs: Inputs) -> Metrics:
        return super().evaluate(state, inputs) | {"errors": state.variables["method"]["errors"]}

    def score(self, metrics: Metrics) -> jax.Array:
        return jnp.where(metrics["errors"] == _NOT_COUNTED, -jnp.inf, super().score(metrics))


class Lff(Tunable):
    """Learning from Failure (Nam et al. 2020), with q = knobs["q"].

    A biased network B descends (1 − p^q) / q, where p is its probability of the label. The network
    D that predicts descends its cross-entropy, weighted by CE_B / (CE_B + CE_D). As in the authors'
    code, each CE there is the example's moving average, divided by the largest in its class.
    """

    def init_variables(self, inputs: Inputs) -> Variables:
        other = inputs._replace(key=stream(inputs.key, "method"))
        pair = _together(super().init_variables(other), super().init_variables(inputs))
        return {**pair, "method": {name: jnp.zeros(len(inputs.pool)) for name in _PAIR}}

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs
    ) -> tuple[jax.Array, Variables]:
        train, examples = inputs.data.train, batch.examples

        def forward(name: str) -> tuple[jax.Array, jax.Array, Variables]:
            logits, updated = self.forward(_one(variables, name), batch.images)
            errors, average = cross_entropy(logits, examples.label), variables["method"][name]
            past = average[examples.row]
            rate = jnp.where(past == 0, 1, 1 - _MEMORY)  # an average starts at its first value
            change = rate * (jax.lax.stop_gradient(errors) - past)
            average = average.at[examples.row].add(batch.weights * change)
            largest = jax.ops.segment_max(average[train.row], train.label, inputs.data.num_classes)
            relative = average[examples.row] / (largest[examples.label] + _TINY)
            return errors, relative, {**updated, "method": average}

        (biased, b, updated_b), (debiased, d, updated_d) = map(forward, _PAIR)
        q = inputs.knobs["q"]
        loss = batch.mean(-jnp.expm1(-q * biased) / q + b / (b + d + _TINY) * debiased)
        return loss, _together(updated_b, updated_d)

    def predict(self, variables: Variables, inputs: Inputs, images: jax.Array) -> jax.Array:
        return super().predict(_one(variables, "debiased"), inputs, images)


def _together(biased: Variables, debiased: Variables) -> Variables:
    return {name: {"biased": biased[name], "debiased": debiased[name]} for name in biased}


def _one(variables: Variables, network: str) -> Variables:
    return {name: both[network] for name, both in variables.items() if name != "method"}
