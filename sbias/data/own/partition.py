"""Seeded splits by unit, for any number of classes and attributes."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sbias.data import splits
from sbias.data.resampling import interleaved, ranks

_TRAIN = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Partition:
    """Splits that the user gave stay as they are. Missing ones are cut from training, by group."""

    group: np.ndarray  # of each example
    given: np.ndarray  # each example's split, or -1 for none. A unit is in one split at most
    shares: Sequence[float]  # of val and test, where they are missing; empty: nothing is cut
    caps: Sequence[int]  # of the three splits; 0: none
    units: np.ndarray | None
    last: np.ndarray  # examples to cut only for want of others, as stored runs did with copies

    def rows(self, seed: int) -> list[np.ndarray]:
        """Each split's rows. A prefix keeps the groups' shares; no count depends on `seed`."""
        if self.units is None:
            order = _shuffled(self.last, seed)
            split = self._cut(self.group[order], self.given[order])
        else:
            order = np.arange(len(self.group))
            units = pd.factorize(self.units * 2 + (self.given < 0))[0]  # unused rows stay unused
            split = self._of_units(units, seed)[units]
        parts = [splits.shuffled(order[split == index], seed, 4) for index in range(3)]
        return [
            part[interleaved(self.group[part])][: cap or None].astype(np.int32)
            for part, cap in zip(parts, self.caps, strict=True)
        ]

    def _cut(self, strata: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Takes the missing splits from the first training entries of each stratum."""
        split = given.copy()
        training = np.flatnonzero(split == _TRAIN)
        rank, count = ranks(strata[training])
        taken = np.zeros_like(count)
        for index in (2, 1):  # a tiny stratum serves the test first
            if self.shares and not (given == index).any():
                wanted = np.maximum(np.floor(self.shares[index - 1] * count + 0.5).astype(int), 1)
                wanted = np.minimum(wanted, count - 1 - taken)
                split[training[(taken <= rank) & (rank < taken + wanted)]] = index
                taken = taken + wanted
        return split

    def _of_units(self, units: np.ndarray, seed: int) -> np.ndarray:
        """Each unit's split.

        Units are cut once, each counting for its rarest group. A seed then swaps those that have
        the same number of examples in every group, so that no count depends on it.
        """
        by_rarity = np.lexsort((self.group, np.bincount(self.group)[self.group], units))
        starts = np.flatnonzero(np.diff(units[by_rarity], prepend=-1))
        rarest, given = self.group[by_rarity[starts]], self.given[by_rarity[starts]]
        last = np.bincount(units, self.last) > 0
        order = _shuffled(last, 0)
        split = np.empty_like(given)
        split[order] = self._cut(rarest[order], given[order])
        groups = (each.tobytes() for each in np.split(self.group[by_rarity], starts[1:]))
        kind = pd.factorize(pd.Series(zip(groups, given.tolist(), last.tolist(), strict=True)))[0]
        mixed = splits.shuffled(np.arange(len(kind)), seed, 5)
        swapped = np.empty_like(split)
        swapped[mixed[np.argsort(kind[mixed], kind="stable")]] = split[kind.argsort(kind="stable")]
        return swapped


def _shuffled(last: np.ndarray, seed: int) -> np.ndarray:
    order = splits.shuffled(np.arange(len(last)), seed, 3)
    return order[np.argsort(last[order], kind="stable")]
