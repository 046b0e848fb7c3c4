"""Just Train Twice (Liu et al. 2021): a first model's errors stand in for the minority."""

from typing import Any

import jax
import jax.numpy as jnp

from sbias.methods.needs import Method, Need
from sbias.methods.tunable import Problem, Tunable, pick
from sbias.methods.tuning.groups import lacks_minority
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.trials import grid
from sbias.training.branching import either
from sbias.training.classifier import State, Variables
from sbias.training.learner import Inputs, Metrics

_NOT_COUNTED = -1


class Jtt(Tunable):
    """Both stages, within one run and its budget of steps.

    After knobs["first_epochs"] rounds of ERM the network starts again, and draws each
    example that it misclassified knobs["upweight"] times as often as the others.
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

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        cumulative = jnp.arange(1.0, inputs.data.train.size + 1)
        own = {"cumulative": cumulative, "errors": jnp.int32(_NOT_COUNTED)}
        return {**super().init_variables(inputs), "method": own}

    def plan(self, inputs: Inputs[Knobs], round_index: jax.Array) -> Any:
        return self.uniforms(inputs, round_index)  # the chances are in the state

    def step(self, state: State, item: Any, inputs: Inputs[Knobs]) -> tuple[State, jax.Array]:
        drawn = pick(inputs.data.train, state.variables["method"]["cumulative"], item)
        return super().step(state, drawn, inputs)

    def between(
        self, state: State, metrics: Metrics, inputs: Inputs[Knobs], round_index: jax.Array
    ) -> State:
        def start_again() -> State:
            train, fresh = inputs.data.train, self.init(inputs)
            predictions = self._predictions(state.variables, inputs, {"train": train})["train"]
            wrong = predictions[0] != train.label
            chances = jnp.where(wrong, inputs.knobs["upweight"], 1.0)
            own = {"cumulative": jnp.cumsum(chances), "errors": wrong.sum()}
            return fresh._replace(variables={**fresh.variables, "method": own})

        return either(round_index == inputs.knobs["first_epochs"], start_again, lambda: state)

    def evaluate(self, state: State, inputs: Inputs[Knobs]) -> Metrics:
        return super().evaluate(state, inputs) | {"errors": state.variables["method"]["errors"]}

    def score(self, metrics: Metrics) -> jax.Array:
        return jnp.where(metrics["errors"] == _NOT_COUNTED, -jnp.inf, super().score(metrics))


METHOD = Method(
    "jtt", Jtt, [Need.MINORITY], grid(upweight=(100, 20, 5), first_epochs=(1, 2, 4)), "JTT"
)
