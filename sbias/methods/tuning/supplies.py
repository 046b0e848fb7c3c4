"""One seed's data in NumPy, as a method's `prepare` function receives it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from sbias.data.dataset import Dataset, Split
from sbias.errors import require
from sbias.methods.tuning import cuts, groups
from sbias.methods.tuning.knobs import Sets


@dataclasses.dataclass(frozen=True)
class Supplies:
    data: Dataset
    pool: Any
    seed: int
    spare: Split | None = None  # training images that no split uses
    environments: np.ndarray | None = None  # the data's own, for each row of the pool
    # The weak backbone's features as they are, for a method that needs them.
    weak: Callable[[Split], np.ndarray] | None = None
    patch_columns: slice | None = None  # of the features: a ViT's mean patch token
    units: np.ndarray | None = None  # `Source.units`
    unbiased: Split | None = None  # the half of the validation set that the method trains on
    other_version: np.ndarray | None = None  # `Source.other_version`

    def units_of(self, examples: Split) -> np.ndarray | None:
        return cuts.units_of(examples.row, self.units)

    def one_in(self, n: int, examples: Split, sets: np.ndarray) -> tuple[Split, Split]:
        """About one in `n` examples of each of their `sets`, and the rest. No unit is in both."""
        taken, rest = cuts.one_in(n, sets, self.units_of(examples), self.seed)
        return examples.take(taken), examples.take(rest)

    def validation_halves(self, by_class: bool) -> tuple[Split, Split]:
        """To train on, and to select with. `by_class` cuts without a look at the attributes."""
        val = self.data.val
        return self.one_in(2, val, val.label if by_class else self.data.group(val))

    def features(self, examples: Split) -> np.ndarray:
        """What the method's network reads, as (examples, inputs): frozen features, or pixels."""
        return np.asarray(self.data.images(self.pool, examples)).reshape(examples.size, -1)

    def patch_mean(self, examples: Split) -> np.ndarray:
        return self.features(examples)[:, self.patch_columns]

    def inferred(self, train: np.ndarray | None, val: np.ndarray | None = None) -> dict[str, Sets]:
        """Knobs that put guessed attributes in place of the data's own, to train and to select.

        A guess is the class to which the example's shortcut points.
        """
        classes, knobs = self.data.num_classes, {}
        parts = ("inferred_groups", self.data.train, train), ("selection_sets", self.data.val, val)
        for name, examples, guesses in parts:
            if guesses is None:
                continue
            require(
                np.shape(guesses) == (examples.size,) and np.isin(guesses, range(classes)).all(),
                f"Inferred attributes must be {examples.size} integers from 0 to {classes - 1}.",
            )
            sets = examples.label * classes + np.asarray(guesses)
            knobs[name] = Sets.of(len(self.pool), classes**2, (examples, sets))
        return knobs

    def classes_to_select(self) -> Sets:
        val = self.data.val
        return Sets.of(len(self.pool), self.data.num_classes, (val, val.label))

    def training_environments(self) -> Sets:
        """The data's own; or else the bias-aligned groups and the bias-conflicting ones."""
        train = self.data.train
        if self.environments is None:
            return Sets.of(len(self.pool), 2, (train, groups.conflicting(self.data, train)))
        return Sets(self.environments.astype(np.int32), int(self.environments.max()) + 1)
