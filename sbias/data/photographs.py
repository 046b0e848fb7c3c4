"""Decodes photographs and measures how green they are."""

import dataclasses
import hashlib
import io
import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from sbias.data.photo_files import Read
from sbias.errors import UserError, require

# Greenness is measured at one size, so that `photo_size` does not change the groups.
_MEASURED_SIZE = 64
_SKETCH_SIZE = 16
_LOOK_ALIKE = 0.75  # agreeing less disagreeing signs of two sketches, as a share of all
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF")


@dataclasses.dataclass(frozen=True)
class Green:
    """Which pixels count as green. Hue is in degrees; saturation and value lie in [0, 1]."""

    hue_range: Sequence[float]
    min_saturation: float
    min_value: float

    def __post_init__(self) -> None:
        require(
            len(self.hue_range) == 2 and 0 <= self.hue_range[0] < self.hue_range[1] <= 360,
            f"hue_range must be two rising angles from 0 to 360 degrees, not {self.hue_range}.",
        )
        for name, floor in (("min_saturation", self.min_saturation), ("min_value", self.min_value)):
            require(0 <= floor <= 1, f"{name} must lie in [0, 1], not {floor}.")

    def share(self, image: np.ndarray) -> float:
        """The share of green pixels in a uint8 RGB image. Pillow's 8-bit hue is too coarse."""
        red, green, blue = np.ascontiguousarray(image.reshape(-1, 3).T, np.float32)
        value = np.maximum(np.maximum(red, green), blue)
        chroma = value - np.minimum(np.minimum(red, green), blue)
        turn = np.where(
            value == red,
            green - blue + 6 * chroma * (green < blue),
            np.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma),
        )
        hue = 60 * turn / np.maximum(chroma, 1)
        is_green = (hue >= self.hue_range[0]) & (hue <= self.hue_range[1])
        is_green &= chroma / np.maximum(value, 1) >= self.min_saturation
        return float((is_green & (value / 255 >= self.min_value)).mean())


class Photograph(NamedTuple):
    share: float  # of green pixels
    content: bytes  # a hash of the pixels; it breaks ties, so that names and order do not matter
    label: int
    position: int


class Survey(NamedTuple):
    photographs: list[Photograph]  # distinct, the least green first
    unreadable: int
    duplicates: int


def decode(content: bytes, size: int) -> np.ndarray | None:
    """uint8 (size, size, 3) of the whole upright picture, or None for a broken file."""
    try:
        with warnings.catch_warnings(), Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            warnings.simplefilter("ignore")  # about damaged EXIF data, which is harmless
            image.draft("RGB", (size, size))  # a JPEG then decodes at down to an eighth of its size
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # Pillow would clip 16-bit grey to white
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return np.asarray(
                upright.convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
            )
    except Exception:  # Pillow raises errors of many types on broken files
        return None


def survey(count: int, read: Read, green: Green) -> Survey:
    """Reads every file once and keeps no pixels, so memory does not grow with the archive."""
    seen: dict[bytes, Photograph] = {}
    disputed, unreadable = set(), 0
    progress = tqdm(range(count), "Ranking photographs", leave=False, delay=3, disable=None)
    for position in progress:
        label, content = read(position)
        image = decode(content, _MEASURED_SIZE)
        if image is None:
            unreadable += 1
            continue
        key = hashlib.sha256(image.tobytes()).digest()
        if key not in seen:
            seen[key] = Photograph(green.share(image), key, label, position)
        elif seen[key].label != label:
            disputed.add(key)
    photographs = sorted(photo for key, photo in seen.items() if key not in disputed)
    return Survey(photographs, unreadable, count - unreadable - len(photographs))


class Chooser:
    """Passes over look-alikes of earlier choices, such as one photograph saved at two sizes."""

    def __init__(self, read: Read, capacity: int) -> None:
        self._read = read
        self._sketches = np.zeros((capacity, 2 * _SKETCH_SIZE * (_SKETCH_SIZE - 1)), np.float32)
        self._chosen = 0
        self.passed_over = 0

    def first(self, count: int, candidates: Iterable[Photograph]) -> list[Photograph]:
        """Up to `count` of `candidates`, in their order."""
        chosen: list[Photograph] = []
        for photo in candidates:
            sketch = _sketch(pixels(self._read, photo, _MEASURED_SIZE))
            if (self._sketches[: self._chosen] @ sketch > _LOOK_ALIKE * sketch.size).any():
                self.passed_over += 1
                continue
            self._sketches[self._chosen] = sketch
            self._chosen += 1
            chosen.append(photo)
            if len(chosen) == count:
                break
        return chosen


def pixels(read: Read, photo: Photograph, size: int) -> np.ndarray:
    image = decode(read(photo.position)[1], size)
    if image is None:
        raise UserError("The photographs changed while they were being read. Run again.")
    return image


def _sketch(image: np.ndarray) -> np.ndarray:
    """The signs of the brightness steps between neighbouring blocks: a difference hash."""
    block = _MEASURED_SIZE // _SKETCH_SIZE
    grey = image.reshape(_SKETCH_SIZE, block, _SKETCH_SIZE, -1).sum(axis=(1, 3), dtype=np.int32)
    steps = [np.diff(grey, axis=axis).ravel() for axis in (0, 1)]
    return np.sign(np.concatenate(steps)).astype(np.float32)
