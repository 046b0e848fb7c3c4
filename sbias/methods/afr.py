"""Automatic feature reweighting (Qiu et al. 2023): a new last layer, without group labels."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sbias.data.dataset import Split
from sbias.methods.needs import Method, Need
from sbias.methods.shared.last_layer import LastLayer
from sbias.methods.shared.refit import fit_readout, logits_of
from sbias.methods.tunable import Problem, cross_entropy
from sbias.methods.tuning import cuts
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.supplies import Supplies
from sbias.methods.tuning.trials import grid
from sbias.training.classifier import Variables
from sbias.training.learner import Inputs

_ONE_IN = 5  # training examples is held out
_REFIT_STEPS = 25  # of L-BFGS; the authors too stop their refit early


class Afr(LastLayer):
    """Trains on four fifths of the examples, and refits the last layer on the rest.

    A held-out example has the weight exp(−γ · p) / (its class's size), where p is the network's
    probability of its label and γ = knobs["gamma"]. knobs["pull"] is an L2 penalty on the change.
    """

    @classmethod
    def obstacle(cls, problem: Problem) -> str:
        if problem.fewest_units(problem.data.train) < _ONE_IN:
            return (
                f"Holding out a part of every class takes {_ONE_IN} training examples of each, "
                "from different subjects and not copies of each other."
            )
        return ""

    def plan(self, inputs: Inputs[Knobs], round_index: jax.Array) -> Any:
        same_steps = dataclasses.replace(self, steps_per_round=self.steps(inputs))
        data = inputs.data.replace(train=inputs.knobs["not_held_out"])
        return LastLayer.plan(same_steps, inputs._replace(data=data), round_index)

    def refit(self, variables: Variables, inputs: Inputs[Knobs]) -> Variables:
        examples, classes = inputs.knobs["held_out"], inputs.data.num_classes
        labels, trained = examples.label, variables["params"]["readout"]
        features = self.features(variables, inputs, examples)
        logits = logits_of(trained, features)
        weights = jnp.exp(-inputs.knobs["gamma"] * jnp.exp(-cross_entropy(logits, labels)))
        weights /= jnp.bincount(labels, length=classes)[labels]
        pull = inputs.knobs["pull"]
        change = fit_readout(
            features, labels, weights, classes, pull, logits, _REFIT_STEPS, by_rows=True
        )
        return jax.tree.map(jnp.add, dict(trained), change)


def hold_out(given: Supplies) -> dict[str, Split]:
    train = given.data.train
    held, rest = cuts.one_in(_ONE_IN, train.label, given.units_of(train), given.seed)
    return {"held_out": train.take(held), "not_held_out": train.take(np.sort(rest))}


METHOD = Method(
    "afr",
    Afr,
    [Need.MINORITY],
    grid(gamma=(4, 10, 2), pull=(0.2, 2, 20)),
    "AFR",
    prepare=hold_out,
)
