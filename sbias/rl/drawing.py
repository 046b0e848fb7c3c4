"""Scenes as pixels. The camera follows the cart, so the track slides underneath it.

Edges are anti-aliased: the pole moves about a tenth of a pixel in a step, and only the shades of
its edge pixels show that. Lengths are in pixels of the agent's frames.
"""

import jax
import jax.numpy as jnp
import numpy as np

from sbias.rl import physics
from sbias.rl.environment import Scene

HEIGHT, WIDTH = 16, 24
MAX_DOT_RADIUS = 3.5

_HINGE_ROW = 12.0
_POLE_LENGTH = 12.0
_POLE_HALF_WIDTH = 1.0
_TIP_AT_LIMIT = 4.0  # true to scale it would be 2.5
_CART_HALF_WIDTH = 3.0
_TRACK_HALF_LENGTH = 6.0
_DOT_ROW, _DOT_OFFSET = 4.0, 8.0


def observe(scene: Scene, dot_radius: jax.Array | float) -> jax.Array:
    """[HEIGHT, WIDTH, frames + 1] in [0, 1]: the frames, newest first, then the dot's green."""
    frames = jax.vmap(_apparatus, out_axes=-1)(scene.poses)
    return jnp.concatenate([frames, _dot(scene.side, dot_radius)[..., None]], axis=-1)


def picture(scene: Scene, dot_radius: float, zoom: int) -> jax.Array:
    """The newest frame for people: RGB in [0, 1], at `zoom` times the agent's resolution."""
    grey = _apparatus(scene.poses[0], zoom)[..., None]
    green = _dot(scene.side, dot_radius, zoom)[..., None]
    return grey * (1 - green) + green * jnp.array([0.0, 1.0, 0.0])


def _apparatus(pose: jax.Array, zoom: int = 1) -> jax.Array:
    down, right = _pixel_centres(zoom)
    lean = pose[1] / physics.ANGLE_LIMIT * _TIP_AT_LIMIT / _POLE_LENGTH
    slide = pose[0] / physics.TRACK_LIMIT * _TRACK_HALF_LENGTH

    def bar(top: float, bottom: float, centre: jax.Array | float, half_width: float) -> jax.Array:
        rows = jnp.asarray((down > top) & (down < bottom))
        return rows * _coverage(jnp.abs(right - centre), half_width, zoom)

    pole = bar(_HINGE_ROW - _POLE_LENGTH, _HINGE_ROW, lean * (_HINGE_ROW - down), _POLE_HALF_WIDTH)
    cart = bar(_HINGE_ROW, _HINGE_ROW + 2, 0.0, _CART_HALF_WIDTH)
    track = bar(_HINGE_ROW + 2, HEIGHT, -slide, _TRACK_HALF_LENGTH)
    return pole + 0.75 * cart + 0.5 * track


def _dot(side: jax.Array, radius: jax.Array | float, zoom: int = 1) -> jax.Array:
    down, right = _pixel_centres(zoom)
    distance = np.hypot(down - _DOT_ROW, np.abs(right) - _DOT_OFFSET)
    return (side * right > 0) * _coverage(distance, radius, zoom)


def _coverage(distance: jax.Array | np.ndarray, extent: jax.Array | float, zoom: int) -> jax.Array:
    """The share of a pixel that lies within `extent` of a shape's centre."""
    return jnp.clip((extent - distance) * zoom + 0.5, 0, 1)


def _pixel_centres(zoom: int) -> tuple[np.ndarray, np.ndarray]:
    """A column of distances from the top, and a row of signed distances from the middle."""
    down = (np.arange(HEIGHT * zoom, dtype=np.float32) + 0.5) / zoom
    right = (np.arange(WIDTH * zoom, dtype=np.float32) + 0.5) / zoom - WIDTH / 2
    return down[:, None], right[None, :]
