"""Random writing, strokes and shapes, drawn on the user's images to show what an overlay is like.

The direction in which they move a token also responds to marks of other kinds. CutPaste (Li et al.
2021) finds defects in a similar way.
"""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_PER_IMAGE = 4
_SIDE = 448  # of the drawing, which is shrunk to smooth its edges
_CHARACTERS = list(string.ascii_letters + 3 * string.digits + string.punctuation)


def overlaid(frame: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A uint8 RGB image with a few overlays, some of them translucent."""
    image = Image.fromarray(frame)
    for _ in range(_PER_IMAGE):
        layer = Image.new("RGBA", (_SIDE, _SIDE))
        draw = (_writing, _stroke, _shape)[random.integers(3)]
        draw(ImageDraw.Draw(layer), random)
        angle = random.uniform(-90, 90) * (random.random() < 0.3)
        shift = random.integers(-_SIDE // 2, _SIDE // 2, 2).tolist()
        layer = layer.rotate(angle, translate=shift).resize(image.size, Image.Resampling.BOX)
        opacity = min(random.uniform(0.3, 1.4), 1.0)
        alpha = np.rint(opacity * np.asarray(layer)[..., 3]).astype(np.uint8)
        image.paste(layer, mask=Image.fromarray(alpha))
    return np.asarray(image)


def _colour(random: np.random.Generator) -> tuple[int, ...]:
    choices = random.integers(256, size=3), np.full(3, 255), np.zeros(3, int)
    return tuple(choices[random.choice(3, p=[0.5, 0.35, 0.15])].tolist())


def _writing(pen: ImageDraw.ImageDraw, random: np.random.Generator) -> None:
    size = 16 * 5 ** random.random()
    text = "".join(random.choice(_CHARACTERS, random.integers(1, 9)))
    font, weight = ImageFont.load_default(size), int(random.integers(int(size) // 20 + 1))
    pen.text((_SIDE // 2,) * 2, text, _colour(random), font, "mm", stroke_width=weight)


def _stroke(pen: ImageDraw.ImageDraw, random: np.random.Generator) -> None:
    turns = random.uniform(0, 7) + np.cumsum(random.normal(0, random.uniform(0, 1), 8))
    steps = random.uniform(4, 25) * np.stack([np.cos(turns), np.sin(turns)], 1)
    points = _SIDE / 2 + np.cumsum(steps, 0)
    pen.line(points.ravel().tolist(), _colour(random), int(random.integers(2, 10)), "curve")


def _shape(pen: ImageDraw.ImageDraw, random: np.random.Generator) -> None:
    reach = random.uniform(8, 50, 2)
    box = [*_SIDE / 2 - reach, *_SIDE / 2 + reach]
    fill = _colour(random) if random.random() < 0.6 else None
    outline = fill or _colour(random)
    (pen.ellipse, pen.rectangle)[random.integers(2)](box, fill, outline, int(random.integers(2, 7)))
