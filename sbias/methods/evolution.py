"""Diverse hypotheses through evolution (Simonovikj 2021, §5.1).

A trunk ends in a trained matrix W, read by k linear heads that gradients never change. After each
epoch the heads are replaced by noisy copies of those that did best on unbiased validation data.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from sbias.errors import require
from sbias.methods.needs import Method, Need
from sbias.methods.tunable import Problem, Tunable
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.trials import grid
from sbias.models.cnn import CNN
from sbias.models.network import Network
from sbias.training.classifier import Batch, Classifier, State, Variables
from sbias.training.learner import Inputs, Metrics, stream

# The predictors are the k heads, and then the two ways of combining them.
HEADS, VOTE, MEAN_PROBABILITY = slice(-2), -2, -1
_FEATURES = 64  # the outputs of the thesis's matrix W


@dataclasses.dataclass(frozen=True)
class Evolution:
    drop_share: float = 0.8
    noise_variance: float = 0.2
    temperature: float = 1.0  # divides the input of both softmaxes; 1 is the published method

    def __post_init__(self) -> None:
        require(0 <= self.drop_share < 1, f"drop_share must be in [0, 1); got {self.drop_share}.")
        require(
            self.noise_variance >= 0, f"noise_variance cannot be negative: {self.noise_variance}."
        )
        require(self.temperature > 0, f"temperature must be above 0; got {self.temperature}.")

    def survivors(self, accuracies: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The heads that are kept, best first with ties by index, and the chance of each."""
        k = len(accuracies)
        dropped = min(k - 1, math.floor(round(self.drop_share * k, 9)))
        _, kept = jax.lax.top_k(accuracies, k - dropped)  # the softmax keeps the order
        probabilities = jax.nn.softmax(accuracies / self.temperature)
        return kept, jax.nn.softmax(probabilities[kept] / self.temperature)

    def next_generation(self, key: jax.Array, heads: jax.Array, accuracies: jax.Array) -> jax.Array:
        """New (k, features) heads, drawn from the survivors with replacement, plus noise."""
        chex.assert_shape(accuracies, heads.shape[:1])
        draw_key, noise_key = jax.random.split(key)
        kept, chances = self.survivors(accuracies)
        parents = jax.random.choice(draw_key, kept, (len(heads),), p=chances)
        noise = jax.random.normal(noise_key, heads.shape) * math.sqrt(self.noise_variance)
        return heads[parents] + noise


@dataclasses.dataclass(frozen=True, eq=False)  # the user's callable need not be hashable
class OwnRule:
    """A user's function (key, heads, accuracies) -> heads, in the place of `Evolution`."""

    next_generation: Callable[[jax.Array, jax.Array, jax.Array], jax.Array]


