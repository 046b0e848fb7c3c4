"""Linear probes on a trained network's features: for the attribute, and a new last layer."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from sbias.data.dataset import Dataset, Split
from sbias.data.resampling import ranks
from sbias.methods.shared import refit
from sbias.methods.shared.refit import Readout, logits_of
from sbias.models.pretrained import extraction

_MOST_PER_GROUP = 1000
_MOST_VALUES = 1 << 26  # of the features that a fit holds: 256 MB

_fit = jax.jit(refit.fit_readout, static_argnums=3)


class Reading(NamedTuple):
    """What the trained, refitted and attribute layers predict on the test split."""

    logits: np.ndarray  # (examples, classes), of the network as it was trained
    refit_correct: np.ndarray  # per group
    attribute_correct: np.ndarray
    refit: Readout


def read(
    data: Dataset, features_of: Callable[[Split], np.ndarray], readout: Readout, l2: float
) -> Reading:
    """Fits a probe for the attribute and a new last layer on validation data, and tests both."""
    room = _MOST_VALUES // (len(readout["kernel"]) * data.num_groups)
    val = _at_most(data, data.val, int(np.clip(room, 1, _MOST_PER_GROUP)))
    features = np.concatenate([features_of(batch) for batch in _batches(val)])
    weights = refit.balancing_weights(data.group(val), data.num_groups)
    readouts = jax.device_get(
        [
            readout,
            _fit(features, val.label, weights, data.num_classes, l2),
            _fit(features, val.attribute, weights, data.num_attributes, l2),
        ]
    )
    batches = [[logits_of(r, f) for r in readouts] for f in map(features_of, _batches(data.test))]
    trained, refitted, probed = map(np.concatenate, zip(*batches, strict=True))

    def correct(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.bincount(data.group(data.test), logits.argmax(1) == truth, data.num_groups)

    counts = correct(refitted, data.test.label), correct(probed, data.test.attribute)
    return Reading(trained, *counts, refit=readouts[1])


def _at_most(data: Dataset, examples: Split, each: int) -> Split:
    groups = data.group(examples)
    kept = np.flatnonzero(ranks(groups)[0] < each)
    return examples.take(kept[np.argsort(groups[kept], kind="stable")])


def _batches(examples: Split) -> list[Split]:
    return list(map(examples.take, extraction.batches(np.arange(examples.size))))
