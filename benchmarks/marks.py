"""Marks to plant in photographs. Each differs from image to image, as a real one does.

A mark is drawn on a transparent square, in units of a hundredth of the photograph's shorter side.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

UNIT = 10  # pixels of the drawing, which is shrunk to smooth its edges


class Mark(NamedTuple):
    draw: Callable
    place: tuple[float, float] | None  # of its centre, in the room that it has; None: anywhere
    opacity: float = 1.0
    turn: float = 0.0  # degrees, at most


def _font(units, family="DejaVu Sans", weight="bold"):
    file = font_manager.findfont(font_manager.FontProperties(family, weight=weight))
    return ImageFont.truetype(file, units * UNIT)


def _at(*units):
    return [each * UNIT for each in units]


def _date(pen, random):
    text = f"{random.integers(90, 100)} {random.integers(1, 13)} {random.integers(1, 29)}"
    pen.text(_at(10, 10), f"'{text}", (255, 140, 20), _font(6, "DejaVu Sans Mono"))


def _watermark(pen, random):
    pen.text(_at(5, 10), "SAMPLE", "white", _font(16))


def _calipers(pen, random):
    for x, y in ((10, 10), (10 + random.uniform(15, 30), 10 + random.uniform(0, 20))):
        pen.line(_at(x - 2.5, y, x + 2.5, y), "yellow", 8)
        pen.line(_at(x, y - 2.5, x, y + 2.5), "yellow", 8)


def _sticker(pen, random):
    colour = [(40, 90, 220), (30, 170, 90), (240, 200, 40)][random.integers(3)]
    pen.ellipse(_at(10, 10, 10 + random.uniform(13, 18), 10 + random.uniform(13, 18)), colour)


def _arrow(pen, random):
    pen.line(_at(10, 20, 25, 20), "red", 14)
    pen.polygon(_at(24, 16.5, 31, 20, 24, 23.5), "red")


def _ruler(pen, random):
    length = int(random.integers(45, 65))
    pen.rectangle(_at(10, 10, 10 + length, 19), (235, 230, 205))
    for tick in range(1, length // 2):
        x = 10 + 2 * tick
        pen.line(_at(x, 10, x, 13 if tick % 5 else 16), "black", 5)


def _logo(pen, random):
    pen.text(_at(10, 10), "©", "white", _font(20))


def _tag(pen, random):
    pen.rectangle(_at(10, 10, 24, 17), "black")
    pen.text(_at(11, 10.4), f"B{random.integers(10, 100)}", "white", _font(5))


def _ink(pen, random):
    angles = random.uniform(0, 7) + np.linspace(0, random.uniform(3, 5), 40)
    radius = random.uniform(14, 22) + 1.5 * np.sin(3 * angles + random.uniform(0, 7))
    points = 45 + radius * np.array([np.cos(angles), np.sin(angles)])
    pen.line(_at(*points.T.ravel()), (70, 30, 140), 18, "curve")


def _banner(pen, random):
    pen.rectangle(_at(2, 10, 92, 21), "black")
    pen.text(_at(5, 11), "stockphoto.example", "white", _font(7, "DejaVu Serif"))


MARKS = {
    "date": Mark(_date, (0.93, 0.95)),  # small, fixed, opaque
    "watermark": Mark(_watermark, (0.5, 0.5), opacity=0.35),  # large, fixed, faint
    "calipers": Mark(_calipers, None),  # small, moving, opaque
    "sticker": Mark(_sticker, None),
    "arrow": Mark(_arrow, None, turn=180),
    "ruler": Mark(_ruler, None, turn=30),  # large, moving, opaque
    "logo": Mark(_logo, None, opacity=0.45),  # small, moving, faint
    "tag": Mark(_tag, (0.04, 0.04)),  # small, fixed, opaque
    "ink": Mark(_ink, None, opacity=0.8),  # large, moving, and never the same shape
    "banner": Mark(_banner, (0.5, 0.85), opacity=0.35),  # large, fixed, faint
}


def planted(image, name, random):
    """The marked image, and the mark's left, top, right and bottom as shares of the image."""
    mark, layer = MARKS[name], Image.new("RGBA", (100 * UNIT,) * 2)
    mark.draw(ImageDraw.Draw(layer), random)
    layer = layer.crop(layer.getbbox())
    layer = layer.rotate(random.uniform(-mark.turn, mark.turn), Image.Resampling.BILINEAR, True)
    layer = layer.crop(layer.getbbox())
    scale = min(image.size) / (100 * UNIT) * (1 if mark.place else random.uniform(0.85, 1.15))
    size = np.maximum(np.rint(scale * np.array(layer.size)), 1).astype(int)
    layer = layer.resize(size.tolist(), Image.Resampling.LANCZOS)
    corner = np.rint((mark.place or random.random(2)) * (image.size - size)).astype(int)
    marked = image.convert("RGB")
    marked.paste(layer, corner.tolist(), layer.getchannel("A").point(lambda a: a * mark.opacity))
    return marked, (*corner / image.size, *(corner + size) / image.size)
