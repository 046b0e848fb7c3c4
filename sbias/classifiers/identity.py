"""Knowing a model by its outputs on a fixed probe, since a function or file can change."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from sbias.data import splits
from sbias.data.own.values import packed, vector
from sbias.data.resampling import ranks
from sbias.data.source import Source

_PLAIN, _SPLICED = 96, 32
# Left, top, right and bottom, in halves of a side.
_HALVES = ((0, 0, 1, 2), (1, 0, 2, 2), (0, 0, 2, 1), (0, 1, 2, 2))
_DIRECTIONS = 4  # numbers that are kept of each image's output, however many classes there are
_SMALLEST = 1e-4  # a probability below this is mostly rounding
# A share of how much the outputs vary between images. GPUs round differently, by much less.
_TOLERANCE, _FLOAT32 = 0.01, 1e-5


def probe_rows(source: Source, rows: np.ndarray) -> np.ndarray:
    """A fixed sample of the rows, in which the classes take turns."""
    assert source.labels is not None
    rows = splits.shuffled(rows, 0)
    return rows[np.lexsort((source.labels[rows], ranks(source.labels[rows])[0]))][:_PLAIN]


def probe_size(rows: np.ndarray) -> int:
    return len(rows) + min(_SPLICED, len(rows))


def probe(source: Source, rows: np.ndarray) -> Iterator[Image.Image]:
    """The images of these rows, and then some with one half taken from the next class.

    Two accurate models can agree on every real image, although only one uses a shortcut. Spliced
    images tell them apart.
    """
    yield from map(source.whole, rows)
    for number in range(probe_size(rows) - len(rows)):
        image, other = source.whole(rows[number]), source.whole(rows[(number + 1) % len(rows)])
        left, top, right, bottom = _HALVES[number * len(_HALVES) // _SPLICED]
        width, height = image.size
        box = left * width // 2, top * height // 2, right * width // 2, bottom * height // 2
        image.paste(other.resize(image.size).crop(box), box)
        yield image


def signature(probabilities: np.ndarray) -> str:
    """Text for config.json. Logarithms keep the differences between confident predictions."""
    directions = np.random.RandomState(0).normal(size=(probabilities.shape[1], _DIRECTIONS))
    return packed((np.log(probabilities + _SMALLEST) @ directions).astype(np.float32))


def agree(one: str, other: str) -> bool:
    """Whether two signatures of the same images differ by no more than rounding."""
    first, second = vector(one), vector(other)
    if first.shape != second.shape:
        return False
    spread = np.sqrt(first.reshape(-1, _DIRECTIONS).var(0).mean())
    return bool(np.sqrt(np.mean((first - second) ** 2)) <= _TOLERANCE * spread + _FLOAT32)
