"""A ViT that values the two pushes from pixels alone."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from sbias.models.vit import ViT
from sbias.rl import drawing
from sbias.rl.environment import Scene


class View(NamedTuple):
    """How easy the two cues are to see."""

    dot_radius: Any  # in pixels
    motion_contrast: Any  # the scale of the differences between frames; 0 hides velocity


def images(scenes: Scene, view: View) -> jax.Array:
    """The network's input channels: the newest frame, each change between frames, and the dot."""
    pixels = jax.vmap(drawing.observe, (0, None))(scenes, view.dot_radius)
    newest, frames, dot = pixels[..., :1], pixels[..., :-1], pixels[..., -1:]
    motion = view.motion_contrast * (frames[..., :-1] - frames[..., 1:])
    return jnp.concatenate([newest, motion, dot], axis=-1)


@dataclasses.dataclass(frozen=True, eq=False)
class Agent:
    """The greedy policy of a network."""

    model: ViT
    variables: Any
    view: View
    head_mask: Any = None

    def values(self, scenes: Scene) -> jax.Array:
        pixels = images(scenes, self.view)
        return jnp.asarray(self.model.apply(self.variables, pixels, self.head_mask))

    def __call__(self, scenes: Scene) -> jax.Array:
        return self.values(scenes).argmax(axis=-1)

    def with_heads(self, mask: jax.Array) -> "Agent":
        return dataclasses.replace(self, head_mask=mask)
