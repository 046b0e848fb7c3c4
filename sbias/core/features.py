"""Frozen pretrained weights: each image passes through them once, and training reads the result."""

import dataclasses
import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from sbias.core.patch_tokens import PatchTokens
from sbias.data.dataset import Dataset, Split
from sbias.data.source import Source
from sbias.data.streamed import hashes_of
from sbias.errors import first_line, require
from sbias.host import compute, counting, relay
from sbias.host.cache import cache_folder
from sbias.host.overlap import overlapped
from sbias.host.store import Store, hashed, hashed_each
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.extraction import Extractor, batches, extractor

_VERSION = 1  # of the features' meaning; a new one leaves old caches unused


class Unchanged(nn.Module):
    """The backbone for a source that holds features."""

    def __call__(self, features: jax.Array, train: bool = False) -> jax.Array:
        return features


class Encoding:
    """A source's features, or with `heads` what a ViT's last block needs, by row of its pool.

    A planted attribute is drawn into the image, at the intensity `alpha`, so a row has a version
    for each of its values. Rows are 0 until they are asked for: a capped run needs few of them.
    """

    def __init__(
        self,
        backbone: Pretrained,
        source: Source,
        alpha: float,
        heads: bool = False,
        with_tokens: bool = False,
    ):
        self._backbone, self._source, self._alpha = backbone, source, alpha
        self._data = source.dataset(0, alpha=alpha)
        weights = backbone.weights
        self._tokens = PatchTokens(weights, source.pool.shape[1:3]) if with_tokens else None
        self._columns = slice(weights.features, None) if heads else slice(weights.features)
        versions = self._data.num_attributes if self._data.planted else 1
        self._keeps = versions == 1  # the patch tokens; of several versions, a search reads one
        width = weights.head_columns if heads else weights.features
        self._pool = np.zeros((len(source.pool), versions, width), np.float32)
        self._known = np.zeros(len(source.pool), bool)

    def source(self, seeds: Sequence[int] | None = None, **bias: Any) -> Source:
        """The same examples, with a float32 pool of (rows, versions, features).

        It starts with the rows of `seeds`, or else with all, and gains any others that it draws.
        """
        if seeds is None:
            self._include(np.arange(len(self._pool)))
        else:
            used = np.zeros(len(self._pool), bool)
            for seed in seeds:
                used[_rows(self._source.dataset(seed, **bias))] = True
            self._include(np.flatnonzero(used))
        spare = self._spare if self._source.spare else None
        return dataclasses.replace(self._source, pool=self._pool, draw=self._draw, spare=spare)

    def _draw(self, seed: int, correlation: float, alpha: float) -> Dataset:
        data = self._source.draw(seed, correlation, alpha)
        looks = (jax.tree.leaves(each.look) for each in (data, self._data))
        require(
            not data.planted or all(map(np.array_equal, *looks)),
            f"These frozen features show the attribute as it looks at alpha = {self._alpha}, but "
            f"alpha = {alpha} is asked for. Set that as data.alpha.",
        )
        self._include(_rows(data))
        return dataclasses.replace(data, look={}, render=_render)

    def _spare(self, seed: int) -> Split:
        assert self._source.spare
        examples = self._source.spare(seed)
        self._include(examples.row)
        return examples

    def _include(self, rows: np.ndarray) -> None:
        rows = np.unique(rows[~self._known[rows]])
        if not len(rows):
            return
        try:
            columns = self._load(cache_folder("features"), rows)
        except OSError as error:  # a read-only home costs time only
            counting.say(f"Features are not kept for the next run: {first_line(error)}")
            self._keeps = False
            with tempfile.TemporaryDirectory() as folder:
                columns = self._load(Path(folder), rows)
        self._pool[rows] = columns.reshape(len(rows), self._pool.shape[1], -1)[..., self._columns]
        self._known[rows] = True

    def _load(self, folder: Path, rows: np.ndarray) -> np.ndarray:
        """Every column of every version, stored by the image's pixels and the version's look."""
        weights, pool, versions = self._backbone.weights, self._source.pool, self._pool.shape[1]
        size = self._backbone.size or pool.shape[1:3]
        about = (_VERSION, weights.digest, weights.design, weights.mean, weights.std, size)
        shape = (weights.features + weights.head_columns,)
        store = Store.of(folder, about + compute.float32_kind(), shape, np.dtype(np.float32))
        if self._tokens:
            store = Store.of(folder, (self._tokens.about, size), (weights.features,), store.dtype)
        hashes = hashes_of(pool, rows)

        def pictures(positions: np.ndarray) -> np.ndarray:
            which, value = np.divmod(positions, versions)
            pixels = pool[rows[which]]
            require(
                np.array_equal(hashed_each(pixels), hashes[which]),
                "The cache of decoded images is damaged. Delete $SBIAS_CACHE_DIR (default "
                "~/.cache/sbias/images), and run again.",
            )
            return self._drawn(pixels, rows[which], value)

        def extract(positions: np.ndarray) -> Iterator[np.ndarray]:
            return map(self._extract, overlapped(pictures, batches(positions)))

        if self._source.has_own_look:  # no one picture tells how the others are drawn
            drawn = map(pictures, batches(np.arange(len(rows) * versions)))
            keys = np.array([_hashed(x, x.shape) for batch in drawn for x in batch], np.uint64)
        else:
            looks = np.array([self._look(value) for value in range(versions)], np.uint64)
            keys = (hashes[:, None] + looks).ravel()
        if lacking := len(np.unique(keys[store.find(keys).slots < 0])):
            counting.say(f"Computing the features of {lacking:,} images, once.")
        return relay.load(store, keys, extract, "Features of images")

    @functools.cached_property
    def _extract(self) -> Extractor:
        if tokens := self._tokens:
            return lambda images: tokens.features(
                np.rint(255 * images).astype(np.uint8), self._keeps
            )
        return extractor(self._backbone, self._backbone.read_variables(), heads=True)

    def _drawn(self, pixels: np.ndarray, rows: np.ndarray, attribute: np.ndarray) -> np.ndarray:
        examples = Split(*np.array([rows, np.zeros_like(rows), attribute], np.int32))
        return np.asarray(self._data.render(pixels, examples, self._data.look))  # type: ignore[arg-type]

    def _look(self, attribute: int) -> int:
        """A hash of how pixels are drawn with this attribute, from a picture of noise."""
        shape = (1, *self._source.pool.shape[1:])
        noise = np.random.RandomState(0).randint(256, size=shape).astype(np.uint8)
        picture = self._drawn(noise, np.zeros(1), np.full(1, attribute))
        return _hashed(picture, shape)


def _hashed(picture: np.ndarray, shape: tuple[int, ...]) -> int:
    """Coarse enough that rounding errors seldom change it."""
    return hashed(repr(shape).encode() + np.rint(picture * 4096).astype(np.int32).tobytes())


def _rows(data: Dataset) -> np.ndarray:
    return np.concatenate([data.train.row, data.val.row, data.test.row])


def _render(versions: Any, examples: Split, look: Any) -> Any:
    return versions[np.arange(len(versions)), examples.attribute % versions.shape[1]]
