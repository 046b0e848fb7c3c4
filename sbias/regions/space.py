"""The space in which patches are compared, and how much a patch looks like an overlay.

Tokens come as (images, patches, width), with the patches of a square grid in rows.
"""

import math
from typing import NamedTuple

import numpy as np

_CHANGED_LEVELS, _CHANGED_SHARE = 20, 0.15  # of a patch's pixels, for an overlay to show in it
_ORDINARY = 0.4  # the overlay score up to which a token counts towards the mean


class Space(NamedTuple):
    mean: np.ndarray  # (patches, width)
    whitening: np.ndarray  # (width, width)
    overlay: np.ndarray  # (width,)
    overlay_zero: np.ndarray

    def embed(self, tokens: np.ndarray) -> np.ndarray:
        """Unit vectors, in which what is rare counts for more than what all images share."""
        centred = tokens - self.mean
        return unit((centred.reshape(-1, len(self.overlay)) @ self.whitening).reshape(tokens.shape))

    def overlay_scores(self, tokens: np.ndarray) -> np.ndarray:
        """0 for the median patch, and 1 for the mean patch of the synthetic overlays."""
        return unit(tokens - self.mean) @ self.overlay - self.overlay_zero


def fit(tokens: np.ndarray, overlaid: np.ndarray, is_changed: np.ndarray) -> Space:
    """`overlaid` has the first images again with overlays, which lie in the patches `is_changed`.

    Without any, every overlay score is 0.
    """
    width, is_ordinary = tokens.shape[-1], np.ones(tokens.shape[:2], bool)
    mean, direction, zero = _smooth_mean(tokens, is_ordinary), np.zeros(width, np.float32), 0.0
    if is_changed.any():
        direction, zero = _overlay(unit(tokens - mean), unit(overlaid - mean), is_changed)
        # Again without the images' own marks, or a common one would cancel itself.
        mean = _smooth_mean(tokens, unit(tokens - mean) @ direction - zero <= _ORDINARY)
        direction, zero = _overlay(unit(tokens - mean), unit(overlaid - mean), is_changed)
    residuals = (tokens - mean).reshape(-1, width)
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    whitening = axes / np.sqrt(variances + variances.mean() + 1e-9)
    return Space(mean, whitening, direction, np.asarray(zero, np.float32))


def _overlay(
    plain: np.ndarray, overlaid: np.ndarray, is_changed: np.ndarray
) -> tuple[np.ndarray, float]:
    """From paired differences, in which real marks cancel. A classifier learns to skip them."""
    marked = overlaid[is_changed]
    direction = (marked - plain[: len(overlaid)][is_changed]).mean(0)
    zero = np.median(plain @ direction)
    scale = (marked @ direction).mean() - zero
    return direction / scale, float(zero / scale)


def changed_patches(frames: np.ndarray, overlaid: np.ndarray, patches: int) -> np.ndarray:
    """(images, patches): where two uint8 versions of each image differ visibly."""
    differs = np.abs(overlaid.astype(np.int16) - frames).max(-1, keepdims=True) > _CHANGED_LEVELS
    return np.asarray(pixel_patches(differs, patches).mean(-1) > _CHANGED_SHARE)


def pixel_patches(frames: np.ndarray, patches: int) -> np.ndarray:
    """Square images (n, side, side, channels) as (n, patches, values)."""
    count, grid = len(frames), math.isqrt(patches)
    cell, channels = frames.shape[1] // grid, frames.shape[3]
    cut = frames.reshape(count, grid, cell, grid, cell, channels).swapaxes(2, 3)
    return cut.reshape(count, patches, cell * cell * channels)


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    return vectors / (lengths[..., None] + np.float32(1e-9))


def _smooth_mean(tokens: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """A quadratic in the position. Each position's own mean would hide a mark that never moves."""
    side = np.linspace(-1, 1, math.isqrt(tokens.shape[1]))
    y, x = (axis.ravel() for axis in np.meshgrid(side, side, indexing="ij"))
    basis = np.stack([np.ones_like(x), y, x, y * y, x * x, x * y], 1)
    sums = np.einsum("ip,ipw->pw", counted.astype(np.float32), tokens)
    normal = basis.T @ (counted.sum(0)[:, None] * basis)
    return (basis @ np.linalg.lstsq(normal, basis.T @ sums)[0]).astype(np.float32)
