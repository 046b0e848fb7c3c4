"""A bias on any images, ours or the user's, with one attribute for each class."""

import colorsys
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from sbias.data import backgrounds, drawing
from sbias.data.dataset import Dataset, Render, Split, as_rgb, unit_pixels
from sbias.data.drawing import Drawing
from sbias.errors import require

BIASES = ("color", "shape", "texture", "box")
_STRIPE_PERIOD = 4
_DEFAULT_COLORS = ("red", "blue")


class Bias(NamedTuple):
    """`data.plant`, and the fields that say how it looks."""

    kind: str
    colors: Sequence[str]
    symbol_size: int
    symbol_brightness: float
    texture_brightness: float


class Plant(NamedTuple):
    """A bias that is ready for the images of one data set."""

    title: str
    names: tuple[str, ...]  # of the attributes
    preposition: str  # as in "two on red"
    render: Render
    look: dict[str, np.ndarray]

    def into(self, data: Dataset, alpha: float) -> Dataset:
        look = {**self.look, "alpha": np.float32(alpha)}
        return dataclasses.replace(data, look=look, render=self.render)


class _Masks(NamedTuple):
    """`keep` and `paint` have a row per attribute, which broadcasts against an image."""

    keep: np.ndarray  # the share of each pixel that stays
    paint: np.ndarray  # what shows where the image is then dark
    names: tuple[str, ...]
    preposition: str


def render(pixels: Any, examples: Split, look: Any) -> Any:
    """(1 − α)·x + α·m, where the fully biased picture is m = k + (1 − k)·paint with k = keep·x."""
    image = unit_pixels(pixels)
    keep, paint = (jnp.asarray(look[name])[examples.attribute] for name in ("keep", "paint"))
    kept = keep * image
    return as_rgb(image + look["alpha"] * (kept + (1 - kept) * paint - image))


def plant(bias: Bias | Drawing, classes: int, pool: Any) -> Plant:
    if isinstance(bias, Drawing):
        names = tuple(f"{bias.name} {index}" for index in range(classes))
        return Plant(bias.name, names, "with", drawing.renderer(bias), {})
    light = pool[:: -(-len(pool) // 64)].mean() > 255 / 2
    masks = _masks(bias, classes, pool.shape[1:3], light)
    look = {"keep": masks.keep, "paint": masks.paint}
    return Plant(bias.kind, masks.names, masks.preposition, render, look)


def _masks(bias: Bias, classes: int, shape: Sequence[int], light: bool) -> _Masks:
    """Colours and stripes lighten dark images, as they do MNIST, and darken `light` ones."""
    require(
        bias.kind in BIASES,
        f"Unknown bias {bias.kind!r} in data.plant; choose from {', '.join(BIASES)}, or name "
        "a function as path/to/file.py:name.",
    )
    one = np.ones((classes, 1, 1, 1))
    if bias.kind == "color":
        colours, names = _colours(bias.colors, classes)
        keep, paint = (colours, 0 * one) if light else (one, colours)
        made = _Masks(keep, paint, names, "on")
    elif bias.kind == "texture":
        stripes, names = _stripes(shape, bias.texture_brightness, classes)
        keep, paint = (1 - stripes, 0 * one) if light else (one, stripes)
        made = _Masks(keep, paint, names, "on")
    elif bias.kind == "shape":
        made = _symbols(shape, bias.symbol_size, bias.symbol_brightness, classes)
    else:
        made = _boxes(shape, classes)
    keep, paint = made.keep.astype(np.float32), made.paint.astype(np.float32)
    require(
        len({k.tobytes() + p.tobytes() for k, p in zip(keep, paint, strict=True)}) == classes,
        f"Images of {shape[0]}×{shape[1]} have no room for {classes} different kinds of "
        f"{bias.kind}. Raise data.image_size or data.symbol_size, or plant color.",
    )
    return made._replace(keep=keep, paint=paint)


def _colours(names: Sequence[str], count: int) -> tuple[np.ndarray, tuple[str, ...]]:
    if tuple(names) == _DEFAULT_COLORS and count > len(names):
        levels = np.array([colorsys.hsv_to_rgb(index / count, 1, 1) for index in range(count)])
        names = [f"hue {360 * index / count:.0f}°" for index in range(count)]
    else:
        levels = backgrounds.color_levels(names, count)
    return levels[:, None, None], tuple(names)


def _stripes(
    shape: Sequence[int], brightness: float, count: int
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Stripes at evenly spaced angles, all of one mean brightness."""
    pair = backgrounds.textures(shape, brightness)
    if count == 2:
        return pair.pictures[..., :1], pair.names
    y, x = np.indices(shape)
    angles = np.pi * np.arange(count)[:, None, None] / count
    across = np.round(y * np.cos(angles) + x * np.sin(angles), 6)
    masks = across % _STRIPE_PERIOD < _STRIPE_PERIOD / 2
    cover = masks.mean(axis=(1, 2), keepdims=True)
    names = tuple(f"stripes at {180 * index / count:.4g}°" for index in range(count))
    return (brightness * masks * cover.min() / cover)[..., None], names


def _symbols(shape: Sequence[int], size: int, brightness: float, count: int) -> _Masks:
    """On a black square: the plus, the cross, then other patterns of as many pixels."""
    pair = backgrounds.symbols(shape, size, brightness)
    patterns = {p.tobytes(): p for p in pair.pictures[:, :size, :size, 0].reshape(2, -1)}
    plus, shuffle = next(iter(patterns.values())), np.random.RandomState(0).permutation
    for _ in range(20 * count):
        pattern = shuffle(plus)
        patterns.setdefault(pattern.tobytes(), pattern)
    keep, paint = np.ones((count, *shape, 1), np.float32), np.zeros((count, *shape, 1), np.float32)
    keep[:, :size, :size] = 0
    paint[:, :size, :size] = np.resize(list(patterns.values()), (count, size, size, 1))
    return _Masks(keep, paint, (*pair.names, *(f"symbol {n + 1}" for n in range(2, count))), "with")


def _boxes(shape: Sequence[int], count: int) -> _Masks:
    """CI-MNIST's grey box, in a place for each attribute: along the top, and then row by row."""
    side = max(min(shape) // max(8, int(np.ceil(count**0.5))), 1)
    rows, columns = shape[0] // side, shape[1] // side
    cells = (
        np.arange(count) if count > columns else (2 * np.arange(count) + 1) * columns // (2 * count)
    )
    masks = np.zeros((count, *shape, 1), np.float32)
    for mask, cell in zip(masks, cells, strict=True):
        top, left = side * (cell // columns % rows), side * (cell % columns)
        mask[top : top + side, left : left + side] = 1
    return _Masks(1 - masks, 0.5 * masks, tuple(f"box {n + 1}" for n in range(count)), "with")