def combine(logits: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Classes by majority vote and by mean probability, for logits (k, batch).

    The mean probability settles a tied vote.
    """
    by_probability = jax.nn.sigmoid(logits).mean(0) > 0.5
    margin = 2 * (logits > 0).sum(0) - len(logits)
    return jnp.where(margin == 0, by_probability, margin > 0), by_probability


class Rules(NamedTuple):
    """Traced switches, so that the method and its controls share one compiled program."""

    replace_heads: Any = True
    random_survivors: Any = False


@dataclasses.dataclass(frozen=True)
class EvolvingHeads(Classifier):
    """Binary classification by k heads on the outputs of `model`."""

    k: int = 100
    head_scale: float = 1.0
    evolution: Evolution | OwnRule = dataclasses.field(default_factory=Evolution)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.k >= 1, f"k, the number of heads, must be at least 1; got {self.k}.")
        require(self.head_scale > 0, f"head_scale must be above 0; got {self.head_scale}.")

    def init_variables(self, inputs: Inputs) -> Variables:
        key = jax.random.fold_in(stream(inputs.key, "method"), 0)
        heads = self.head_scale * jax.random.normal(key, (self.k, self.model.outputs))
        return {**super().init_variables(inputs), "heads": heads}

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs
    ) -> tuple[jax.Array, Variables]:
        if folded := self._folded(variables):
            logits, updated = Classifier(folded[0]).forward(folded[1], batch.images)
        else:
            features, updated = self.forward(_trunk(variables), batch.images)
            # Without the barrier XLA folds in a transpose, and picks a slower gradient.
            logits = jax.lax.optimization_barrier(features) @ variables["heads"].T
        # The cross-entropy, in half the exponentials that optax takes for soft labels.
        losses = jax.nn.softplus(logits * (1 - 2 * batch.examples.label[:, None]))
        return batch.mean(losses.mean(1)), updated

    def head_logits(self, variables: Variables, images: jax.Array) -> jax.Array:
        if folded := self._folded(variables):
            return jnp.asarray(folded[0].apply(folded[1], images)).T
        return variables["heads"] @ jnp.asarray(self.model.apply(_trunk(variables), images)).T

    def _folded(self, variables: Variables) -> tuple[CNN, Variables] | None:
        """For few heads, the CNN whose readout is W times the heads, which multiplies less."""
        model, params = self.model, variables["params"]
        if type(model) is not CNN or model.readout_bias or 2 * self.k > model.outputs:
            return None
        readout = {"kernel": params["readout"]["kernel"] @ variables["heads"].T}
        folded = _trunk(variables) | {"params": {**params, "readout": readout}}
        return model.clone(outputs=self.k), folded

    def predict(self, variables: Variables, inputs: Inputs, images: jax.Array) -> jax.Array:
        logits = self.head_logits(variables, images)
        return jnp.concatenate([logits > 0, jnp.stack(combine(logits))])

    def score(self, metrics: Metrics) -> jax.Array:
        return _head_accuracies(metrics).max()

    def between(
        self, state: State, metrics: Metrics, inputs: Inputs[Rules], round_index: jax.Array
    ) -> State:
        key = jax.random.fold_in(stream(inputs.key, "method"), round_index)
        shuffle_key, key = jax.random.split(key)
        accuracies, heads, rules = _head_accuracies(metrics), state.variables["heads"], inputs.knobs
        # Shuffling the scores removes the selection and leaves all else as it was.
        shuffled = jax.random.permutation(shuffle_key, accuracies)
        accuracies = jnp.where(rules.random_survivors, shuffled, accuracies)
        offspring = self.evolution.next_generation(key, heads, accuracies)
        heads = jnp.where(rules.replace_heads, offspring, heads)
        return state._replace(variables={**state.variables, "heads": heads})


@dataclasses.dataclass(frozen=True)
class FrozenTrunk(EvolvingHeads):
    """Evolution alone: the trunk and W stay as they began. The loss is that of one batch."""

    def plan(self, inputs: Inputs, round_index: jax.Array) -> Any:
        return jax.tree.map(lambda steps: steps[:1], super().plan(inputs, round_index))

    def step(self, state: State, item: Any, inputs: Inputs) -> tuple[State, jax.Array]:
        return state, self.loss(state.variables, self.batch(item, inputs), inputs)[0]


@dataclasses.dataclass(frozen=True)
class EvolutionaryHeads(Tunable):
    """`EvolvingHeads`, selected and mutated on one half of the validation set.

    The other half chooses the head that predicts.
    """

    k: int = 100
    evolution: Evolution = dataclasses.field(default_factory=Evolution)

    @classmethod
    def build(cls, backbone: nn.Module, problem: Problem, **settings: Any) -> Self:
        return cls(Network(backbone, _FEATURES), **settings)

    @classmethod
    def obstacle(cls, problem: Problem) -> str:
        classes = problem.data.num_classes
        if classes == 2:
            return ""
        return f"The method's heads tell two classes apart, and the data have {classes}."

    @property
    def _heads(self) -> EvolvingHeads:
        return EvolvingHeads(self.model, k=self.k, evolution=self.evolution)

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        return self._heads.init_variables(inputs)

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs[Knobs]
    ) -> tuple[jax.Array, Variables]:
        return self._heads.loss(variables, batch, inputs)

    def class_logits(
        self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array
    ) -> jax.Array:
        logits = self._heads.head_logits(variables, images)
        # The mean probability counts as one more vote, which can only settle a tie.
        soft = jax.nn.sigmoid(jnp.stack([-logits, logits], -1)).mean(0)
        votes = jnp.stack([logits <= 0, logits > 0], -1).sum(0) + soft
        heads = jnp.stack([jnp.zeros_like(logits), logits], -1)
        return jnp.concatenate([heads, jnp.log(jnp.stack([votes, soft]))])

    def between(
        self, state: State, metrics: Metrics, inputs: Inputs[Knobs], round_index: jax.Array
    ) -> State:
        unbiased = inputs.knobs.unbiased
        hits = (
            self._predictions(state.variables, inputs, {"val": unbiased})["val"] == unbiased.label
        )
        # Counted as one group, since selection needs no attribute.
        fitness = {"val_correct": hits.sum(1, keepdims=True), "val_count": jnp.int32(unbiased.size)}
        rules = Rules(random_survivors=inputs.knobs.get("random_survivors", False))
        ruled = Inputs(inputs.key, inputs.pool, inputs.data, rules)
        return self._heads.between(state, fitness, ruled, round_index)


def _trunk(variables: Variables) -> Variables:
    return {name: collection for name, collection in variables.items() if name != "heads"}


def _head_accuracies(metrics: Metrics) -> jax.Array:
    return metrics["val_correct"][HEADS].sum(-1) / metrics["val_count"].sum()


METHOD = Method(
    "evolution",
    EvolutionaryHeads,
    [Need.VALIDATION_LABELS],
    grid(rate_factor=(1, 1e-3)),  # the thesis trains at 1e-6, far below ERM's rate
    "Evolutionary heads",
    trains_on_validation=True,
)
CONTROL = dataclasses.replace(
    METHOD,
    name="random_survivors",
    title="Random survivors",
    settings=[{**setting, "random_survivors": 1} for setting in METHOD.settings],
    control_of=METHOD.name,
)
