"""TFDS builders that work without TensorFlow. Importing this module imports TFDS, which is slow."""

# TFDS has no types, so mypy does not know `skip_registration`.
# mypy: disable-error-code="call-arg"

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

from sbias.data import folders
from sbias.data.digit_files import Arrays
from sbias.data.photo_files import CLASSES, PhotoFiles

_Examples = Iterator[tuple[int, dict[str, Any]]]


class _Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = tfds.core.Version(folders.PREPARED_VERSION)

    def __init__(self, root: Path) -> None:
        super().__init__(data_dir=root, file_format="array_record")

    def build(self) -> Path:
        """Writes the data set, which appears in one rename, and returns its folder."""
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        self.download_and_prepare(download_config=config)
        return Path(self.data_dir)

    def _describe(self, description: str, **features: Any) -> Any:
        return tfds.core.DatasetInfo(
            builder=self,
            description=description,
            features=tfds.features.FeaturesDict(features),
            disable_shuffling=True,  # a seed's split depends on the order
        )


class DigitBuilder(_Builder, skip_registration=True):
    name = folders.PREPARED_MNIST

    def __init__(self, root: Path, arrays: Arrays) -> None:
        self._arrays = arrays
        super().__init__(root)

    def _info(self) -> Any:
        classes = int(max(self._arrays.train_labels.max(), self._arrays.test_labels.max())) + 1
        return self._describe(
            "MNIST (LeCun, Cortes and Burges) or data in its format, in the order of its files.",
            image=tfds.features.Image(shape=(*self._arrays.train_images.shape[1:], 1)),
            label=tfds.features.ClassLabel(num_classes=classes),
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, _Examples]:
        return {
            "train": self._generate_examples(*self._arrays[:2]),
            "test": self._generate_examples(*self._arrays[2:]),
        }

    def _generate_examples(self, images: np.ndarray, labels: np.ndarray) -> _Examples:
        for position, (image, label) in enumerate(zip(images, labels, strict=True)):
            # TFDS encodes a Pillow image itself, and hands an array to TensorFlow.
            yield position, {"image": Image.fromarray(image), "label": int(label)}


class PhotoBuilder(_Builder, skip_registration=True):
    name = folders.PREPARED_PHOTOGRAPHS

    def __init__(self, root: Path, files: PhotoFiles) -> None:
        self._files = files
        super().__init__(root)

    def _info(self) -> Any:
        # Unchanged files, broken ones included, give the same study as the archive itself.
        return self._describe(
            "Photographs of cats and dogs (Asirra, Elson et al. 2007), each file byte for byte.",
            file=tfds.features.Tensor(shape=(), dtype=np.object_),
            label=tfds.features.ClassLabel(names=CLASSES),
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, _Examples]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> _Examples:
        with self._files.open() as (count, read):
            for position in range(count):
                label, content = read(position)
                yield position, {"file": content, "label": label}
