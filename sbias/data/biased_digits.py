"""Color, Shape, Texture and Two-bin MNIST: which digits they use, and how a seed splits them."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sbias.data import mnist, splits
from sbias.data.backgrounds import Backgrounds, render, render_jittered
from sbias.data.dataset import Dataset, Split
from sbias.data.source import Source
from sbias.errors import require

_VALIDATION = 199  # of Two-bin, as many as the two-digit sets have


class Selection(NamedTuple):
    """Two classes, as rows of the training images followed by the test images."""

    class_names: tuple[str, str]
    train_rows: Sequence[np.ndarray]  # per class
    test_rows: Sequence[np.ndarray]
    counts: dict[str, tuple[int, int]]  # per split and class
    validates_on_test: bool  # which of the two the validation examples are held out of
    unused_in_test: tuple[int, int] = (0, 0)  # how many of counts["test"] are training images


def two_digits(digits: mnist.Digits, max_train: int, max_test: int) -> Selection:
    """Half of the training twos and sixes; a tenth of the test ones validate."""
    train, test = _rows(digits, [[label] for label in mnist.PAIR])
    first, second = (f"class {label}" for label in mnist.PAIR)
    names = ("two", "six") if digits.is_mnist else (first, second)
    _require_examples(digits, names, train, test, least=(4, 20))
    in_train, in_test = [len(rows) for rows in train], [len(rows) for rows in test]
    val = splits.apportion(sum(in_test) // 10, in_test)
    left = [in_test[0] - val[0], in_test[1] - val[1]]
    counts = {
        "train": splits.apportion(splits.capped(sum(in_train) // 2, max_train), in_train),
        "val": val,
        "test": splits.apportion(splits.capped(sum(left), max_test), left),
    }
    return Selection(names, train, test, counts, validates_on_test=True)


def two_bins(digits: mnist.Digits, max_train: int, max_test: int) -> Selection:
    """The lower against the upper half of the labels; unused training digits validate."""
    labels = np.unique(digits.train_labels)
    require(len(labels) > 1, f"There is only one label in {digits.source}. Use other data.")
    bins = np.array_split(labels, 2)
    first, second = (f"{'' if digits.is_mnist else 'class '}{b[0]}–{b[-1]}" for b in bins)
    train, test = _rows(digits, bins, balance=digits.is_extract)
    _require_examples(digits, (first, second), train, test, least=(20, 2))
    in_train, in_test = [len(rows) for rows in train], [len(rows) for rows in test]
    val = splits.apportion(min(_VALIDATION, sum(in_train) // 10), in_train)
    left = [in_train[0] - val[0], in_train[1] - val[1]]
    size = sum(left) if digits.is_extract else sum(in_train) // 2
    counts = {
        "train": splits.apportion(splits.capped(size, max_train), left),
        "val": val,
        "test": splits.apportion(splits.capped(sum(in_test), max_test), in_test),
    }
    return Selection((first, second), train, test, counts, validates_on_test=False)


def testing_on_unused(selection: Selection, max_test: int) -> Selection:
    """The test split goes on into the training images that no other split uses, up to its cap."""
    own, unused = selection.counts["test"], [len(pile) for pile in _unused(selection, seed=0)]
    room = splits.capped(sum(own) + sum(unused), max_test) - sum(own)
    added = splits.apportion(room, unused) if room else (0, 0)
    counts = selection.counts | {"test": (own[0] + added[0], own[1] + added[1])}
    return selection._replace(counts=counts, unused_in_test=added)


@dataclasses.dataclass(frozen=True, eq=False)
class Pool:
    """Only the digits that some selection uses, so that the others cost no device memory."""

    pixels: np.ndarray  # uint8 (N, H, W, 1)
    labels: np.ndarray
    is_test: np.ndarray
    origin: np.ndarray  # each digit's row among the training and test images, ascending


def pool_of(digits: mnist.Digits, selections: Sequence[Selection]) -> Pool:
    origin = np.unique(
        np.concatenate([r for t in selections for r in (*t.train_rows, *t.test_rows)])
    )
    is_test = origin >= len(digits.train_labels)
    train, test = origin[~is_test], origin[is_test] - len(digits.train_labels)
    pixels = np.concatenate([digits.train_images[train], digits.test_images[test]])
    labels = np.concatenate([digits.train_labels[train], digits.test_labels[test]])
    return Pool(pixels[..., None], labels, is_test, origin)


def source(
    name: str, title: str, pool: Pool, selection: Selection, backgrounds: Backgrounds
) -> Source:
    in_pool = selection._replace(
        train_rows=[np.searchsorted(pool.origin, rows) for rows in selection.train_rows],
        test_rows=[np.searchsorted(pool.origin, rows) for rows in selection.test_rows],
    )
    return Source(
        name=name,
        title=title,
        pool=pool.pixels,
        class_names=selection.class_names,
        attribute_names=backgrounds.names,
        group_names=tuple(
            f"{label} {backgrounds.preposition} {attribute}"
            for label in selection.class_names
            for attribute in backgrounds.names
        ),
        sizes={split: sum(counts) for split, counts in selection.counts.items()},
        draw=partial(_draw, in_pool, backgrounds.pictures),
        spare=partial(_spare, in_pool),
    )


def _unused(selection: Selection, seed: int) -> list[np.ndarray]:
    piles = []
    for label, rows in enumerate(selection.train_rows):
        validating = 0 if selection.validates_on_test else selection.counts["val"][label]
        unused = slice(selection.counts["train"][label], len(rows) - validating)
        piles.append(splits.shuffled(rows, seed, 0, label)[unused])
    return piles


def _spare(selection: Selection, seed: int) -> Split:
    taken = zip(_unused(selection, seed), selection.unused_in_test, strict=True)
    piles = [pile[count:] for pile, count in taken]
    return splits.planted(piles, [len(pile) for pile in piles], splits.UNBIASED)


def _draw(
    selection: Selection, pictures: np.ndarray, seed: int, correlation: float, alpha: float
) -> Dataset:
    train = [
        splits.shuffled(rows, seed, 0, label) for label, rows in enumerate(selection.train_rows)
    ]
    test = [splits.shuffled(rows, seed, 1, label) for label, rows in enumerate(selection.test_rows)]
    # The other splits never reach the bottom of the piles, whatever their size.
    val = [pile[::-1] for pile in (test if selection.validates_on_test else train)]
    for label, unused in enumerate(_unused(selection, seed)):
        own = selection.counts["test"][label] - selection.unused_in_test[label]
        test[label] = np.concatenate([test[label][:own], unused])
    return Dataset(
        train=splits.planted(train, selection.counts["train"], correlation),
        val=splits.planted(val, selection.counts["val"], splits.UNBIASED),
        test=splits.planted(test, selection.counts["test"], splits.UNBIASED),
        look={"backgrounds": pictures, "alpha": np.float32(alpha)},
        render=render if pictures.ndim == 4 else render_jittered,
    )


def _rows(
    digits: mnist.Digits, classes: Sequence[Sequence[int] | np.ndarray], balance: bool = False
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    def by_class(labels: np.ndarray, per_digit: int, offset: int) -> list[np.ndarray]:
        usable = mnist.first_of_each(labels, per_digit if balance else len(labels))
        return [offset + np.flatnonzero(usable & np.isin(labels, members)) for members in classes]

    return (
        by_class(digits.train_labels, mnist.EXTRACT_TRAIN, 0),
        by_class(digits.test_labels, mnist.EXTRACT_TEST, len(digits.train_labels)),
    )


def _require_examples(
    digits: mnist.Digits,
    names: Sequence[str],
    train: Sequence[np.ndarray],
    test: Sequence[np.ndarray],
    least: tuple[int, int],
) -> None:
    for name, train_rows, test_rows in zip(names, train, test, strict=True):
        require(
            len(train_rows) >= least[0] and len(test_rows) >= least[1],
            f"Of {digits.source}, {name} has {len(train_rows)} for training and {len(test_rows)} "
            f"for testing. Use data with at least {least[0]} and {least[1]}.",
        )
