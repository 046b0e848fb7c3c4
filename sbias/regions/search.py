"""Finds regions in a sample: single patches that recur are grown into clusters by mean shift."""

import math
from typing import NamedTuple

import numpy as np

from sbias.regions.space import Space, pixel_patches, unit

_SEED_IMAGES = 6  # whose every patch is tried
_SCORED_IMAGES = 32
_BY_CLASS, _BY_OVERLAY = 8, 6  # seeds that are grown
_STEPS = 4
_SAME_SEED, SAME_REGION = 0.45, 0.7  # cosines
_LEAST_SPREAD = 0.03  # of a group's cosines, or the threshold would cut off a few equal images
_EDGE = 0.2  # of the side
_SAME_LEVEL = 10  # of 255


class Sample(NamedTuple):
    """Images to search. `is_own` marks those that should show the region, such as one class."""

    frames: np.ndarray  # uint8 (images, side, side, 3)
    tokens: np.ndarray
    is_own: np.ndarray


class Region(NamedTuple):
    """An image has the region if the cosine of some patch with `centre` exceeds `threshold`."""

    centre: np.ndarray
    threshold: float
    shares: tuple[float, float]  # of the sample's own images that have it, and of the others
    # Its overlay score, times the mean cosine between its occurrences. Text in a scene looks like
    # an overlay too, but differs from image to image.
    overlay: float
    # The same, less the score at that place in images without it, which is high if the subject
    # itself is drawn or written.
    foreign: float
    pinned: float  # near 1 if it has the same pixels at one place by the edge, and near 0 if not


def regions(space: Space, sample: Sample, within: np.ndarray) -> list[Region]:
    """The regions that own images suggest, among the patches that `within` marks."""
    points = space.embed(sample.tokens)[:, within]
    overlay = space.overlay_scores(sample.tokens)
    centres = _grown(_seeds(points, overlay[:, within], sample.is_own), points)
    cosines = points @ centres.T
    best, places = cosines.max(1), np.flatnonzero(within)[cosines.argmax(1)]
    found: list[Region] = []
    for centre, scores, at, threshold in zip(
        centres, best.T, places.T, thresholds(best), strict=True
    ):
        has = scores > threshold
        if min(has.sum(), (~has).sum()) < 2 or any(centre @ r.centre > SAME_REGION for r in found):
            continue
        score = overlay[has, at[has]].mean()
        likeness = np.square(unit(sample.tokens[has, at[has]] - space.mean[at[has]]).mean(0)).sum()
        found.append(
            Region(
                centre,
                float(threshold),
                (float(has[sample.is_own].mean()), float(has[~sample.is_own].mean())),
                float(likeness * score),
                float(likeness * (score - overlay[~has].mean(0)[at[has]].mean())),
                _pinned(sample.frames, has, at, len(within)),
            )
        )
    return found


def _seeds(points: np.ndarray, overlay: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    """Patches that recur in own images, and are rare in the others or look like an overlay."""
    own, others = np.flatnonzero(is_own), np.flatnonzero(~is_own)[:_SCORED_IMAGES]
    tried = np.zeros(overlay.shape, bool)
    tried[own[:_SEED_IMAGES]] = True
    tried[own[:, None], np.argsort(-overlay[own], 1)[:, :3]] = True
    seeds, origin = points[tried], np.nonzero(tried)[0]

    def best(images: np.ndarray) -> np.ndarray:
        """Each seed's best cosine in each image, apart from its own."""
        return np.stack([(points[i] @ seeds.T).max(0) * (origin != i) for i in images])

    at_home = np.sort(best(own[-_SCORED_IMAGES:]), 0)
    recurs = at_home[-max(len(at_home) // 5, 2) :].mean(0)
    chosen = []
    for merit, count in (
        (recurs - np.median(best(others), 0), _BY_CLASS),
        (recurs * overlay[tried], _BY_OVERLAY),
    ):
        for _ in range(count):
            chosen.append(seeds[merit.argmax()])
            merit[seeds @ chosen[-1] > _SAME_SEED] = -np.inf
    return np.stack(chosen)


def _grown(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Each centre moves to the mean of its near patches, with the same weight for each image."""
    flat = points.reshape(-1, points.shape[-1])
    for _ in range(_STEPS):
        cosines = (flat @ centres.T).reshape(*points.shape[:2], -1)
        near = (cosines > _otsu(cosines.max(1))).astype(np.float32)
        weights = near / near.sum(1, keepdims=True).clip(1)
        centres = unit(weights.reshape(len(flat), -1).T @ flat)
    return centres


def _otsu(scores: np.ndarray) -> np.ndarray:
    """For each column, the cut that leaves the least variance within two groups."""
    ordered = np.sort(scores, 0)
    below = np.arange(1, len(scores))[:, None]
    return _cut(ordered, -((ordered - ordered.mean(0)).cumsum(0)[:-1] ** 2) / (below * below[::-1]))


def thresholds(scores: np.ndarray) -> np.ndarray:
    """For each column, the minimum-error cut of Kittler and Illingworth (1986).

    Unlike Otsu's, it lies just above a narrow group of low scores, so that faint marks count.
    """
    ordered = np.sort(scores.astype(float), 0)
    below = np.arange(1, len(scores))[:, None]

    def cost(values: np.ndarray) -> np.ndarray:
        variance = (values**2).cumsum(0)[:-1] / below - (values.cumsum(0)[:-1] / below) ** 2
        share = below / len(scores)
        return np.asarray(share * np.log((variance + _LEAST_SPREAD**2) / share**2))

    is_too_few = np.minimum(below, below[::-1]) < len(scores) // 16
    return _cut(ordered, np.where(is_too_few, np.inf, cost(ordered) + cost(ordered[::-1])[::-1]))


def _cut(ordered: np.ndarray, costs: np.ndarray) -> np.ndarray:
    return np.take_along_axis((ordered[1:] + ordered[:-1]) / 2, costs.argmin(0)[None], 0)[0]


def _pinned(frames: np.ndarray, has: np.ndarray, at: np.ndarray, patches: int) -> float:
    """`fixed_pixels` at its commonest place by the edge."""
    grid = math.isqrt(patches)
    inset = np.minimum(np.arange(grid), np.arange(grid)[::-1])
    by_edge = np.minimum.outer(inset, inset).ravel() < _EDGE * grid - 0.5
    counts = np.bincount(at[has], minlength=patches) * by_edge
    if not counts.any():
        return 0.0
    cell, (row, column) = frames.shape[1] // grid, divmod(int(counts.argmax()), grid)
    block = frames[:, row * cell : (row + 1) * cell, column * cell : (column + 1) * cell]
    return float(fixed_pixels(block, has, 1)[0])


def fixed_pixels(frames: np.ndarray, has: np.ndarray, patches: int) -> np.ndarray:
    """For each patch, how much more often its pixels have their usual values with the region."""
    is_usual = np.abs(frames - np.median(frames[has], 0).astype(np.int16)).max(-1) <= _SAME_LEVEL
    gain = is_usual[has].mean(0) - is_usual[~has].mean(0)
    return np.asarray(np.quantile(pixel_patches(gain[None, ..., None], patches)[0], 0.9, axis=1))
