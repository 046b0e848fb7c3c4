"""A lottery ticket found on unbiased examples, then trained on biased ones (Simonovikj 2021, §4.3).

The network is one hidden layer on frozen features, and only that layer is pruned.
"""

import dataclasses
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from sbias.data.dataset import Split
from sbias.methods import pruning
from sbias.methods.class_balanced import ClassBalanced
from sbias.methods.needs import Method, Need
from sbias.methods.shared.refit import balancing_weights
from sbias.methods.tunable import Problem
from sbias.methods.tuning.knobs import Knobs
from sbias.models.kernels.convolution import Readout
from sbias.models.network import Network
from sbias.training.branching import either
from sbias.training.classifier import State, Variables
from sbias.training.learner import Inputs, Metrics, stream

_UNITS = 32
LEVELS, FACTOR = 2, 0.8  # one of the thesis's pairs; it leaves 4% of the weights


class HiddenLayer(nn.Module):
    units: int = _UNITS

    @nn.compact
    def __call__(self, features: jax.Array, train: bool = False) -> jax.Array:
        return nn.relu(Readout(self.units, name="hidden")(features, by_rows=True))


class Lottery(ClassBalanced):
    """The search and the training, within one run and its budget of steps.

    Each of the first `LEVELS` rounds trains on the unbiased examples, prunes the smallest weights
    and rewinds. Later rounds train on the training set, and only they can be chosen. The controls
    go the same way, but keep every weight (knobs["dense"]), or shuffle the mask (knobs["random"]).
    """

    @classmethod
    def build(cls, backbone: nn.Module, problem: Problem, **settings: Any) -> Self:
        return cls(Network(HiddenLayer(), problem.data.num_classes), **settings)

    @classmethod
    def obstacle(cls, problem: Problem) -> str:
        if problem.epochs > LEVELS:
            return ""
        return f"Finding a ticket and training it takes at least {LEVELS + 1} epochs."

    def failure(self, metrics: Metrics) -> str:
        return "Training ended before the ticket was found." if metrics["level"] < LEVELS else ""

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        variables = super().init_variables(inputs)
        mask = pruning.dense_mask({"backbone": variables["params"]["backbone"]})
        return {**variables, "method": {"mask": mask, "level": jnp.int32(0)}}

    def plan(self, inputs: Inputs[Knobs], round_index: jax.Array) -> tuple[Split, jax.Array]:
        unbiased = inputs.knobs.unbiased
        chances = balancing_weights(unbiased.label, inputs.data.num_classes)
        return jax.tree.map(
            lambda searching, training: jnp.where(round_index < LEVELS, searching, training),
            self.draw(unbiased, chances, inputs, round_index),
            super().plan(inputs, round_index),
        )

    def between(
        self, state: State, metrics: Metrics, inputs: Inputs[Knobs], round_index: jax.Array
    ) -> State:
        def prune_and_rewind() -> State:
            before, knobs = state.variables["method"]["mask"], inputs.knobs
            pruned = pruning.prune(state.variables["params"], before, FACTOR)
            key = jax.random.split(stream(inputs.key, "method"))[0]
            mask = _where(knobs["random"], pruning.shuffle_mask(key, pruned), pruned)
            own = {"mask": _where(knobs["dense"], before, mask), "level": round_index}
            fresh = self.init(inputs)
            return fresh._replace(variables={**fresh.variables, "method": own})

        return either(round_index <= LEVELS, prune_and_rewind, lambda: state)

    def forward(self, variables: Variables, images: jax.Array) -> tuple[jax.Array, Variables]:
        return super().forward(_masked(variables), images)

    def class_logits(
        self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array
    ) -> jax.Array:
        return super().class_logits(_masked(variables), inputs, images)

    def evaluate(self, state: State, inputs: Inputs[Knobs]) -> Metrics:
        return super().evaluate(state, inputs) | {"level": state.variables["method"]["level"]}

    def score(self, metrics: Metrics) -> jax.Array:
        return jnp.where(metrics["level"] < LEVELS, -jnp.inf, super().score(metrics))


def _masked(variables: Variables) -> Variables:
    params = pruning.apply_mask(variables["params"], variables["method"]["mask"])
    return {**variables, "params": params}


def _where(condition: jax.Array, chosen: pruning.Mask, other: pruning.Mask) -> pruning.Mask:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)


METHOD = Method(
    "lottery",
    Lottery,
    [Need.FEATURES, Need.VALIDATION_LABELS],
    [{"dense": 0, "random": 0}],
    "Lottery ticket",
    trains_on_validation=True,
)
CONTROLS = tuple(
    dataclasses.replace(METHOD, name=name, title=title, settings=[setting], control_of=METHOD.name)
    for name, title, setting in (
        ("dense_network", "Dense network", {"dense": 1, "random": 0}),
        ("random_mask", "Random mask", {"dense": 0, "random": 1}),
    )
)
