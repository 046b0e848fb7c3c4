"""One pass through a pretrained ViT for both its features and its patch tokens, kept on disk."""

import functools
from collections.abc import Iterator

import numpy as np

from sbias.host import compute
from sbias.host.cache import cache_folder
from sbias.host.store import Store, hashed_each
from sbias.models.pretrained import extraction
from sbias.models.pretrained.transformer import TransformerDesign
from sbias.models.pretrained.weights import Weights

_VERSION = 2  # of the tokens' meaning; a new one leaves old caches unused


class PatchTokens:
    """For uint8 images of one size. Each passes through the network once."""

    def __init__(self, weights: Weights, size: tuple[int, ...]):
        design = weights.design
        assert isinstance(design, TransformerDesign)
        self._weights, self._leading = weights, design.features // design.width
        patches = (size[0] // design.patch) * (size[1] // design.patch)
        self._shape = self._leading + patches, design.width

    def patches(self, images: np.ndarray) -> np.ndarray:
        """Float32 (n, patches, width)."""
        return self._kept(images)[:, self._leading :].astype(np.float32)

    def features(self, images: np.ndarray, keeps: bool) -> np.ndarray:
        """Float32 (n, features). With `keeps`, the patches are then at hand."""
        rows = self._kept(images) if keeps else self._extract(images).astype(np.float16)
        return rows[:, : self._leading].reshape(len(images), -1).astype(np.float32)

    def has(self, hashes: np.ndarray) -> np.ndarray:
        """Whether the images with these hashes have passed through the network on this host."""
        return self._store.find(hashes).slots >= 0

    @functools.cached_property
    def about(self) -> tuple[object, ...]:
        """All that the tokens depend on, apart from the pixels."""
        weights, precision = self._weights, (extraction.has_8_bit_tokens(), compute.float32_kind())
        return _VERSION, weights.digest, weights.design, weights.mean, weights.std, precision

    def _kept(self, images: np.ndarray) -> np.ndarray:
        def computed(positions: np.ndarray) -> Iterator[np.ndarray]:
            return (self._extract(images[part]) for part in extraction.batches(positions))

        return self._store.load(hashed_each(images), computed, "Patch tokens")

    @functools.cached_property
    def _store(self) -> Store:
        return Store.of(cache_folder("tokens"), self.about, self._shape, np.dtype(np.float16))

    @functools.cached_property
    def _extract(self) -> extraction.Extractor:
        return extraction.token_extractor(self._weights)
