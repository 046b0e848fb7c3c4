"""One agent's test episode under each dot, side by side, as a GIF."""

import io

import jax
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sbias.rl import drawing
from sbias.rl.environment import DOTS, STEP_LIMIT, Scene
from sbias.training.learner import Metrics

_ZOOM = 8
_STEPS_PER_FRAME = 2
_FRAME_MS, _END_MS = 40, 1500
_MARGIN, _LABEL_HEIGHT = 8, 24
_TILE_WIDTH = drawing.WIDTH * _ZOOM + _MARGIN
_SIZE = (len(DOTS) * _TILE_WIDTH + _MARGIN, drawing.HEIGHT * _ZOOM + 2 * _LABEL_HEIGHT)

_pictures = jax.jit(jax.vmap(drawing.picture, (0, None, None)), static_argnums=2)


def episode_gif(examined: Metrics, dot_radius: float) -> bytes:
    """Plays in real time. An episode that has ended stays on its last step."""
    lengths, dots = examined["episode_length"], np.arange(len(DOTS))
    font = ImageFont.load_default(14)
    frames = []
    for played in range(1, lengths.max() + _STEPS_PER_FRAME, _STEPS_PER_FRAME):
        steps = np.minimum(played, lengths)
        poses, sides = (examined[f"episode_{name}"][dots, steps - 1] for name in ("poses", "sides"))
        tiles = np.asarray(_pictures(Scene(poses[:, None], sides), dot_radius, _ZOOM))
        frame = Image.new("RGB", _SIZE, "white")
        pen = ImageDraw.Draw(frame)
        for index, (dot, tile, step) in enumerate(zip(DOTS, tiles, steps, strict=True)):
            left = _MARGIN + index * _TILE_WIDTH
            frame.paste(Image.fromarray((255 * tile).astype(np.uint8)), (left, _LABEL_HEIGHT))
            failed = step == lengths[index] < STEP_LIMIT
            status, ink = (f"failed at step {step}", "red") if failed else (f"step {step}", "black")
            pen.text((left, 4), f"dot {dot}", "black", font)
            pen.text((left, _SIZE[1] - _LABEL_HEIGHT + 4), status, ink, font)
        frames.append(frame.quantize(palette=_palette(), dither=Image.Dither.NONE))
    file = io.BytesIO()
    durations = [_FRAME_MS] * (len(frames) - 1) + [_END_MS]
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return file.getvalue()


def _palette() -> Image.Image:
    """Shades of grey, green and red. One palette for all frames keeps the file small."""
    shades = range(0, 256, 51)
    colours = [c for s in shades for c in ((s, s, s), (0, s, 0), (255, s, s))]
    palette = Image.new("P", (1, 1))
    palette.putpalette([channel for colour in colours for channel in colour])
    return palette
