"""One seed's view of a data set.

Pixels live once, in a uint8 image array, `pool`, that all seeds share. A seed owns only indices
into it, labels and attributes. Images are drawn batch by batch inside the compiled loop.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from sbias.data.streamed import StreamedPool
from sbias.host.fusion import apart


class Split(NamedTuple):
    """Examples as int32 arrays of one length. An example's group is (label, attribute)."""

    row: Any  # position in the image array
    label: Any
    attribute: Any

    @property
    def size(self) -> int:
        return int(self.row.shape[-1])

    def take(self, positions: Any) -> "Split":
        return Split(self.row[positions], self.label[positions], self.attribute[positions])


# (uint8 pixels of a batch, its examples, the data set's `look`) -> float32 (B, H, W, C) in [0, 1]
Render = Callable[[jax.Array, Split, Any], jax.Array]


@struct.dataclass
class Dataset:
    """Data sets with equal shapes and the same `render` share one compiled program."""

    train: Split
    val: Split
    test: Split
    look: Any  # the arrays that `render` needs, such as backgrounds and α
    render: Render = struct.field(pytree_node=False)
    num_classes: int = struct.field(pytree_node=False, default=2)
    num_attributes: int = struct.field(pytree_node=False, default=2)
    # Whether `render` draws the attribute, so that swapping it gives a counterfactual image.
    planted: bool = struct.field(pytree_node=False, default=True)

    @property
    def num_groups(self) -> int:
        return self.num_classes * self.num_attributes

    def group(self, examples: Split) -> Any:
        return examples.label * self.num_attributes + examples.attribute

    def images(self, pool: Any, examples: Split) -> jax.Array:
        if isinstance(pool, StreamedPool):
            pixels = pool.fetch(examples.row).reshape(-1, *pool.shape[1:])
            return self.render(pixels, examples, self.look)
        rows = pool.reshape(len(pool), -1)[examples.row]  # flat rows gather faster
        return self.render(rows.reshape(-1, *pool.shape[1:]), examples, self.look)


def render_as_is(pixels: Any, examples: Split, look: Any) -> Any:
    """For images whose attribute is their own."""
    return unit_pixels(pixels)


def render_features(features: Any, examples: Split, look: Any) -> Any:
    """For features of shape (N, 1, F)."""
    return features[:, 0]


def as_rgb(images: Any) -> jax.Array:
    """Built-in digits are stored with one channel."""
    return jnp.broadcast_to(images, (*images.shape[:-1], 3))


def unit_pixels(pixels: Any) -> Any:
    """A uint8 batch as float32 in [0, 1]."""
    if not isinstance(pixels, jax.Array):
        return pixels.astype(np.float32) / 255
    # Stored batch last, or XLA would transpose the pixels again for each tap of a convolution.
    # And flat, or it would choose the layout again.
    flat = apart(lambda rows: rows.T.ravel() / np.float32(255), pixels.reshape(len(pixels), -1))
    return flat.reshape(-1, len(pixels)).T.reshape(pixels.shape)
