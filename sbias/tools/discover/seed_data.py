"""One seed's examples, with their images, features and file properties."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
from PIL import Image

from sbias.core.patch_tokens import PatchTokens
from sbias.core.task import Task
from sbias.data.dataset import Dataset, Split
from sbias.data.framing import Framing
from sbias.data.own.images.decoding import framed
from sbias.data.own.values import SPLITS
from sbias.data.streamed import hashes_of
from sbias.host import counting
from sbias.host.store import hashed
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.extraction import Extractor, extractor
from sbias.tools.discover import model, properties
from sbias.tools.discover.examples import TRAIN, Examples, stratified_parts

_BATCH_PIXELS = 1 << 22


@dataclasses.dataclass(frozen=True, eq=False)
class SeedData:
    """Everything is computed on first use, and has an entry per example."""

    task: Task
    seed: int
    splits: tuple[int, ...] = (0, 1, 2)  # that it may see

    @functools.cached_property
    def _data(self) -> Dataset:
        return self.task.dataset("", self.seed)

    @functools.cached_property
    def _drawn(self) -> tuple[Split, np.ndarray]:
        """All splits as one, in the order of the image array, and each example's split."""
        parts = [getattr(self._data, SPLITS[index]) for index in self.splits]
        drawn = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
        order = np.argsort(drawn.row, kind="stable")
        return drawn.take(order), np.repeat(self.splits, [part.size for part in parts])[order]

    @property
    def key(self) -> bytes:
        """Equal for seeds that see the same images."""
        drawn = self._drawn[0]
        return drawn.row.tobytes() + drawn.attribute.tobytes()

    @property
    def attribute(self) -> np.ndarray:
        return np.asarray(self._drawn[0].attribute)

    @functools.cached_property
    def keys(self) -> np.ndarray:
        """What tells an example in any run: its content and class, and any planted attribute."""
        source, drawn = self.task.source(), self._drawn[0]
        if source.content_keys:
            content = source.content_keys()[drawn.row]
        else:
            content = hashes_of(source.pool, drawn.row)
        marks = zip(content, drawn.label, drawn.attribute * source.planted, strict=True)
        return np.fromiter((hashed(np.array(each, np.uint64).data) for each in marks), np.uint64)

    @functools.cached_property
    def examples(self) -> Examples:
        """With the predictions in `data.prediction`, or with none yet."""
        source, (drawn, split) = self.task.source(), self._drawn
        prediction = np.full(drawn.size, -1)
        if source.predictions is not None:
            prediction = source.predictions[drawn.row]
            if (prediction[split != TRAIN] >= 0).any():  # held-out ones are better evidence
                prediction = np.where(split == TRAIN, -1, prediction)
        subject = drawn.row if source.units is None else source.units[drawn.row]
        half = stratified_parts(drawn.label * 3 + split, subject, 2, self.seed)
        p_error = np.where(prediction < 0, np.nan, prediction != drawn.label)
        classes = len(source.class_names)
        return Examples(drawn.row, drawn.label, split, subject, half, prediction, p_error, classes)

    def folds(self, count: int) -> np.ndarray:
        """Each training example's fold, and -1 for the others."""
        examples = self.examples
        folds, chosen = np.full(len(examples.row), -1), examples.training
        folds[chosen] = stratified_parts(
            examples.label[chosen], examples.subject[chosen], count, self.seed
        )
        return folds

    @functools.cached_property
    def features(self) -> np.ndarray | None:
        """Principal components; None for a table of predictions alone."""
        return self._principal[1] if self.task.source().pool.shape[-1] else None

    def features_of(self, pictures: Sequence[Image.Image]) -> np.ndarray:
        """The same for other versions of what `picture` gives."""
        return self.components(self.extracted(self.framed(pictures)))

    def framed(self, pictures: Iterable[Image.Image]) -> np.ndarray:
        """As the image array holds them."""
        source = self.task.source()
        framing = source.framing or Framing(*source.pool.shape[1:3])
        return np.stack([framed(picture, framing) for picture in pictures])

    def extracted(self, pixels: np.ndarray) -> np.ndarray:
        """The backbone's features of `framed` images."""
        if self.task.backbone.with_tokens:
            return self._tokens.features(pixels, keeps=False)
        return self._extract(pixels / np.float32(255)).reshape(len(pixels), -1)

    @property
    def whole_features(self) -> np.ndarray:
        """Not kept, since every seed would hold a copy."""
        drawn = self._drawn[0]
        if self.task.backbone.is_frozen:
            pool = self.task.encoded().pool
            features = pool[drawn.row, drawn.attribute % pool.shape[1]]
        else:
            features = np.concatenate(list(map(self._extract, self._batches("Features of images"))))
        return np.asarray(features.reshape(drawn.size, -1))

    @property
    def components(self) -> model.Components:
        return self._principal[0]

    @functools.cached_property
    def _principal(self) -> tuple[model.Components, np.ndarray]:
        components = model.Components.of(features := self.whole_features, self.seed)
        return components, components(features)

    @property
    def network(self) -> tuple[nn.Module, dict[str, Any]]:
        """The backbone, with its pretrained weights or else its initial ones."""
        module = self.task.backbone.on_images(self.task.source())
        if isinstance(module, Pretrained):
            return module, module.read_variables()
        return module, _initial(module, jax.random.key(self.seed), self.images(np.arange(1)))

    @functools.cached_property
    def _extract(self) -> Extractor:
        return extractor(*self.network)

    @property
    def with_tokens(self) -> np.ndarray:
        """The positions of the examples whose features came with patch tokens on this host."""
        if not self.task.backbone.with_tokens:
            return np.arange(0)
        hashes = hashes_of(self.task.source().pool, self.examples.row)
        return np.flatnonzero(self._tokens.has(hashes))

    @functools.cached_property
    def _tokens(self) -> PatchTokens:
        assert self.task.backbone.weights
        return PatchTokens(self.task.backbone.weights, self.task.source().pool.shape[1:3])

    @functools.cached_property
    def properties(self) -> pd.DataFrame:
        """Of the images and of their files, where there are any. This reads them all."""
        source, rows, tables = self.task.source(), self.examples.row, [pd.DataFrame()]
        if source.paths:
            tables.append(properties.file_properties([source.paths[row] for row in rows]))
            files = [source.files[row] for row in rows]
            tables.append(properties.folders(files, source.class_names).to_frame("folder"))
        if source.has_pixels:
            batches = self._batches("Measuring images")
            tables.append(properties.appearance(batches, self.examples.classes))
        return pd.concat(tables, axis=1)

    def picture(self, position: int) -> Image.Image:
        """The whole image, as a model gets it."""
        source = self.task.source()
        if not source.planted:
            return source.whole(self.examples.row[position])
        pixels = np.rint(255 * self.images(np.array([position]))[0]).astype(np.uint8)
        return Image.fromarray(pixels)

    def frames(self, positions: np.ndarray, side: int) -> np.ndarray:
        """Whole images, stretched to uint8 (n, side, side, 3)."""
        source = self.task.source()
        if source.planted:
            pictures = map(Image.fromarray, np.rint(255 * self.images(positions)).astype(np.uint8))
        elif source.is_cropped or min(source.pool.shape[1:3]) < side:
            pictures = map(self.picture, positions)
        else:  # decoded already
            pictures = map(Image.fromarray, source.pool[self.examples.row[positions]])
        return np.stack([np.asarray(each.resize((side, side))) for each in pictures])

    def images(self, positions: np.ndarray) -> np.ndarray:
        pool = self.task.source().pool
        return np.asarray(self._data.images(pool, self._drawn[0].take(positions)))

    def _batches(self, title: str) -> Iterator[np.ndarray]:
        count, (height, width) = len(self.examples.row), self.task.source().pool.shape[1:3]
        size = max(_BATCH_PIXELS // (height * width), 1)
        batches = map(self.images, np.split(np.arange(count), range(size, count, size)))
        return counting.counted(batches, title, count, size=len)


_initial = jax.jit(lambda module, key, images: module.init(key, images), static_argnums=0)
