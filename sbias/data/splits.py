"""Seeded, exact splits of two classes with two attributes."""

import math
from collections.abc import Sequence

import numpy as np

from sbias.data.dataset import Split

UNBIASED = 0.5  # the correlation that divides each class evenly


def shuffled(rows: np.ndarray, seed: int, *stream: int) -> np.ndarray:
    # NumPy freezes RandomState's streams and not Generator's: a seed's split outlives upgrades.
    return np.random.RandomState([seed, *stream]).permutation(rows)


def apportion(total: int, available: Sequence[int]) -> tuple[int, int]:
    """`total` examples, divided between two classes in proportion to what is available."""
    second = nearest(total * available[1] / sum(available))
    return total - second, second


def capped(size: int, cap: int) -> int:
    return min(size, cap) if cap else size


def arrange(counts: Sequence[int], correlation: float) -> tuple[np.ndarray, np.ndarray]:
    """Labels and attributes with `counts` per class and P(attribute = label) = `correlation`.

    In every prefix each group is within one example of its share. The labels do not depend on
    `correlation`, so a run and its unbiased control hold the same examples in the same order.
    """
    label = spread(counts[1], sum(counts))
    attribute = np.empty_like(label)
    for value, share in enumerate((1 - correlation, correlation)):
        attribute[label == value] = spread(nearest(share * counts[value]), counts[value])
    return label, attribute


def take_in_turn(keys: np.ndarray, piles: Sequence[np.ndarray]) -> np.ndarray:
    """For each key, the next row of the pile that it names."""
    rows = np.empty(len(keys), np.int32)
    for key, pile in enumerate(piles):
        wanted = keys == key
        rows[wanted] = pile[: wanted.sum()]
    return rows


def planted(piles: Sequence[np.ndarray], counts: Sequence[int], correlation: float) -> Split:
    """The first `counts` rows of each class's shuffled pile, with attributes handed out."""
    label, attribute = arrange(counts, correlation)
    return Split(take_in_turn(label, piles), label, attribute)


def nearest(value: float) -> int:
    return math.floor(round(value, 6) + 0.5)  # so that 1 - 0.9 counts as 0.1


def spread(ones: int, length: int) -> np.ndarray:
    """Zeros and ones whose first n hold the nearest integer to n · ones / length ones."""
    running = (2 * ones * np.arange(length + 1, dtype=np.int64) + length) // max(2 * length, 1)
    return np.diff(running).astype(np.int32)
