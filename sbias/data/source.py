"""A loaded data set, from which every seed draws its own splits."""

import dataclasses
import numbers
from collections.abc import Callable

import numpy as np

from sbias.data.dataset import Dataset, Split
from sbias.data.splits import UNBIASED
from sbias.errors import require


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    name: str
    title: str
    pool: np.ndarray = dataclasses.field(repr=False)  # uint8 (N, H, W, C)
    class_names: tuple[str, ...]
    attribute_names: tuple[str, ...]
    group_names: tuple[str, ...]  # in the order of `Dataset.group`
    sizes: dict[str, int]  # of train, val and test; the same for every seed
    draw: Callable[[int, float, float], Dataset] = dataclasses.field(repr=False)
    # A seed's unbiased examples from the training images that none of its splits uses, if any.
    spare: Callable[[int], Split] | None = dataclasses.field(default=None, repr=False)

    def dataset(
        self, seed: int, *, correlation: float = 1.0, alpha: float = 1.0, biased: bool = True
    ) -> Dataset:
        """One seed's splits. Validation and test are unbiased, and depend on the seed alone.

        `correlation` is P(attribute = label) in training, and `alpha` the intensity of a planted
        attribute. `biased=False` gives the unbiased twin.
        """
        require(
            isinstance(seed, numbers.Integral) and 0 <= seed < 2**32,
            f"A seed must be an integer from 0 to {2**32 - 1}, not {seed!r}.",
        )
        require(0 <= correlation <= 1, f"correlation must lie in [0, 1], not {correlation}.")
        require(0 <= alpha <= 1, f"alpha must lie in [0, 1], not {alpha}.")
        return self.draw(int(seed), float(correlation) if biased else UNBIASED, float(alpha))
