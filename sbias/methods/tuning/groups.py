"""Which groups are bias-conflicting. These functions run in NumPy, before training."""

import dataclasses

import numpy as np

from sbias.data.dataset import Dataset, Split


def group_table(data: Dataset, examples: Split) -> np.ndarray:
    """Counts as (classes, attributes)."""
    counts = np.bincount(data.group(examples), minlength=data.num_groups)
    return counts.reshape(data.num_classes, data.num_attributes)


def minority_groups(data: Dataset) -> np.ndarray:
    """For each group, whether training has less of it than if label and attribute were independent.

    Such groups are bias-conflicting, and the others are bias-aligned.
    """
    table = group_table(data, data.train)
    return (table * table.sum() < np.outer(table.sum(1), table.sum(0))).ravel()


def conflicting(data: Dataset, examples: Split) -> np.ndarray:
    return minority_groups(data)[data.group(examples)]


def pooled(data: Dataset, examples: Split) -> np.ndarray:
    """Two groups in each class: 2 · label, plus 1 for an example that conflicts with the bias."""
    return np.asarray(2 * examples.label + conflicting(data, examples))


def lacks_minority(data: Dataset, examples: Split) -> bool:
    """Whether training has a known bias, and all of `examples` are bias-aligned."""
    return bool(minority_groups(data).any() and not conflicting(data, examples).any())


def without_attributes(data: Dataset) -> Dataset:
    """The same examples, with each class as one group. Its images are not to be drawn."""
    train, val, test = (
        examples._replace(attribute=np.zeros_like(examples.attribute))
        for examples in (data.train, data.val, data.test)
    )
    return dataclasses.replace(data, train=train, val=val, test=test, num_attributes=1)
