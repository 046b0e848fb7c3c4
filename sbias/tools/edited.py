"""Data in which regions say nothing about the class. Both mitigate and compare train on it."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sbias.data.dataset import Dataset, Split, render_as_is, render_features
from sbias.data.source import Source
from sbias.host.store import Store, hashed
from sbias.models.pretrained import extraction
from sbias.regions import edits
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.seed_data import SeedData

VERSIONS = ("erased", "pasted")


@dataclasses.dataclass(frozen=True, eq=False)
class Edited:
    """Two versions of every example, which are made in the same way whatever its class.

    In the first, each region is erased. An image that lacks the region has a donor's place erased,
    or the traces of inpainting would be the next shortcut. The second is the first, with one region
    pasted in from a donor. Donors come from the image's own split.
    """

    data: SeedData
    regions: Sequence[RegionSuspect]  # on the examples of `data`
    folder: Path  # keeps what the network reads of the versions

    def versions(self, position: int) -> tuple[Image.Image, Image.Image]:
        picture, donors = self.data.picture, self._donors[position]
        image = picture(position)
        for region, donor in zip(self.regions, donors, strict=True):
            if donor >= 0:
                owner = position if region.value[position] else donor
                image = edits.inpainted(image, region.mask(owner))
        if (chosen := self._pasted[position]) < 0:
            return image, image
        donor = donors[chosen]
        return image, edits.pasted(image, picture(donor), self.regions[chosen].mask(donor))[0]

    @functools.cached_property
    def _donors(self) -> np.ndarray:
        """(examples, regions); -1 where no image of the split has the region."""
        split = self.data.examples.split
        donors = np.full((len(split), len(self.regions)), -1)
        for (index, region), part in ((r, s) for r in enumerate(self.regions) for s in range(3)):
            if len(have := np.flatnonzero((region.value == 1) & (split == part))):
                random = np.random.default_rng([self.data.seed, index, part])
                donors[split == part, index] = random.choice(have, (split == part).sum())
        return donors

    @functools.cached_property
    def _pasted(self) -> np.ndarray:
        """One region for each example: two together could draw to different classes, and cancel."""
        luck = np.random.default_rng(self.data.seed).random(self._donors.shape)
        return np.where(self._donors.max(1) < 0, -1, (luck * (self._donors >= 0)).argmax(1))

    def inputs(self, positions: np.ndarray) -> np.ndarray:
        """(positions, versions, ...), as `pool` holds the originals."""

        def computed(chosen: np.ndarray) -> Iterator[np.ndarray]:
            for part in extraction.batches(positions[chosen]):
                both = inputs_of(self.data, (v for each in part for v in self.versions(each)))
                yield both.reshape(len(part), len(VERSIONS), *both.shape[1:])

        made_of = self._donors, self._pasted, *(region.packed for region in self.regions)
        about = self.data.seed, [hashed(each.tobytes()) for each in made_of]
        pool = self.pool
        store = Store.of(self.folder, about, (len(VERSIONS), *pool.shape[1:]), pool.dtype)
        return store.load(positions.astype(np.uint64), computed, "Editing images")

    @functools.cached_property
    def pool(self) -> np.ndarray:
        """What the network reads of the originals, by row: frozen features, or else pixels."""
        data, rows = self.data, self.data.examples.row
        if data.task.backbone.is_frozen:
            inputs = data.whole_features[:, None]
        else:
            parts = extraction.batches(np.arange(len(rows)))
            inputs = np.concatenate([np.rint(255 * data.images(p)).astype(np.uint8) for p in parts])
        pool = np.zeros((len(data.task.source().pool), *inputs.shape[1:]), inputs.dtype)
        pool[rows] = inputs
        return pool

    def source(self, data: Dataset, splits: Sequence[str]) -> Source:
        """Draws `data`, with the versions in place of the examples of these splits.

        Such a split holds each example's first version, and then its second.
        """
        pools, made_from, changed = [self.pool], np.arange(len(self.pool)), dict[str, Any]()
        for name in splits if self.regions else ():
            examples: Split = getattr(data, name)
            inputs = self.inputs(np.searchsorted(self.data.examples.row, examples.row))
            pools.append(inputs.reshape(-1, *inputs.shape[2:]))
            both = examples.take(np.arange(examples.size).repeat(len(VERSIONS)))
            rows = len(made_from) + np.arange(both.size, dtype=np.int32)
            changed[name], made_from = both._replace(row=rows), np.r_[made_from, both.row]
        render = render_features if self.data.task.backbone.is_frozen else render_as_is
        data = dataclasses.replace(data, look={}, render=render, planted=False, **changed)
        source, own = self.data.task.source(), np.arange(len(self.pool))
        return dataclasses.replace(
            source,
            pool=np.concatenate(pools),
            draw=lambda *_: data,
            spare=None,
            planted=False,
            sizes={name: getattr(data, name).size for name in source.sizes},
            units=made_from if source.units is None else source.units[made_from],
            environments=None,
            other_version=np.r_[own, len(own) + (np.arange(len(made_from) - len(own)) ^ 1)],
        )


def inputs_of(data: SeedData, pictures: Iterable[Image.Image]) -> np.ndarray:
    """As rows of `Edited.pool`."""
    pixels = data.framed(pictures)
    return data.extracted(pixels)[:, None] if data.task.backbone.is_frozen else pixels
