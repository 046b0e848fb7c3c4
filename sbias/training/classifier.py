"""Supervised training. A method subclasses `Classifier` and overrides the part that it changes."""

import dataclasses
import functools
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from sbias.data.dataset import Dataset, Split
from sbias.errors import require
from sbias.training import batches, evaluation, live_weights
from sbias.training.augmentation import Augmentation
from sbias.training.learner import Inputs, Learner, Metrics, stream
from sbias.training.optimizer import Optimizer
from sbias.training.schedule import Schedule

# Flax collections by name. Gradients change "params" only.
Variables = dict[str, Any]


class State(NamedTuple):
    variables: Variables
    opt_state: optax.OptState


class Batch(NamedTuple):
    images: jax.Array
    examples: Split
    weights: jax.Array  # 0 for padding

    def mean(self, per_example: jax.Array) -> jax.Array:
        return (per_example * self.weights).sum() / self.weights.sum()


@dataclasses.dataclass(frozen=True)
class Classifier(Learner):
    """Cross-entropy training of `model(images, train=...)` on the `Dataset` in `Inputs.data`.

    Its metrics are `<split>_correct` (predictors, groups) and `<split>_count` (groups,) for
    train, val and test. `examine` takes them on whole splits, and adds `test_flips`.
    """

    model: nn.Module
    optimizer: Optimizer = dataclasses.field(default_factory=Optimizer)
    batch_size: int = 64
    steps_per_round: int = 0  # 0: one epoch
    curve_train_examples: int = 1024  # curves use this many of the split; 0: all
    curve_test_examples: int = 0
    rate_schedule: Schedule = dataclasses.field(default_factory=Schedule, kw_only=True)
    augmentation: Augmentation = dataclasses.field(default_factory=Augmentation, kw_only=True)

    def __post_init__(self) -> None:
        require(self.batch_size >= 1, f"batch_size must be at least 1; got {self.batch_size}.")
        for name in ("steps_per_round", "curve_train_examples", "curve_test_examples"):
            require(getattr(self, name) >= 0, f"{name} cannot be negative.")

    def init_variables(self, inputs: Inputs) -> Variables:
        images = inputs.data.images(inputs.pool, inputs.data.train.take(slice(1)))
        return dict(self.model.init(stream(inputs.key, "weights"), images))

    def transformation(self, inputs: Inputs) -> optax.GradientTransformation:
        return self.optimizer.build()

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs
    ) -> tuple[jax.Array, Variables]:
        """The loss, and the collections that the forward pass updated."""
        logits, updated = self.forward(variables, batch.images)
        labels = jax.nn.one_hot(batch.examples.label, logits.shape[-1])
        return batch.mean(optax.softmax_cross_entropy(logits, labels)), updated

    def forward(self, variables: Variables, images: jax.Array) -> tuple[Any, Variables]:
        """The model in training mode, and its new batch statistics if it has any."""
        outputs, updated = self.model.apply(variables, images, train=True, mutable=["batch_stats"])
        return outputs, dict(updated)

    def predict(self, variables: Variables, inputs: Inputs, images: jax.Array) -> jax.Array:
        """Classes as (predictors, batch)."""
        return jnp.argmax(jnp.asarray(self.model.apply(variables, images)), -1)[None]

    def init(self, inputs: Inputs) -> State:
        variables = self.init_variables(inputs)
        return State(variables, self._descent(inputs).init(variables["params"]))

    def steps(self, inputs: Inputs) -> int:
        """The steps of a round, which are the same whatever examples a method draws."""
        per_epoch = batches.steps_per_epoch(inputs.data.train.size, self.batch_size)
        return self.steps_per_round or per_epoch

    def plan(self, inputs: Inputs, round_index: jax.Array) -> tuple[Split, jax.Array]:
        train, steps = inputs.data.train, self.steps(inputs)
        positions, weights = batches.shuffled(
            stream(inputs.key, "order"), train.size, self.batch_size, round_index, steps
        )
        return train.take(positions), weights

    def batch(self, item: tuple[Split, jax.Array], inputs: Inputs) -> Batch:
        examples, weights = item
        return Batch(inputs.data.images(inputs.pool, examples), examples, weights)

    def step(self, state: State, item: Any, inputs: Inputs) -> tuple[State, jax.Array]:
        batch, params = self.batch(item, inputs), state.variables["params"]
        if self.augmentation:
            _, clock = cast(tuple, state.opt_state)
            key = jax.random.fold_in(stream(inputs.key, "augmentation"), clock.count)
            batch = batch._replace(images=self.augmentation.apply(key, batch.images))
        with_gradients = jax.value_and_grad(
            lambda params: self.loss({**state.variables, "params": params}, batch, inputs),
            has_aux=True,
        )

        def update(gradients: Any, before: tuple[Any, optax.OptState]) -> Any:
            updates, opt_state = self._descent(inputs).update(gradients, before[1], before[0])
            return optax.apply_updates(before[0], updates), opt_state

        # Weight decay, or a method's own transformation, may move a weight that has no gradient.
        is_plain = type(self).transformation is Classifier.transformation
        if is_plain and not self.optimizer.weight_decay and live_weights.may_gain(params):
            value, after = live_weights.descend(with_gradients, update, params, state.opt_state)
        else:
            value, gradients = with_gradients(params)
            after = update(gradients, (params, state.opt_state))
        (loss, updated), (params, opt_state) = value, after
        return State({**state.variables, **updated, "params": params}, opt_state), loss

    def evaluate(self, state: State, inputs: Inputs) -> Metrics:
        data = inputs.data
        splits = {
            "train": data.train.take(slice(self.curve_train_examples or None)),
            "val": data.val,
            "test": data.test.take(slice(self.curve_test_examples or None)),
        }
        return self._tally(inputs, splits, self._predictions(state.variables, inputs, splits))

    def score(self, metrics: Metrics) -> jax.Array:
        return metrics["val_correct"].sum(-1).max() / metrics["val_count"].sum()

    def snapshot(self, state: State) -> Variables:
        return state.variables

    def examine(self, snapshot: Variables, inputs: Inputs) -> Metrics:
        data = inputs.data
        splits = {"train": data.train, "val": data.val, "test": data.test}
        swapped = {"swapped": evaluation.swap_attribute(data, data.test)} if data.planted else {}
        predictions = self._predictions(snapshot, inputs, splits | swapped)
        metrics = self._tally(inputs, splits, predictions)
        if swapped:
            metrics["test_flips"] = (predictions["swapped"] != predictions["test"]).sum(-1)
        return metrics

    def _descent(self, inputs: Inputs) -> optax.GradientTransformation:
        """Any `transformation` under the schedule, whose count of steps also keys augmentation."""
        if not (self.rate_schedule or self.augmentation):
            return self.transformation(inputs)
        factors = self.rate_schedule.factors(self.steps(inputs))
        return optax.chain(self.transformation(inputs), optax.scale_by_schedule(factors))

    def _tally(
        self, inputs: Inputs, splits: dict[str, Split], predictions: dict[str, jax.Array]
    ) -> Metrics:
        return tally(inputs.data, splits, predictions)

    def _predictions(
        self, variables: Variables, inputs: Inputs, splits: dict[str, Split]
    ) -> dict[str, jax.Array]:
        predict = functools.partial(self.predict, variables, inputs)
        predictions = evaluation.predictions(
            predict, inputs.data, inputs.pool, list(splits.values())
        )
        return dict(zip(splits, predictions, strict=True))


def tally(data: Dataset, splits: dict[str, Split], predictions: dict[str, jax.Array]) -> Metrics:
    metrics = {}
    for name, examples in splits.items():
        correct, everyone = predictions[name] == examples.label, jnp.ones(examples.size, bool)
        metrics[f"{name}_correct"] = evaluation.count_by_group(data, examples, correct)
        metrics[f"{name}_count"] = evaluation.count_by_group(data, examples, everyone)
    return metrics
