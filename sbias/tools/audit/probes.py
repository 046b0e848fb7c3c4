"""Looking inside one trained network: its features, a refitted last layer, and its mistakes."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special

from sbias.core.features import BATCH_SIZE
from sbias.data.dataset import Dataset, Split
from sbias.data.resampling import ranks
from sbias.methods.shared import refit
from sbias.models.pretrained.extraction import Extractor

_MOST_PER_GROUP = 1000
_MOST_VALUES = 1 << 26  # of the features that a fit holds: 256 MB
# A covered square is two cells of a grid wide. Large images get a coarse grid, which takes 26
# passes through the backbone and not 50: one batch.
_GRID, _COARSE_GRID, _LARGE = 8, 6, 128

Readout = dict[str, Any]  # "kernel" and "bias"
_fit = jax.jit(refit.fit_readout, static_argnums=3)


class Reading(NamedTuple):
    """Of the test split."""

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
    batches = [[_logits(r, f) for r in readouts] for f in map(features_of, _batches(data.test))]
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
    starts = range(0, examples.size, BATCH_SIZE)
    return [examples.take(slice(start, start + BATCH_SIZE)) for start in starts]


def _logits(readout: Readout, features: np.ndarray) -> np.ndarray:
    return features @ readout["kernel"] + readout["bias"]


@dataclasses.dataclass(frozen=True)
class Mistake:
    seed: int
    row: int  # in the pool
    label: int
    answer: int
    confidence: float | None
    image: np.ndarray | None = None
    saliency: np.ndarray | None = None  # (height, width), in logits


def mistakes_of(data: Dataset, logits: np.ndarray, group: int) -> np.ndarray:
    """The positions of a test group's mistakes, the most confident first."""
    wrong = np.flatnonzero((data.group(data.test) == group) & (logits.argmax(1) != data.test.label))
    margins = logits[wrong].max(1) - logits[wrong, data.test.label[wrong]]
    return wrong[np.argsort(-margins, kind="stable")]


def described(seed: int, examples: Split, logits: np.ndarray) -> list[Mistake]:
    return [
        Mistake(seed, int(row), int(label), int(each.argmax()), float(special.softmax(each).max()))
        for row, label, each in zip(examples.row, examples.label, logits, strict=True)
    ]


def average_image(data: Dataset, pool: Any) -> np.ndarray:
    spread = np.linspace(0, data.test.size - 1, 64).astype(int)
    return np.asarray(data.images(pool, data.test.take(spread))).mean(0)


def explained(
    mistake: Mistake, image: np.ndarray, neutral: np.ndarray, extract: Extractor, readout: Readout
) -> Mistake:
    """With its image, and the regions that speak for its wrong answer."""
    direction = readout["kernel"][:, mistake.answer] - readout["kernel"][:, mistake.label]
    saliency = occlusion(lambda images: extract(images) @ direction, image, neutral)
    return dataclasses.replace(mistake, image=image, saliency=saliency)


def occlusion(
    score: Callable[[np.ndarray], np.ndarray], image: np.ndarray, neutral: np.ndarray
) -> np.ndarray:
    """For each pixel, the mean fall of `score` when a square around it shows `neutral` instead.

    After Zeiler and Fergus (2014). It needs no gradient, so it suits any backbone.
    """
    grid = _COARSE_GRID if max(image.shape[:2]) > _LARGE else _GRID
    rows, columns = (np.arange(size) * grid // size for size in image.shape[:2])
    squares = np.stack(
        [
            np.outer(np.isin(rows, (i, i + 1)), np.isin(columns, (j, j + 1)))
            for i, j in itertools.product(range(grid - 1), repeat=2)
        ]
    )
    covered = np.where(squares[..., None], neutral, image)
    whole, *others = score(np.concatenate([image[None], covered]))
    return np.tensordot(whole - np.array(others), squares, 1) / squares.sum(0)
