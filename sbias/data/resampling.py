"""Attributes in given shares, for any number of classes and attributes."""

import dataclasses

import numpy as np

from sbias.data import splits
from sbias.data.dataset import Dataset, Split


def ranks(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each key, how many equal ones come before it, and how many there are."""
    counts = np.bincount(keys)
    rank = np.empty(len(keys), np.int64)
    order = np.argsort(keys, kind="stable")
    rank[order] = np.arange(len(keys)) - (np.cumsum(counts) - counts)[keys[order]]
    return rank, counts[keys]


def interleaved(keys: np.ndarray) -> np.ndarray:
    """An order that starts with one of each key, and then spreads every key evenly."""
    rank, count = ranks(keys)
    return np.lexsort((keys, rank / count))


def hand_out(label: np.ndarray, classes: int, correlation: float | None) -> np.ndarray:
    """Attributes that equal the label in the share `correlation` of each class.

    The other attributes take turns in the rest. With None, all take turns.
    """
    by_class = np.argsort(label, kind="stable")
    shift = np.zeros(len(label), np.int64)
    if correlation is None:
        shift[by_class] = np.arange(len(label)) % classes
    else:
        counts = np.bincount(label).tolist()
        agrees = np.concatenate([splits.spread(splits.nearest(correlation * n), n) for n in counts])
        differing = by_class[agrees == 0]
        shift[differing] = 1 + np.arange(len(differing)) % (classes - 1)
    return ((label + shift) % classes).astype(np.int32)


def group_counts(data: Dataset, examples: Split) -> np.ndarray:
    """As (classes, attributes)."""
    return np.bincount(data.group(examples), minlength=data.num_groups).reshape(
        data.num_classes, -1
    )


def in_distribution(data: Dataset) -> Dataset:
    """With validation and test sets of the same size that are as biased as training."""

    def biased(examples: Split) -> Split:
        if not data.planted:
            return resampled(examples, group_counts(data, data.train))
        correlation = float(np.mean(data.train.label == data.train.attribute))
        return examples._replace(attribute=hand_out(examples.label, data.num_classes, correlation))

    return dataclasses.replace(data, val=biased(data.val), test=biased(data.test))


def resampled(examples: Split, shares: np.ndarray) -> Split:
    """The same labels in the same order, with each class's attributes in the given shares.

    `shares` is (classes, attributes). A group that is too small repeats its examples, and one
    without any gives its share to the others of its class.
    """
    positions = np.arange(examples.size)
    for label in np.unique(examples.label):
        members = np.flatnonzero(examples.label == label)
        attribute = examples.attribute[members]
        wanted = shares[label] * (np.bincount(attribute, minlength=shares.shape[1]) > 0)
        if not wanted.any():
            continue
        ends = np.floor(np.cumsum(wanted) / wanted.sum() * len(members) + 0.5).astype(int)
        counts = np.diff(ends, prepend=0)
        drawn = np.concatenate(
            [np.resize(members[attribute == a], counts[a]) for a in np.flatnonzero(counts)]
        )
        positions[members] = drawn[interleaved(examples.attribute[drawn])]
    return examples.take(positions)
