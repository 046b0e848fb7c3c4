"""Frozen features with a mean of 0 and one scale, so that one learning rate suits any backbone."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from sbias.data.dataset import Dataset, Render, Split
from sbias.methods.tuning import cuts

_MOST_EXAMPLES = 10_000  # that the statistics are taken from


def standardised(data: Dataset, pool: Any) -> Dataset:
    """The same data set, whose features are drawn in the units of its training examples.

    Every class weighs the same in the mean, or a readout would need a large bias, which is slow
    to learn. One scale for all features keeps the nearly dead ones quiet.
    """
    if units(data.look):
        return data
    sample = data.train.take(
        cuts.by_set(data.train.label, 0)[:: -(-data.train.size // _MOST_EXAMPLES)]
    )
    features = np.asarray(data.images(pool, sample))
    mean = np.mean([features[sample.label == y].mean(0) for y in np.unique(sample.label)], 0)
    scale = np.sqrt(np.mean((features - mean) ** 2)) or 1
    look = {**data.look, "feature_mean": mean, "feature_scale": np.full_like(mean, scale)}
    return dataclasses.replace(data, look=look, render=_Standardising(data.render))


def standardise(features: Any, look: Mapping[str, Any]) -> Any:
    """A backbone's features, as a data set with this `look` gives them to training."""
    if "feature_mean" not in look:
        return features
    return (features - look["feature_mean"]) * (1 / look["feature_scale"])


def units(look: Mapping[str, Any]) -> dict[str, Any]:
    """All that `standardise` reads of a look."""
    return {name: look[name] for name in ("feature_mean", "feature_scale") if name in look}


@dataclasses.dataclass(frozen=True)
class _Standardising:
    """A value and no closure, so that all seeds share one compiled program."""

    render: Render

    def __call__(self, rows: Any, examples: Split, look: Any) -> Any:
        return standardise(self.render(rows, examples, look), look)
