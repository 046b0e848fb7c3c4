"""Where a region lies in each image, as masks over the grid of patches."""

import functools
import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy import ndimage

from sbias.regions.space import Space

Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the image
T = TypeVar("T")
_NEARBY = np.ones((3, 3), bool)
_ALIKE, _OVERLAY = 0.5, 0.35  # a share of the limit, or an overlay score, for a neighbour to join
_GROWTH = 3  # patches
_USUAL = 0.3  # of its images, for a patch to belong to a region that does not move


def located(
    space: Space, tokens: np.ndarray, centres: np.ndarray, limits: np.ndarray, within: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Scores (images, regions), and masks (images, regions, grid, grid).

    A mask starts from the patches above the limit, or else from the best one. It then takes in
    neighbours that are a little alike or look like an overlay, since a mark has several parts.
    """
    grid = math.isqrt(len(within))
    cosines = np.where(within, (space.embed(tokens) @ centres.T).swapaxes(1, 2), -1)
    scores = cosines.max(-1)
    core = cosines >= np.minimum(scores, limits)[..., None]
    is_overlay = space.overlay_scores(tokens) > _OVERLAY
    may_join = (cosines > _ALIKE * limits[:, None]) | is_overlay[:, None]
    core, may_join = (each.reshape(*scores.shape, grid, grid) for each in (core, may_join & within))
    return scores, ndimage.binary_dilation(core, _NEARBY[None, None], _GROWTH, may_join)


def usual_place(packed: np.ndarray, is_fixed: np.ndarray) -> np.ndarray:
    """Where these masks often are, and on over the patches whose pixels are fixed with the region.

    Masks come and go as bits: (images, bytes), and (bytes,).
    """
    shape = (math.isqrt(len(is_fixed)),) * 2
    often = np.unpackbits(packed[:2000], axis=1).mean(0).reshape(shape) >= _USUAL
    return np.packbits(ndimage.binary_propagation(often, _NEARBY, is_fixed.reshape(shape)))


def completed(packed: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """A mask that touches the usual place gets all of it.

    An edit that left a part of a mark behind would clear a model that relies on it.
    """
    return np.asarray(packed | usual * (packed & usual).any(1, keepdims=True), np.uint8)


def box_of(mask: np.ndarray) -> Box:
    """Around the mask's largest connected part."""
    parts = ndimage.label(mask, _NEARBY)[0]
    rows, columns = ndimage.find_objects(parts)[np.bincount(parts.ravel())[1:].argmax()]
    grid = len(mask)
    return columns.start / grid, rows.start / grid, columns.stop / grid, rows.stop / grid


def of_box(box: Box, grid: int) -> np.ndarray:
    """The patches that the box touches."""
    left, top, right, bottom = grid * np.array(box)
    mask = np.zeros((grid, grid), bool)
    mask[math.floor(top) : math.ceil(bottom), math.floor(left) : math.ceil(right)] = True
    return mask


def once_per_mask(function: Callable[[np.ndarray], T]) -> Callable[[np.ndarray], T]:
    """Remembers recent results, since a mark that stays in place has one mask in most images."""

    @functools.lru_cache(maxsize=256)
    def of_bytes(content: bytes, shape: tuple[int, ...]) -> T:
        return function(np.frombuffer(content, bool).reshape(shape))

    return lambda mask: of_bytes(mask.astype(bool).tobytes(), mask.shape)


@once_per_mask
def control_shift(mask: np.ndarray) -> tuple[int, int]:
    """The shortest move, in rows and columns, that takes the mask clear of itself.

    It wraps around the image only if it must. The control then has a similar place and content.
    """
    grid = len(mask)
    moves = np.arange(1 - grid, grid)
    spectra = np.fft.rfft2(ndimage.binary_dilation(mask, _NEARBY)), np.fft.rfft2(mask)
    overlap = np.rint(np.fft.irfft2(spectra[0] * spectra[1].conj(), mask.shape))
    wraps = [
        (moves + used[0] < 0) | (moves + used[-1] >= grid)
        for used in (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    ]
    keys = np.hypot.outer(moves, moves), np.logical_or.outer(*wraps), overlap[np.ix_(moves, moves)]
    row, column = divmod(int(np.lexsort([key.ravel() for key in keys])[0]), len(moves))
    return int(moves[row]), int(moves[column])
