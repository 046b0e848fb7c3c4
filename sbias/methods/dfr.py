"""Deep feature reweighting (Kirichenko et al. 2023): a new last layer, from unbiased examples."""

import dataclasses
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from sbias.data.dataset import Split
from sbias.methods.needs import Method, Need
from sbias.methods.shared.lasso import fit_lassos
from sbias.methods.shared.last_layer import LastLayer
from sbias.methods.tunable import Problem
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.trials import grid
from sbias.training.classifier import Variables
from sbias.training.learner import Inputs, stream

_SUBSAMPLES = 10


@dataclasses.dataclass(frozen=True)
class Dfr(LastLayer):
    """The mean of L1 logistic regressions on group-balanced subsamples, with C = knobs["c"].

    As published, a fit to one half of the validation set is scored on the other half, and the
    fit that predicts has all of it. The first is `variables["method"]["half"]`.
    """

    frozen: bool = False

    @classmethod
    def build(cls, backbone: nn.Module, problem: Problem, **settings: Any) -> Self:
        return super().build(backbone, problem, frozen=problem.frozen, **settings)

    @property
    def uses_optimizer(self) -> bool:
        return not self.frozen

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        variables = super().init_variables(inputs)
        return {**variables, "method": {**variables["method"], "half": dict(variables["method"])}}

    def plan(self, inputs: Inputs[Knobs], round_index: jax.Array) -> Any:
        batches, is_due = super().plan(inputs, round_index)
        if self.frozen:  # no step changes the features, so one fit is all there is to do
            return jax.tree.map(lambda steps: steps[-1:], (batches, is_due & (round_index == 0)))
        return batches, is_due

    def refit(self, variables: Variables, inputs: Inputs[Knobs]) -> Variables:
        data, half = inputs.data, inputs.knobs.unbiased
        whole = jax.tree.map(lambda *parts: jnp.concatenate(parts), half, data.val)
        features = self.features(variables, inputs, whole)

        def fit(examples: Split) -> Variables:
            keys = jax.random.split(stream(inputs.key, "method"), _SUBSAMPLES)
            groups = data.group(examples)
            kept = jax.vmap(lambda key: balanced_subsample(key, groups, data.num_groups))(keys)
            x, classes = features[: examples.size], data.num_classes
            readouts = fit_lassos(x, examples.label, kept, classes, inputs.knobs["c"])
            return jax.tree.map(lambda each: each.mean(0), readouts)

        return {**fit(whole), "half": fit(half)}

    def _predictions(
        self, variables: Variables, inputs: Inputs[Knobs], splits: dict[str, Split]
    ) -> dict[str, jax.Array]:
        others = {name: examples for name, examples in splits.items() if name != "val"}
        halved = {**variables, "method": variables["method"]["half"]}
        selecting = super()._predictions(halved, inputs, {"val": splits["val"]})
        return super()._predictions(variables, inputs, others) | selecting


def balanced_subsample(key: jax.Array, groups: jax.Array, num_groups: int) -> jax.Array:
    """True for as many random examples of each group as the smallest group with any has."""
    counts = jnp.bincount(groups, length=num_groups)
    order = jnp.lexsort((jax.random.uniform(key, groups.shape), groups))
    rank = jnp.arange(len(groups)) - (jnp.cumsum(counts) - counts)[groups[order]]
    return jnp.zeros(len(groups), bool).at[order].set(rank < counts[groups].min())


METHOD = Method(
    "dfr",
    Dfr,
    [Need.VALIDATION_LABELS, Need.VALIDATION_GROUPS],
    grid(c=(1, 0.1, 0.3, 0.03, 0.7, 0.07, 0.01)),
    "DFR",
    trains_on_validation=True,
)
