"""All that it takes to find a region in any image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sbias.regions import masks
from sbias.regions.search import Region
from sbias.regions.space import Space


class Pattern(NamedTuple):
    space: Space
    # The first says whether an image has the region. The others are more parts of the same mark.
    parts: Sequence[Region]
    within: np.ndarray  # the patches in which it may lie
    usual: np.ndarray  # from `masks.usual_place`

    def located(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each image's score, and its mask as bits."""
        scores, packed = each_located(self.space, self.parts, self.within, tokens)
        return scores[:, 0], masks.completed(joined(self.parts, scores, packed), self.usual)


def each_located(
    space: Space, regions: Sequence[Region], within: np.ndarray, tokens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Scores (images, regions), and masks as bits (images, regions, bytes)."""
    centres = np.stack([region.centre for region in regions])
    scores, where = masks.located(space, tokens, centres, _limits(regions), within)
    return scores, np.packbits(where.reshape(*scores.shape, -1), axis=-1)


def joined(parts: Sequence[Region], scores: np.ndarray, packed: np.ndarray) -> np.ndarray:
    """The first part's masks, with those of the others where they are present."""
    counts = (scores > _limits(parts)) | (np.arange(len(parts)) == 0)
    return np.asarray(np.bitwise_or.reduce(packed * counts[..., None], axis=1))


def _limits(regions: Sequence[Region]) -> np.ndarray:
    return np.array([region.threshold for region in regions])
