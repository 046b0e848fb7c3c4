"""One run of the ViT study, measured under every choice of heads."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from sbias.data.dataset import Dataset, Split
from sbias.methods import diversity, head_selection
from sbias.methods.shared.diversity_training import DiverseClassifier
from sbias.training import evaluation
from sbias.training.classifier import State, Variables, tally
from sbias.training.learner import Inputs, Metrics

# The predictors, in order: all heads, two selected subsets, then every head alone.
ALL, SUBSET, BIASED_SUBSET, SINGLE = 0, 1, 2, slice(3, None)

SAMPLES = 32  # test images whose attention is kept
_SIMILARITY_EXAMPLES = 256


@dataclasses.dataclass(frozen=True)
class HeadSelector(DiverseClassifier):
    """`Inputs.knobs["biased"]` is the same `Dataset` with its held-out splits in distribution.

    That data set's metrics start with `biased_`. If `knobs["suggests"]` gives each attribute's
    class, `test_spurious` counts the predictions that are that class.
    """

    exhaustive_up_to: int = 6

    def evaluate(self, state: State, inputs: Inputs) -> Metrics:
        kept = self._kept(state.variables, inputs)

        def measure(data: Dataset) -> Metrics:
            train = data.train.take(slice(self.curve_train_examples or None))
            splits = {"train": train, "val": data.val, "test": data.test}
            predictions = self._masked_predictions(state.variables, kept, data, inputs.pool, splits)
            counts = tally(data, splits, predictions)
            if "suggests" in inputs.knobs:
                suggested = inputs.knobs["suggests"][data.test.attribute]
                counts["test_spurious"] = (predictions["test"] == suggested).sum(-1)
            return counts

        both = jax.lax.map(measure, _both(inputs))
        metrics = {name: counts[0] for name, counts in both.items()}
        metrics |= {f"biased_{name}": c[1] for name, c in both.items() if "train" not in name}
        return metrics | {"kept": kept}

    def score(self, metrics: Metrics) -> jax.Array:
        return metrics["val_correct"][SINGLE].sum(-1).max() / metrics["val_count"].sum()

    def examine(self, snapshot: Variables, inputs: Inputs) -> Metrics:
        data = inputs.data
        flips = {}
        if data.planted:
            splits = {"test": data.test, "swapped": evaluation.swap_attribute(data, data.test)}
            kept = self._kept(snapshot, inputs)
            predictions = self._masked_predictions(snapshot, kept, data, inputs.pool, splits)
            flips = {"test_flips": (predictions["test"] != predictions["swapped"]).sum(-1)}
        images = data.images(inputs.pool, data.test.take(slice(_SIMILARITY_EXAMPLES)))
        _, gradients = diversity.head_gradients(
            self.model, snapshot, images, layer=self.layer, top=self.top
        )
        attention = self.model.apply(snapshot, images, self.layer, method="attention")
        everyone = jnp.ones(data.train.size, bool)
        return flips | {
            "train_shares": evaluation.count_by_group(data, data.train, everyone) / len(everyone),
            "similarity": diversity.head_similarity(gradients, exact_cosine=self.exact_cosine),
            "attention": jnp.asarray(attention)[:SAMPLES],
        }

    def _kept(self, variables: Variables, inputs: Inputs) -> jax.Array:
        """Each predictor's heads in the chosen layer, as (predictors, heads)."""

        def select(data: Dataset) -> jax.Array:
            def correct(mask: Any) -> jax.Array:
                (predictions,) = evaluation.predictions(
                    lambda images: self._classes(variables, images, mask)[None],
                    data,
                    inputs.pool,
                    [data.val],
                )
                return (predictions == data.val.label).sum()

            return head_selection.best_subset(
                correct, self.model, self.layer, exhaustive_up_to=self.exhaustive_up_to
            )[self.layer]

        heads = self.model.heads
        return jnp.vstack([jnp.ones(heads), jax.lax.map(select, _both(inputs)), jnp.eye(heads)])

    def _masked_predictions(
        self, variables: Variables, kept: Any, data: Dataset, pool: Any, splits: dict[str, Split]
    ) -> dict[str, jax.Array]:
        def predict(images: jax.Array) -> jax.Array:
            return head_selection.over_masks(
                lambda mask: self._classes(variables, images, mask), self.model, kept, self.layer
            )

        predictions = evaluation.predictions(predict, data, pool, list(splits.values()))
        return dict(zip(splits, predictions, strict=True))

    def _classes(self, variables: Variables, images: jax.Array, mask: Any) -> jax.Array:
        return jnp.asarray(self.model.apply(variables, images, mask)).argmax(-1)


def _both(inputs: Inputs) -> Dataset:
    """The unbiased and the biased data stacked, so that one compiled pass serves both."""
    return jax.tree.map(lambda *pair: jnp.stack(pair), inputs.data, inputs.knobs["biased"])
