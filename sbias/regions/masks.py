"""Where a region lies in each image, as masks over the grid of patches."""

import math

import numpy as np
from scipy import ndimage

from sbias.regions.space import Space

Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the image
_NEARBY = np.ones((3, 3), bool)
_PART = 0.5  # of the threshold, or as an overlay score, for a neighbouring patch to join
_GROWTH = 2  # patches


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
    may_join = (cosines > _PART * limits[:, None]) | (space.overlay_scores(tokens) > _PART)[:, None]
    core, may_join = (each.reshape(*scores.shape, grid, grid) for each in (core, may_join & within))
    return scores, ndimage.binary_dilation(core, _NEARBY[None, None], _GROWTH, may_join)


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
