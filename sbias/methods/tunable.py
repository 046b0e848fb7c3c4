"""The base class of the compared methods, with their selection rule and hyperparameters."""

import dataclasses
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from sbias.data.dataset import Dataset, Split
from sbias.methods.tuning import cuts, selection, standardised
from sbias.methods.tuning.knobs import Knobs
from sbias.models.network import Network
from sbias.training import evaluation
from sbias.training.classifier import Classifier, Variables
from sbias.training.learner import Inputs, Metrics, stream


class Problem(NamedTuple):
    """What a method may look at before training, to size its model or to decline."""

    data: Dataset
    group_names: tuple[str, ...]
    image_size: tuple[int, ...]  # height and width; () if the data are features without images
    epochs: int
    frozen: bool = False  # whether the backbone only passes on features that never change
    has_spare: bool = False  # unused training images, which can serve as unlabelled data
    has_environments: bool = False  # whether the data name environments
    has_weak_backbone: bool = False
    has_class_token: bool = False  # of a frozen ViT, whose last heads can be masked
    has_patch_mean: bool = False  # among the frozen features
    units: np.ndarray | None = None  # `Source.units`
    has_regions: bool = False  # that can be edited out of the images

    def fewest_units(self, examples: Split) -> int:
        """The number of independent examples in the class that has the fewest."""
        units = cuts.units_of(examples.row, self.units)
        return int(cuts.count_units(examples.label, units, self.data.num_classes).min())


@dataclasses.dataclass(frozen=True)
class Tunable(Classifier):
    """Empirical risk minimisation (ERM), with the checkpoint chosen on validation data by `rule`.

    Hyperparameters arrive as traced values in `Inputs.knobs`, so all trials of a method share one
    compiled program. "rate_factor" multiplies the learning rate, and "added_decay" is weight decay.
    A method keeps its own state in `variables["method"]`, a dict that `loss` may replace.
    """

    rule: str = "group_mean_accuracy"

    def __post_init__(self) -> None:
        super().__post_init__()
        selection.named(self.rule)

    @classmethod
    def build(cls, backbone: nn.Module, problem: Problem, **settings: Any) -> Self:
        return cls(Network(backbone, problem.data.num_classes), **settings)

    @classmethod
    def obstacle(cls, problem: Problem) -> str:
        """Why the method cannot work on this problem, beyond its declared needs; or ""."""
        return ""

    @property
    def uses_optimizer(self) -> bool:
        """Whether the learning rate and weight decay matter, and so are worth tuning."""
        return True

    def failure(self, metrics: Metrics) -> str:
        """Why a run that ended with these metrics did not apply the method; or ""."""
        return ""

    def transformation(self, inputs: Inputs[Knobs]) -> optax.GradientTransformation:
        optimizer = self.optimizer.build(inputs.knobs.get("added_decay"))
        return optax.chain(optimizer, optax.scale(inputs.knobs.get("rate_factor", 1.0)))

    def class_logits(
        self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array
    ) -> jax.Array:
        """As (predictors, batch, classes). Validation data picks one of the predictors."""
        return jnp.asarray(self.model.apply(variables, images))[None]

    def predict(self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array) -> jax.Array:
        return self.class_logits(variables, inputs, images).argmax(-1)

    def probabilities(
        self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array
    ) -> jax.Array:
        """As (predictors, batch, classes). A method with its own `predict` gives only 0 and 1."""
        if type(self).predict is not Tunable.predict:
            return jax.nn.one_hot(self.predict(variables, inputs, images), inputs.data.num_classes)
        return jax.nn.softmax(self.class_logits(variables, inputs, images))

    def val_scores(self, metrics: Metrics) -> jax.Array:
        """The selection rule's score for each predictor."""
        sets = "selection" if "selection_count" in metrics else "val"
        summary = selection.named(self.rule).summary
        return summary(metrics[f"{sets}_correct"], metrics[f"{sets}_count"])

    def score(self, metrics: Metrics) -> jax.Array:
        return self.val_scores(metrics).max()

    def examine(self, snapshot: Variables, inputs: Inputs[Knobs]) -> Metrics:
        """Training accuracy comes from a sample: a whole pass can cost more than a short trial."""
        data = inputs.data
        sample = np.random.RandomState(0).permutation(data.train.size)
        sampled = data.replace(train=data.train.take(sample[: self.curve_train_examples or None]))
        metrics = super().examine(snapshot, inputs._replace(data=sampled))
        groups = evaluation.count_by_group(data, data.train, jnp.ones(data.train.size, bool))
        metrics |= {"train_groups": groups, "val_scores": self.val_scores(metrics)}
        return metrics | standardised.units(data.look)  # a model needs them, without the data

    def uniforms(self, inputs: Inputs[Knobs], round_index: jax.Array) -> jax.Array:
        """A number in [0, 1) for every place in a round's batches."""
        key = jax.random.fold_in(stream(inputs.key, "method"), round_index)
        return jax.random.uniform(key, (self.steps(inputs), self.batch_size))

    def draw(
        self, examples: Split, chances: jax.Array, inputs: Inputs[Knobs], round_index: jax.Array
    ) -> tuple[Split, jax.Array]:
        """A `plan` that draws with replacement, in proportion to each example's chance."""
        return pick(examples, jnp.cumsum(chances), self.uniforms(inputs, round_index))

    def _tally(
        self, inputs: Inputs[Knobs], splits: dict[str, Split], predictions: dict[str, jax.Array]
    ) -> Metrics:
        metrics = super()._tally(inputs, splits, predictions)
        if sets := inputs.knobs.get("selection_sets"):
            metrics |= selection.tally(sets, splits["val"], predictions["val"])
        return metrics


def training_groups(examples: Split, inputs: Inputs[Knobs]) -> tuple[jax.Array, int]:
    """The examples' groups, and how many there are: those that the method inferred, if it did."""
    if inferred := inputs.knobs.get("inferred_groups"):
        return inferred(examples), inferred.count
    return inputs.data.group(examples), inputs.data.num_groups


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
