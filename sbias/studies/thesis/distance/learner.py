"""A classifier that measures how far its weights have moved from their start."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import traverse_util

from sbias.training.classifier import Classifier, State, Variables
from sbias.training.learner import Inputs, Metrics

_START = "start"


def _kernels(params: dict[str, Any]) -> dict[str, Any]:
    flat = traverse_util.flatten_dict(params)
    return traverse_util.unflatten_dict({k: v for k, v in flat.items() if k[-1] == "kernel"})


def weight_distance(params: dict[str, Any], start: dict[str, Any]) -> jax.Array:
    """sqrt(Σ_matrices Σ_weights (W − W_start)²). Biases and batch norm's parameters stay out."""
    squares = jax.tree.map(lambda a, b: jnp.square(a - b).sum(), _kernels(params), _kernels(start))
    return jnp.sqrt(sum(jax.tree.leaves(squares)))


@dataclasses.dataclass(frozen=True)
class DistanceClassifier(Classifier):
    """Adds the curve `distance`.

    The state carries the first kernels: drawing a ResNet's again would double its compilation.
    """

    def init_variables(self, inputs: Inputs) -> Variables:
        variables = super().init_variables(inputs)
        return variables | {_START: _kernels(variables["params"])}

    def evaluate(self, state: State, inputs: Inputs) -> Metrics:
        distance = weight_distance(state.variables["params"], state.variables[_START])
        return super().evaluate(state, inputs) | {"distance": distance}

    def snapshot(self, state: State) -> Variables:
        return {name: value for name, value in state.variables.items() if name != _START}
