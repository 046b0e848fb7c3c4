"""Colored MNIST of Arjovsky et al. (2019): two training environments, and a reversed one."""

from typing import Any, NamedTuple

import numpy as np

from sbias.data import mnist, splits
from sbias.errors import require

LABEL_NOISE = 0.25
TRAIN_COLOUR_NOISE, TEST_COLOUR_NOISE = (0.2, 0.1), (0.9,)
_BLOCK = 512


class Blocks(NamedTuple):
    """Examples as (blocks, size) arrays. Each block has one colour, and so one empty channel."""

    row: Any  # position in the image array
    label: Any
    environment: Any  # -1 for padding
    colour: Any  # (blocks,)


class Digits(NamedTuple):
    """The training images of a data set; the last `test` of them are tested on."""

    pool: np.ndarray  # uint8 (N, pixels): every second row and column
    low: np.ndarray  # whether the digit is in the lower half of the labels
    train: int
    test: int

    def draw(self, seed: int) -> dict[str, Blocks]:
        first_test = len(self.pool) * 5 // 6
        train = splits.shuffled(np.arange(first_test), seed, 0)[: self.train]
        test = np.arange(first_test, len(self.pool))[: self.test]
        random = np.random.RandomState([seed, 1])
        return {
            "train": self._environments(train, TRAIN_COLOUR_NOISE, random),
            "test": self._environments(test, TEST_COLOUR_NOISE, random),
        }

    def _environments(
        self, rows: np.ndarray, noise: tuple[float, ...], random: np.random.RandomState
    ) -> Blocks:
        environment = np.arange(len(rows)) % len(noise)
        label = self.low[rows] ^ (random.rand(len(rows)) < LABEL_NOISE)
        colour = label ^ (random.rand(len(rows)) < np.take(noise, environment))
        return in_blocks(rows, label, environment, colour)


def load(digits: mnist.Digits, max_train: int, max_test: int) -> Digits:
    rows = np.arange(len(digits.train_labels))
    if digits.is_extract:
        # Evenly many of each digit, mixed because the rarer ones would fill the end.
        balanced = mnist.first_of_each(digits.train_labels, mnist.EXTRACT_TRAIN)
        rows = splits.shuffled(rows[balanced], 0)
    first_test = len(rows) * 5 // 6
    train = splits.capped(first_test, max_train)
    test = splits.capped(len(rows) - first_test, max_test)
    require(
        min(train, test) >= 2,
        f"{train} training and {test} test examples are too few. Use more data, or set "
        "data.max_train and data.max_test to 0 (no cap).",
    )
    pool = digits.train_images[rows, ::2, ::2].reshape(len(rows), -1)
    labels = np.unique(digits.train_labels)
    return Digits(pool, digits.train_labels[rows] < labels[len(labels) // 2], train, test)


def in_blocks(
    rows: np.ndarray, label: np.ndarray, environment: np.ndarray, colour: np.ndarray
) -> Blocks:
    """Sorts examples by colour. The shape depends on their number only, so seeds share it."""
    first = int((colour == 0).sum())
    first_blocks, blocks = -(-first // _BLOCK), -(-len(rows) // _BLOCK) + 1
    slots = np.empty(len(rows), np.int64)
    slots[colour == 0] = np.arange(first)
    slots[colour == 1] = first_blocks * _BLOCK + np.arange(len(rows) - first)

    def place(values: np.ndarray, padding: int) -> np.ndarray:
        placed = np.full(blocks * _BLOCK, padding, np.int32)
        placed[slots] = values
        return placed.reshape(blocks, _BLOCK)

    colours = (np.arange(blocks) >= first_blocks).astype(np.int32)
    return Blocks(place(rows, 0), place(label, 0), place(environment, -1), colours)
