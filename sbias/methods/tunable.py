"""The base of the methods that are compared: one selection rule, and settings that are traced."""

import dataclasses
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from sbias.data.dataset import Dataset, Split
from sbias.errors import require
from sbias.models.network import Network
from sbias.training import batches, evaluation
from sbias.training.classifier import Classifier, Variables
from sbias.training.learner import Inputs, Metrics, stream

RULES = ("group_mean_accuracy", "worst_group_accuracy", "accuracy")


class Problem(NamedTuple):
    """What a method may look at before training, to size its model or to decline."""

    data: Dataset
    group_names: tuple[str, ...]
    image_size: tuple[int, ...]  # height and width
    epochs: int


@dataclasses.dataclass(frozen=True)
class Tunable(Classifier):
    """Plain training (ERM), chosen on validation data by `rule`.

    `Inputs.knobs` is a dict of traced settings, so all trials of a method share one program. Its
    "rate_factor", if any, multiplies the learning rate. A method keeps any state of its own in
    `variables["method"]`, a dict that `loss` may return anew.
    """

    rule: str = RULES[0]

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.rule in RULES, f"Unknown selection rule {self.rule!r}; use {', '.join(RULES)}."
        )

    @classmethod
    def build(cls, backbone: nn.Module, problem: Problem, **settings: Any) -> Self:
        return cls(Network(backbone, problem.data.num_classes), **settings)

    @classmethod
    def obstacle(cls, problem: Problem) -> str:
        """Why the method cannot work on this problem, beyond its declared needs; or ""."""
        return ""

    def failure(self, metrics: Metrics) -> str:
        """Why a run that ended with these metrics did not apply the method; or ""."""
        return ""

    def transformation(self, inputs: Inputs) -> optax.GradientTransformation:
        factor = inputs.knobs.get("rate_factor", 1.0)
        return optax.chain(self.optimizer.build(), optax.scale(factor))

    def val_scores(self, metrics: Metrics) -> jax.Array:
        """The rule's figure for each predictor. Groups without examples do not count."""
        correct, count = metrics["val_correct"], metrics["val_count"]
        if self.rule == "accuracy":
            return correct.sum(-1) / count.sum()
        summary = jnp.nanmin if self.rule == "worst_group_accuracy" else jnp.nanmean
        return summary(jnp.where(count > 0, correct / count, jnp.nan), -1)

    def score(self, metrics: Metrics) -> jax.Array:
        return self.val_scores(metrics).max()

    def examine(self, snapshot: Variables, inputs: Inputs) -> Metrics:
        """Training accuracy comes from a sample: a whole pass can cost more than a short trial."""
        data = inputs.data
        sample = np.random.RandomState(0).permutation(data.train.size)
        sampled = data.replace(train=data.train.take(sample[: self.curve_train_examples or None]))
        metrics = super().examine(snapshot, inputs._replace(data=sampled))
        groups = evaluation.count_by_group(data, data.train, jnp.ones(data.train.size, bool))
        return metrics | {"train_groups": groups, "val_scores": self.val_scores(metrics)}

    def steps(self, inputs: Inputs) -> int:
        """The steps of a round, which are the same whatever examples a method draws."""
        per_epoch = batches.steps_per_epoch(inputs.data.train.size, self.batch_size)
        return self.steps_per_round or per_epoch

    def uniforms(self, inputs: Inputs, round_index: jax.Array) -> jax.Array:
        """A number in [0, 1) for every place in a round's batches."""
        key = jax.random.fold_in(stream(inputs.key, "method"), round_index)
        return jax.random.uniform(key, (self.steps(inputs), self.batch_size))

    def draw(
        self, examples: Split, chances: jax.Array, inputs: Inputs, round_index: jax.Array
    ) -> tuple[Split, jax.Array]:
        """A `plan` that draws with replacement, in proportion to each example's chance."""
        return pick(examples, jnp.cumsum(chances), self.uniforms(inputs, round_index))


def pick(examples: Split, cumulative: jax.Array, uniforms: jax.Array) -> tuple[Split, jax.Array]:
    """The examples on which `uniforms` fall, given their cumulative chances; and weights of 1."""
    positions = jnp.searchsorted(cumulative, (1 - uniforms) * cumulative[-1])
    return examples.take(positions), jnp.ones(uniforms.shape)


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Per example, for logits (..., batch, classes)."""
    return optax.softmax_cross_entropy(logits, jax.nn.one_hot(labels, logits.shape[-1]))


def means_by(values: jax.Array, member: jax.Array) -> jax.Array:
    """The mean of `values` under each row of (sets, batch) weights; 0 for an empty set."""
    total = member.sum(-1)
    return (member * values).sum(-1) / jnp.where(total > 0, total, 1)
