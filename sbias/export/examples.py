"""What users hand to a model, as the float32 arrays that it was trained on."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sbias.core.predictor import Predictor
from sbias.data.framing import Framing, White
from sbias.data.own.images import channels, decoding, levels
from sbias.data.own.images.content import Content
from sbias.errors import UserError, require

_Lone = str | os.PathLike | bytes | Image.Image
_MOST_CHANNELS = 4


def each(examples: Any) -> Iterable[Any]:
    """The examples of a batch. A file or a PIL image on its own is a batch of one."""
    if isinstance(examples, _Lone):
        return [examples]
    if hasattr(examples, "__array__"):  # also of JAX, PyTorch and pandas
        examples = np.atleast_1d(examples)
    require(
        isinstance(examples, Iterable),
        f"A model takes files, PIL images or an array, and not {type(examples).__name__}.",
    )
    return examples


def read(example: Any, predictor: Predictor) -> np.ndarray:
    """One example as the network sees it."""
    if predictor.framing:
        return image(example, predictor.input_shape, predictor.framing)
    return embedding(example, predictor.input_shape)


def embedding(example: Any, shape: tuple[int, ...]) -> np.ndarray:
    row = np.asarray(None if isinstance(example, _Lone) else example)
    require(
        row.shape == shape and row.dtype.kind in "uif",
        f"This model was trained on embeddings. Give it an array of shape (n, {shape[0]}), "
        "computed in the same way as its data.features.",
    )
    require(np.isfinite(row).all(), "An embedding is not finite. Leave it out.")
    return row.astype(np.float32)


def image(example: Any, shape: tuple[int, ...], framing: Framing) -> np.ndarray:
    if not isinstance(example, _Lone):
        return _from_array(np.asarray(example), shape, framing)
    content = Path(example).expanduser() if isinstance(example, str | os.PathLike) else example
    return _decoded(content, framing)


def _decoded(
    content: Content | Image.Image, framing: Framing, is_shares: bool = False
) -> np.ndarray:
    name = content if isinstance(content, Path) else "in memory"
    try:
        facts, pixels = (
            decoding.inspect(content, framing.channels),
            decoding.decode(content, framing),
        )
    except channels.Unchosen as error:
        trained = f"with data.channels={framing.channels}" if framing.channels else "on grey or RGB"
        raise UserError(
            f"Cannot read the image {name}: {error}. The model was trained {trained}. Give it "
            "images like those."
        ) from None
    except Exception as error:  # decoders raise errors of many types on broken files
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read the image {name}: {cause}. Leave it out.") from error
    require(
        is_shares or _suits(facts, framing),
        f"The image {name} has values up to {facts.most:,g}, and the model takes "
        f"{framing.white[facts.kind]:,g} as white in such an image. It was not trained on images "
        "of this bit depth. Convert the image to the depth of the training images, or to 8 bits.",
    )
    return pixels.astype(np.float32) / 255


def _suits(facts: decoding.Facts, framing: Framing) -> bool:
    """Whether the model's scale holds for an image. One image cannot show its own bit depth."""
    white, ceiling = framing.white[facts.kind], framing.ceiling[facts.kind]
    if facts.kind == decoding.BYTE or facts.most == 0:
        return True
    if ceiling:
        return facts.bulk <= 2 * ceiling
    # From data.levels, or from a stored model that did not record what it was trained on.
    if white != White()[facts.kind] or not any(framing.ceiling):
        return True
    # Training says nothing about this type of pixel, so the image must fill the type's own range.
    dark = white / 4 if facts.kind == decoding.INTEGER else white * levels.FAINT
    return dark < max(facts.high, facts.bulk) <= 2 * white


def _from_array(pixels: np.ndarray, shape: tuple[int, ...], framing: Framing) -> np.ndarray:
    picks = channels.numbers(framing.channels)
    is_grey = pixels.ndim == 2 and min(pixels.shape) > _MOST_CHANNELS  # and no row of an image
    has_channels = pixels.ndim == 3 and pixels.size and (picks or pixels.shape[2] <= _MOST_CHANNELS)
    require(
        is_grey or has_channels,
        f"The model takes a batch of images such as {shape}, and one has shape {pixels.shape}. "
        "Put the channels last, and give one image as image[None].",
    )
    usual = dataclasses.replace(framing, white=White(), black=Framing.black)
    is_unit = False
    if pixels.dtype not in (np.uint8, np.uint16):
        is_numbers = pixels.dtype.kind in "uif" and np.isfinite(pixels).all()
        is_unit = is_numbers and pixels.min() >= 0 and pixels.max() <= 1
        require(
            is_unit or (is_numbers and framing != usual),
            "Pixels must be uint8, or numbers in [0, 1]. Divide them by their largest level.",
        )
        # On a scale that ends near 1, such values are a dim image and not shares of white.
        if (
            is_unit
            and (framing.white.real >= 255 or framing.white.real == 1)
            and not framing.black[2]
        ):
            pixels, framing = pixels.astype(np.float32), usual
    fits = pixels.shape == shape and framing.resized(*shape[:2]) == framing.shape
    if fits and pixels.dtype == np.float32 and framing == usual and not picks:
        return pixels  # without rounding to 8 bits
    return _decoded(pixels, framing, is_shares=is_unit)
