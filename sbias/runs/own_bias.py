"""The function that `data.plant` names, and its checks before training."""

import math

import jax
import numpy as np

from sbias.data import drawing
from sbias.data.source import Source
from sbias.host.store import hashed
from sbias.user_code import plugins
from sbias.user_code.functions import OwnFunction

_CONTRACT = (
    "It must be a pure function (image, attribute, key) -> image, where both images are floats in "
    "[0, 1] of one shape, (height, width, 3). See docs/own_functions.md."
)
_FEWEST, _MOST, _MOST_PIXELS = 8, 256, 2**22  # of the images that it is tried on
_ROUNDING = 1e-4


def load(plant: str) -> OwnFunction | None:
    """None unless `plant` names a function."""
    return OwnFunction.load(plant, "bias", _CONTRACT) if plugins.is_spec(plant) else None


def check(function: OwnFunction, source: Source) -> None:
    """Draws every attribute on a sample of the images."""
    pool = source.pool
    count = np.clip(_MOST_PIXELS // math.prod(pool.shape[1:3]), _FEWEST, _MOST)
    images, keys = jax.jit(drawing.arguments)(pool[:: -(-len(pool) // int(count))])
    draw, seen = function.compiled(images.shape[1:]), dict[int, int]()
    for attribute in range(len(source.attribute_names)):
        drawn = draw(images, np.full(len(images), attribute, np.int32), keys)
        low, high = drawn.min(), drawn.max()
        function.require(
            low >= -_ROUNDING and high <= 1 + _ROUNDING,
            f"returns values from {low:.4g} to {high:.4g}. Scale them, or use jnp.clip",
        )
        alike = seen.setdefault(hashed(drawn.tobytes()), attribute)
        function.require(
            alike == attribute,
            f"draws the attributes {alike} and {attribute} alike on {len(images)} images. Give "
            f"each of the {len(source.attribute_names)} attributes, one per class, its own look",
        )
