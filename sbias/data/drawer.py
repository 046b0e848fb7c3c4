"""One seed's `Dataset` of own data."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from sbias.data import planting
from sbias.data.dataset import Dataset, Split, render_as_is, render_features
from sbias.data.resampling import hand_out, resampled


@dataclasses.dataclass(frozen=True, eq=False)
class Drawer:
    rows: Callable[[int], Sequence[np.ndarray]]  # of each split, for a seed
    label: np.ndarray
    attribute: np.ndarray
    classes: int
    attributes: int
    plant: planting.Plant | None
    has_pixels: bool

    def draw(self, seed: int, correlation: float | None, alpha: float) -> Dataset:
        """Without a `correlation`, the unbiased control."""
        train, val, test = (
            Split(rows, self.label[rows], self.attribute[rows]) for rows in self.rows(seed)
        )
        if self.plant is None:
            if correlation is None:
                train = resampled(train, np.tile(self._shared(train), (self.classes, 1)))
            render = render_as_is if self.has_pixels else render_features
            return Dataset(train, val, test, {}, render, self.classes, self.attributes, False)
        train, val, test = (
            part._replace(attribute=hand_out(part.label, self.classes, bias))
            for part, bias in ((train, correlation), (val, None), (test, None))
        )
        plain = Dataset(train, val, test, {}, render_as_is, self.classes, self.classes)
        return self.plant.into(plain, alpha)

    def why_no_control(self) -> str:
        if self.plant:
            return ""
        if self.attributes == 1:
            return "it has no attribute"
        shared = self._shared(self.draw(0, 1.0, 1.0).train).any()
        return "" if shared else "no attribute occurs with every class in training"

    def _shared(self, train: Split) -> np.ndarray:
        """Which attributes occur with every class."""
        present = np.zeros((self.classes, self.attributes), bool)
        present[train.label, train.attribute] = True
        return np.asarray(present.all(0))
