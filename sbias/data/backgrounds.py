"""The attributes that are planted behind a digit, and how they are blended in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from PIL import ImageColor

from sbias.data.dataset import Split, unit_pixels
from sbias.errors import UserError, require

_STRIPE_WIDTH = 2


class Backgrounds(NamedTuple):
    pictures: np.ndarray  # float32 (2, H, W, 3), one per attribute; or (2, places, H, W, 3)
    names: tuple[str, ...]
    preposition: str  # as in "two on red"


def render(pixels: Any, examples: Split, look: Any) -> Any:
    """uint8 digits (B, H, W, 1) -> float32 images (B, H, W, 3), for NumPy or JAX arrays.

    With the digit d and the fully biased picture m = d + (1 − d)·background, the image is
    (1 − α)·d + α·m = d + α·(1 − d)·background.
    """
    # With the batch last, as networks read it, XLA draws whole vectors at once.
    digit = unit_pixels(pixels).transpose(3, 1, 2, 0)
    first, second = (look["alpha"] * look["backgrounds"]).transpose(0, 3, 1, 2)[..., None]
    # Arithmetic, because a NumPy array cannot be indexed by a traced attribute.
    is_second = examples.attribute.astype(np.float32)
    images = digit + (1 - digit) * ((1 - is_second) * first + is_second * second)
    return images.transpose(3, 1, 2, 0)


def render_jittered(pixels: Any, examples: Split, look: Any) -> Any:
    """As `render`, where each digit has its own of the backgrounds' places.

    The sum of its pixels picks the place, which so stays the same in every split and run.
    """
    pictures = (jnp if isinstance(pixels, jax.Array) else np).asarray(look["backgrounds"])
    place = pixels.astype(np.int32).sum((1, 2, 3)) % pictures.shape[1]
    digit = unit_pixels(pixels)
    return digit + (1 - digit) * look["alpha"] * pictures[examples.attribute, place]


def colors(shape: Sequence[int], names: Sequence[str]) -> Backgrounds:
    levels = color_levels(names, 2)
    return Backgrounds(np.tile(levels[:, None, None], (1, *shape, 1)), tuple(names), "on")


def color_levels(names: Sequence[str], count: int) -> np.ndarray:
    """`count` different colours as (count, 3) in [0, 1]."""
    amount = "two" if count == 2 else count
    remedy = f"colors must be {amount} different CSS colours, such as ('red', '#0000ff')"
    try:
        levels = np.array([ImageColor.getrgb(name)[:3] for name in names], np.float32) / 255
    except (ValueError, TypeError, AttributeError):
        raise UserError(f"{remedy}, not {names!r}.") from None
    require(len(levels) == len(set(map(bytes, levels))) == count, f"{remedy}, not {names!r}.")
    return levels


def symbols(shape: Sequence[int], size: int, brightness: float) -> Backgrounds:
    """A plus and a cross in the top left corner, each of 2·size − 1 pixels."""
    require(
        size % 2 == 1 and 3 <= size <= min(shape),
        f"symbol_size must be odd and lie between 3 and {min(shape)}, not {size}.",
    )
    require(0 < brightness <= 1, f"symbol_brightness must lie in (0, 1], not {brightness}.")
    y, x = np.indices((size, size)) - size // 2
    masks = np.zeros((2, *shape))
    masks[:, :size, :size] = (x == 0) | (y == 0), abs(x) == abs(y)
    return Backgrounds(_grey(brightness * masks), ("plus", "cross"), "with")


def textures(shape: Sequence[int], brightness: float) -> Backgrounds:
    """Horizontal and vertical stripes of equal mean brightness."""
    require(0 < brightness <= 1, f"texture_brightness must lie in (0, 1], not {brightness}.")
    masks = np.indices(shape) // _STRIPE_WIDTH % 2 == 0
    cover = masks.mean(axis=(1, 2), keepdims=True)  # can differ where the image is not square
    pictures = _grey(brightness * masks * cover.min() / cover)
    return Backgrounds(pictures, ("horizontal stripes", "vertical stripes"), "on")


def jittered_symbols(shape: Sequence[int], size: int, brightness: float) -> Backgrounds:
    """The symbols at every place where they fit, with arms twice as long as `size` gives.

    A network ignores a small symbol that moves, which then is no shortcut.
    """
    side = 2 * size - 1
    require(
        size >= 2 and side <= min(shape),
        f"For a jittered symbol, symbol_size must lie between 2 and {(min(shape) + 1) // 2}, "
        f"not {size}.",
    )
    still = symbols(shape, side, brightness)
    shifts = np.ndindex(shape[0] - side + 1, shape[1] - side + 1)
    moved = [np.roll(still.pictures, shift, (1, 2)) for shift in shifts]
    return still._replace(pictures=np.stack(moved, 1))


def jittered_textures(shape: Sequence[int], brightness: float) -> Backgrounds:
    """The stripes in every phase, so that both have the same mean in each pixel."""
    period = 2 * _STRIPE_WIDTH
    still = textures((period, period), brightness)
    rows, columns = np.indices(shape)
    moved = [still.pictures[:, (rows + p) % period, (columns + p) % period] for p in range(period)]
    return still._replace(pictures=np.stack(moved, 1))


def _grey(levels: np.ndarray) -> np.ndarray:
    return np.repeat(levels[..., None], 3, axis=-1).astype(np.float32)
