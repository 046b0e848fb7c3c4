"""Patch tokens of images: from a pretrained ViT and kept on disk, or else the patches' pixels."""

import functools
import os
from collections.abc import Iterator

import numpy as np

from sbias.core.task import Task
from sbias.errors import UserError, require
from sbias.host import compute
from sbias.host.cache import cache_folder
from sbias.host.store import Store, hashed_each
from sbias.models.pretrained import extraction
from sbias.models.pretrained.transformer import TransformerDesign
from sbias.models.pretrained.weights import find_weights
from sbias.regions.space import pixel_patches

PIXELS = "pixels"  # as `regions.model`
GRID = 16  # patches on a side
BATCH = 32
_VERSION = 1  # of the tokens' meaning; a new one leaves old caches unused


class PixelTokens:
    """Needs no download, and cannot tell an overlay from the subject."""

    name, side, digest, knows_overlays = PIXELS, 4 * GRID, "", False

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return pixel_patches(frames, GRID**2) / np.float32(255)


class NetworkTokens:
    knows_overlays = True

    def __init__(self, name: str):
        self.name, self._weights = (
            os.path.abspath(name) if os.path.exists(name) else name,
            find_weights(name),
        )
        design = self._weights.design
        if not isinstance(design, TransformerDesign):
            raise UserError(f"{name} is no ViT, so it has no patch tokens.")
        self.side, self.digest = GRID * design.patch, self._weights.digest
        self._shape = GRID**2, design.width

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Float32 (n, patches, width). Each image passes through the network once."""

        def computed(positions: np.ndarray) -> Iterator[np.ndarray]:
            return (self._extract(frames[part]) for part in batches(positions))

        keys = hashed_each(frames)
        return self._store.load(keys, computed, "Patch tokens").astype(np.float32)

    @functools.cached_property
    def _store(self) -> Store:
        weights = self._weights
        about = _VERSION, weights.digest, weights.design, weights.mean, weights.std
        precision = extraction.has_8_bit_tokens(), compute.float32_kind()
        return Store.of(
            cache_folder("tokens"), (about, precision), self._shape, np.dtype(np.float16)
        )

    @functools.cached_property
    def _extract(self) -> extraction.Extractor:
        return extraction.token_extractor(self._weights, self.side)


Tokens = PixelTokens | NetworkTokens


def for_task(name: str, task: Task) -> Tokens:
    """From the field `regions.model`."""
    may_download = task.own and task.backbone.is_pretrained
    if not task.source().has_pixels or (name == "auto" and not may_download):
        return PixelTokens()
    return _named(name)


def as_before(name: str, digest: str) -> Tokens:
    """Those that an earlier run found its regions by."""
    found = _named(name)
    require(
        found.digest == digest,
        f"The regions were found with other weights than {name} has now. Search again.",
    )
    return found


def _named(name: str) -> Tokens:
    if name == PIXELS:
        return PixelTokens()
    try:
        return NetworkTokens("facebook/dinov2-small" if name == "auto" else name)
    except UserError as error:
        raise UserError(
            f"{error}\nThe search for regions uses the model in regions.model. Give a ViT's "
            f"folder there, or {PIXELS} to find only fixed marks."
        ) from None


def batches(positions: np.ndarray) -> list[np.ndarray]:
    return np.split(positions, range(BATCH, len(positions), BATCH))
