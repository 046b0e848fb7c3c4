"""A loaded data set, from which every seed draws its own splits."""

import dataclasses
import numbers
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sbias.data.dataset import Dataset, Split
from sbias.data.framing import Framing
from sbias.data.splits import UNBIASED
from sbias.errors import UserError, require

if TYPE_CHECKING:
    import pandas as pd
    from PIL import Image

    from sbias.data.own.class_order import Classes

OWN = "own"  # the name of the source that holds a user's data, or digits with the user's bias


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    name: str
    title: str
    pool: Any = dataclasses.field(repr=False)  # uint8 (N, H, W, C): an array or a StreamedPool
    class_names: tuple[str, ...]
    attribute_names: tuple[str, ...]
    group_names: tuple[str, ...]  # in the order of `Dataset.group`
    sizes: dict[str, int]  # of train, val and test; the same for every seed
    draw: Callable[[int, Any, float], Dataset] = dataclasses.field(repr=False)
    # A seed's unbiased examples from the training images that none of its splits uses, if any.
    spare: Callable[[int], Split] | None = dataclasses.field(default=None, repr=False)
    planted: bool = True  # whether the attribute is drawn into the images
    has_own_look: bool = False  # a user's function draws it, and may treat each image differently
    control_correlation: float | None = UNBIASED  # what makes `draw` give the unbiased control
    no_control: str = ""  # why there is no unbiased control, if there is none
    framing: Framing | None = None  # how a file becomes such an image; None: by stretching it
    # What only own data has. Arrays and lists hold a value for each row of `pool`.
    labels: np.ndarray | None = dataclasses.field(default=None, repr=False)
    attributes: np.ndarray | None = dataclasses.field(default=None, repr=False)  # not planted ones
    given_splits: np.ndarray | None = dataclasses.field(default=None, repr=False)  # 0, 1 or 2
    # -1 for a blank, and one past the last class for a class that the data lacks.
    predictions: np.ndarray | None = dataclasses.field(default=None, repr=False)
    # The names and the order by which a model trained elsewhere may know the classes.
    model_classes: "Callable[[], Classes] | None" = dataclasses.field(default=None, repr=False)
    originals: "Callable[[int], Image.Image] | None" = dataclasses.field(default=None, repr=False)
    # A hash of each original image.
    content_keys: Callable[[], np.ndarray] | None = dataclasses.field(default=None, repr=False)
    # The table's columns as text, without those of files, labels, splits, subjects and predictions.
    columns: "pd.DataFrame | None" = dataclasses.field(default=None, repr=False)
    paths: Sequence[Path] = dataclasses.field(default=(), repr=False)  # where images are files
    # Ids from 0, equal within a subject or a cluster of copies. None: all rows are independent.
    units: np.ndarray | None = dataclasses.field(default=None, repr=False)
    environments: np.ndarray | None = dataclasses.field(default=None, repr=False)  # ids from 0
    guessed_subject: str = ""  # a column that only its values make the subject
    files: Sequence[str] = dataclasses.field(default=(), repr=False)  # as the user knows them
    label_title: str = ""  # the user's word for the label, such as a column's header
    attribute_title: str = ""
    # If the pool has edited images after the others: for each row, that of the same image's
    # other edit.
    other_version: np.ndarray | None = dataclasses.field(default=None, repr=False)
    has_pixels: bool = True  # False: the pool is float32 (N, 1, F), and draws as (batch, F)

    @property
    def is_cropped(self) -> bool:
        return bool(self.framing and self.framing.resize not in (0, self.framing.shape))

    @property
    def chance(self) -> float:
        return 1 / len(self.class_names)

    @property
    def predicted_names(self) -> tuple[str, ...]:
        """The name for each value of `predictions`."""
        return (*self.class_names, "another class", "")

    def whole(self, row: int) -> "Image.Image":
        """A row of own data as a new RGB image: upright, uncropped and at its own size.

        It has the levels and channels of the pool. A planted attribute is not drawn.
        """
        if self.originals is None:
            raise UserError(f"{self.title} has no images of your own. Name them in data.path.")
        return self.originals(int(row))

    def require_pixels(self, reader: str) -> None:
        require(
            self.has_pixels,
            f"{reader} reads pixels, and {self.title} has only the features in data.features. "
            "Unset that field, so that the images are read.",
        )

    def dataset(
        self, seed: int, *, correlation: float = 1.0, alpha: float = 1.0, biased: bool = True
    ) -> Dataset:
        """One seed's splits. Validation and test depend on the seed alone.

        `correlation` is P(attribute = label) in training, and `alpha` the intensity of a planted
        attribute. `biased=False` gives the unbiased control. Own data with its own attribute keeps
        its group shares in every split; all other validation and test sets are unbiased.
        """
        require(
            isinstance(seed, numbers.Integral) and 0 <= seed < 2**32,
            f"A seed must be an integer from 0 to {2**32 - 1}, not {seed!r}.",
        )
        require(0 <= correlation <= 1, f"correlation must lie in [0, 1], not {correlation}.")
        require(0 <= alpha <= 1, f"alpha must lie in [0, 1], not {alpha}.")
        require(
            biased or not self.no_control,
            f"Training without the bias is part of this study, and {self.title} cannot be "
            f"rebalanced: {self.no_control}. Add training images of the missing groups, or plant a "
            "bias with --config.data.plant=color.",
        )
        asked = float(correlation) if biased else self.control_correlation
        return self.draw(int(seed), asked, float(alpha))
