"""A model's most confident mistakes, and the parts of each image that cause them."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from sbias.data.dataset import Dataset, Split
from sbias.methods.shared.refit import Readout
from sbias.models.pretrained.extraction import Extractor

# A covered square is two cells of a grid wide. Large images get a coarse grid, which takes 26
# passes through the backbone and not 50: one batch.
_GRID, _COARSE_GRID, _LARGE = 8, 6, 128


@dataclasses.dataclass(frozen=True)
class Mistake:
    seed: int
    row: int  # in the image array
    label: int
    prediction: int
    confidence: float | None
    image: np.ndarray | None = None
    saliency: np.ndarray | None = None  # (height, width), in logits


def in_group(data: Dataset, logits: np.ndarray, group: int) -> np.ndarray:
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


def with_saliency(
    mistake: Mistake, image: np.ndarray, neutral: np.ndarray, extract: Extractor, readout: Readout
) -> Mistake:
    """Adds the image, and a map of the regions that support the wrong prediction."""
    direction = readout["kernel"][:, mistake.prediction] - readout["kernel"][:, mistake.label]
    saliency = occlusion(lambda images: extract(images) @ direction, image, neutral)
    return dataclasses.replace(mistake, image=image, saliency=saliency)


def occlusion(
    score: Callable[[np.ndarray], np.ndarray], image: np.ndarray, neutral: np.ndarray
) -> np.ndarray:
    """For each pixel, the mean drop of `score` when a square around it shows `neutral` instead.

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
