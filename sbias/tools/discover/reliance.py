"""Whether a model relies on a region: its predictions on edited images, against controls."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from sbias.host.store import Store, hashed
from sbias.regions import edits
from sbias.tools.discover import thresholds
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.suspects import Estimate
from sbias.tools.discover.verdicts import ERASE, PASTE, Effect, z_among

_PAIRS = 8  # whole images can be large


class Trials(NamedTuple):
    """One kind of edit, with an entry per edited image."""

    how: str
    images: np.ndarray  # positions among the examples
    donors: np.ndarray  # whose region is used; to erase, the image's own
    # (images, 2): the class predicted for the version that has the region, and for the other.
    predictions: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Editor:
    """`folder` keeps what `read` gives, and must be for that function and this data alone."""

    examples: Examples
    picture: Callable[[int], Image.Image]
    # From versions of the examples at some positions to the classes that are predicted.
    read: Callable[[Sequence[Image.Image], np.ndarray], np.ndarray]
    folder: Path
    most: int  # images for each kind of edit
    # Where models share a backbone, `read` stops at arrays like `blank`, and `classes` goes on.
    blank: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((), int))
    classes: Callable[[np.ndarray], np.ndarray] = np.asarray

    def versions(
        self, how: str, region: RegionSuspect, image: int, donor: int
    ) -> tuple[Image.Image, Image.Image]:
        """The edited image and its control."""
        if how == PASTE:
            return edits.pasted(self.picture(image), self.picture(donor), region.mask(donor))
        return edits.erased(self.picture(image), region.mask(image))

    def trials(self, region: RegionSuspect, labels: np.ndarray) -> list[Trials]:
        """On held-out images. `labels` are the classes that the region may draw predictions to."""
        examples = self.examples
        order = np.random.default_rng(0).permutation(
            np.flatnonzero(region.tested & examples.scored)
        )
        # A second image of a subject adds less than the first image of another.
        firsts = np.unique(examples.subject[order], return_index=True)[1]
        order = order[np.argsort(~np.isin(np.arange(len(order)), firsts), kind="stable")]
        has = region.value[order] == 1
        can_move = (examples.label[order] != labels[0]) | (len(labels) > 1)
        receivers, marked = order[~has & can_move][: self.most], order[has][: self.most]
        donors = self.donors(region, labels)
        receivers = receivers if len(donors) else receivers[:0]
        donors = np.resize(donors, len(receivers))
        return [
            self._run(PASTE, region, receivers, donors),
            self._run(ERASE, region, marked, marked),
        ]

    def donors(self, region: RegionSuspect, labels: np.ndarray) -> np.ndarray:
        """Held-out ones first: a model may have learnt to ignore the pieces that it trained on."""
        donors = region.present[np.isin(self.examples.label[region.present], labels)]
        return np.asarray(donors[np.argsort(~self.examples.scored[donors], kind="stable")])

    def _run(
        self, how: str, region: RegionSuspect, images: np.ndarray, donors: np.ndarray
    ) -> Trials:
        def compute(chosen: np.ndarray) -> Iterator[np.ndarray]:
            for part in np.split(chosen, range(_PAIRS, len(chosen), _PAIRS)):
                pairs = (self.versions(how, region, images[i], donors[i]) for i in part)
                both = [version for pair in pairs for version in pair]
                yield self.read(both, images[part].repeat(2)).reshape(len(part), *store.shape)

        shape, about = (2, *self.blank.shape), (how, hashed(region.packed.tobytes()))
        store = Store.of(self.folder, about, shape, self.blank.dtype)
        keys = (images * len(region.value) + donors).astype(np.uint64)
        read = store.load(keys, compute, f"Editing images ({how} {region.id})")
        predictions = self.classes(read.reshape(-1, *self.blank.shape)).reshape(-1, 2)
        return Trials(how, images, donors, predictions if how == PASTE else predictions[:, ::-1])


def effect(
    examples: Examples, trials: Sequence[Trials], labels: np.ndarray, regions: int
) -> Effect:
    """The clearest effect of any edit on any of these classes, corrected for their number.

    If none is above 0, it is the one that may be largest, which decides whether a model is cleared.
    """
    z = z_among(regions * len(trials) * len(labels))
    effects = [effect_on(examples, each, int(label), z) for each in trials for label in labels]
    measured = [each for each in effects if each.units >= thresholds.FEWEST_CONFLICTING]
    if not measured:
        return Effect(PASTE)
    clearest = max(measured, key=lambda each: each.size.low(z))
    widest = max(measured, key=lambda each: each.most)
    return clearest._replace(most=widest.most) if clearest.size.low(z) > 0 else widest


def classes_drawn_to(region: RegionSuspect, is_linked: bool) -> np.ndarray:
    """Those in which the region is common; or all, if it is linked to none."""
    is_common = (region.signs[0, :, 1] > 0) & is_linked
    return np.flatnonzero(is_common | (not is_common.any()))


def moves(examples: Examples, trials: Trials, label: int) -> tuple[np.ndarray, np.ndarray]:
    """Which trials count, and in each +1 if the region draws the prediction to the class, or -1."""
    counted = (examples.label[trials.images] != label) | (trials.how == ERASE)
    with_region, without = (trials.predictions == label).T.astype(int)
    original = (examples.prediction[trials.images] == label).astype(int)
    itself = with_region - original if trials.how == PASTE else original - without
    # A control that damages the subject moves predictions too, and that is not the region's doing.
    return counted, min(with_region - without, itself, key=lambda moved: moved[counted].sum())


def effect_on(examples: Examples, trials: Trials, label: int, z: float) -> Effect:
    counted, moved = moves(examples, trials, label)
    if not counted.any():
        return Effect(trials.how)
    size = mean_move(examples, trials, counted, moved)
    return Effect(trials.how, size, z, examples.units(trials.images[counted]), label, size.high(z))


def mean_move(
    examples: Examples, trials: Trials, counted: np.ndarray, moved: np.ndarray
) -> Estimate:
    moved = moved[counted]
    # Trials that share a subject or a donor are not independent.
    squares = max(
        np.square(np.bincount(examples.subject[shared[counted]], moved - moved.mean())).sum()
        for shared in (trials.images, trials.donors)
    )
    units = examples.units(trials.images[counted])
    # With half a further unit moved each way (Agresti and Min 2005), or no move gives no error.
    return Estimate(float(moved.mean()), math.sqrt(squares / len(moved) ** 2 + 1 / units**2))
