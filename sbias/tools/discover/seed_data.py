"""One seed's examples, with their images, features and file properties."""

import dataclasses
import functools
from collections.abc import Iterator

import jax
import numpy as np
import pandas as pd

from sbias.core.task import Task
from sbias.data.dataset import Dataset, Split
from sbias.models.pretrained.extraction import extractor
from sbias.tools.discover import model, properties
from sbias.tools.discover.examples import TRAIN, Examples, stratified_parts

_BATCH_PIXELS = 1 << 22


@dataclasses.dataclass(frozen=True, eq=False)
class SeedData:
    """Everything is computed on first use, and has an entry per example."""

    task: Task
    seed: int

    @functools.cached_property
    def _data(self) -> Dataset:
        return self.task.dataset("", self.seed)

    @functools.cached_property
    def _drawn(self) -> tuple[Split, np.ndarray]:
        """All splits as one, in the order of the image array, and each example's split."""
        parts = [self._data.train, self._data.val, self._data.test]
        drawn = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
        order = np.argsort(drawn.row, kind="stable")
        return drawn.take(order), np.repeat(np.arange(3), [part.size for part in parts])[order]

    @property
    def key(self) -> bytes:
        """Equal for seeds that see the same images."""
        drawn = self._drawn[0]
        return drawn.row.tobytes() + drawn.attribute.tobytes()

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
        backbone, source, drawn = self.task.backbone, self.task.source(), self._drawn[0]
        if not source.pool.shape[-1]:
            return None
        if backbone.is_frozen:
            pool = self.task.encoded().pool
            return model.components(pool[drawn.row, drawn.attribute % pool.shape[1]], self.seed)
        module = backbone.on_images(source)
        variables = _initial(module, jax.random.key(self.seed), self.images(np.arange(1)))
        features = np.concatenate(list(map(extractor(module, variables), self._batches())))
        return model.components(features.reshape(drawn.size, -1), self.seed)

    def appearance(self) -> tuple[properties.Appearance | None, pd.DataFrame | None]:
        """Of the images and of their files, where there are any. This reads them all."""
        source = self.task.source()
        paths = [source.paths[row] for row in self.examples.row] if source.paths else []
        appearance = properties.appearance(self._batches()) if source.has_pixels else None
        return appearance, properties.file_properties(paths) if paths else None

    def images(self, positions: np.ndarray) -> np.ndarray:
        pool = self.task.source().pool
        return np.asarray(self._data.images(pool, self._drawn[0].take(positions)))

    def _batches(self) -> Iterator[np.ndarray]:
        count, (height, width) = len(self.examples.row), self.task.source().pool.shape[1:3]
        size = max(_BATCH_PIXELS // (height * width), 1)
        return map(self.images, np.split(np.arange(count), range(size, count, size)))


_initial = jax.jit(lambda module, key, images: module.init(key, images), static_argnums=0)
