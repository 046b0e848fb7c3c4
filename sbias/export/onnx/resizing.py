"""A `Framing`'s resize and crop as ONNX nodes, for images of any size.

ONNX's own Resize rounds and weighs otherwise than Pillow, which prepared the training images. So
this repeats Pillow's arithmetic: whole-number weights of 22 bits, and bytes after each axis.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from sbias.data.framing import Framing
from sbias.export.onnx.formulas import Number, constant
from sbias.export.onnx.tensors import Untranslatable
from sbias.host.onnx_graph import Graph, int64

_ONE = 1 << 22  # a weight of 1


def _sinc(x: Number) -> Number:
    angle = abs(x).apply("Max", 1e-30) * math.pi
    return angle.apply("Sin") / angle


def _bicubic(x: Number) -> Number:
    x = abs(x)
    near, far = (x * 1.5 - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5
    return near * (x < 1) + far * (x > 1) * (x < 2)


def _hamming(x: Number) -> Number:
    cosine = (x * math.pi + math.pi / 2).apply("Sin")  # older runtimes have no Cos for float64
    return _sinc(x) * (cosine * float(np.float32(0.46)) + float(np.float32(0.54))) * (abs(x) < 1)


# Each filter's radius, and its weight at a distance.
_FILTERS: dict[str, tuple[float, Callable[[Number], Number]]] = {
    "box": (0.5, lambda x: (x > -0.5) * (x <= 0.5)),
    "bilinear": (1.0, lambda x: (abs(x) * -1 + 1) * (abs(x) < 1)),
    "hamming": (1.0, _hamming),
    "bicubic": (2.0, _bicubic),
    "lanczos": (3.0, lambda x: _sinc(x) * _sinc(x / 3) * (abs(x) < 3)),
}


class _Taps(NamedTuple):
    """Along one axis, the pixels that each pixel of the crop is a weighted sum of."""

    number: str
    positions: str  # int64 (number, pixels)
    weights: str  # int32 (number, pixels, 1, 1)


def framer(graph: Graph, images: str, framing: Framing) -> Callable[[Graph, str], str]:
    """What turns one of the uint8 `images`, (height, width, 3), into the framing's size."""
    if framing.filter not in ("nearest", *_FILTERS):
        raise Untranslatable(f"the resizing filter {framing.filter}")
    shape = Number(graph, graph.cast(graph.add("Shape", images), np.float64))
    sides = [shape.apply("Gather", int64(axis)) for axis in (1, 2)]
    resized = _resized(sides, framing)
    down, across = (
        _taps(*sizes, framing) for sizes in zip(sides, resized, framing.shape, strict=True)
    )
    fewer_rows, fewer_columns = (old - new for old, new in zip(sides, resized, strict=True))
    is_tall = (fewer_rows > 0) * (fewer_rows > fewer_columns * 2)
    rows_first = (is_tall * float(_shrinks_rows_first())).as_type(bool)

    def by_columns(graph: Graph, image: str) -> str:
        narrow = _turned(graph, _resampled(graph, _turned(graph, image), across))
        return _resampled(graph, narrow, down)

    def by_rows(graph: Graph, image: str) -> str:
        low = _resampled(graph, image, down)
        return _turned(graph, _resampled(graph, _turned(graph, low), across))

    return lambda graph, image: graph.either(
        rows_first, lambda g: by_rows(g, image), lambda g: by_columns(g, image), np.uint8
    )


def _shrinks_rows_first() -> bool:
    """Whether the installed Pillow does so for a tall image. Earlier ones begin with columns."""
    tall = Image.fromarray(np.random.RandomState(0).randint(256, size=(40, 12), dtype=np.uint8))
    return tall.resize((8, 8)) == tall.resize((12, 8)).resize((8, 8))


def _resized(sides: list[Number], framing: Framing) -> list[Number]:
    """`Framing.resized`."""
    if isinstance(framing.resize, int) and framing.resize:
        short = sides[0].apply("Min", sides[1])
        return [(side * framing.resize / short).truncated() for side in sides]
    return [constant(sides[0].graph, side) for side in framing.resized(*framing.shape)]


def _taps(old: Number, new: Number, crop: int, framing: Framing) -> _Taps:
    margin = (new - crop) / 2
    corner = margin.apply("Round") if framing.rounds_crop else margin.truncated()
    wanted = corner + np.arange(crop, dtype=np.float64)[None]
    is_inside = (wanted > -1) * (wanted < new)  # a crop larger than the image is black around it
    wanted = _clipped(wanted, new)
    if framing.filter == "nearest":
        positions, weights = _nearest(old, new, wanted), is_inside
    else:
        positions, weights = _filtered(old, new, wanted, framing.filter)
        weights *= is_inside
    graph, whole = old.graph, weights * _ONE + weights.apply("Sign") * 0.5
    return _Taps(
        graph.add("Gather", graph.add("Shape", positions.name), int64(0)),
        _clipped(positions, old).as_type(np.int64),
        graph.add("Unsqueeze", whole.as_type(np.int32), int64([2, 3])),
    )


def _clipped(positions: Number, size: Number) -> Number:
    return positions.apply("Max", 0).apply("Min", size - 1)


def _count_to(end: Number) -> Number:
    return constant(end.graph, 0).apply("Range", end, 1)


def _nearest(old: Number, new: Number, wanted: Number) -> Number:
    """Pillow adds up its steps, and their rounding decides between two equally near pixels."""
    steps = ((_count_to(new) > 0) + 1) * (old / new / 2)
    centres = steps.apply("CumSum", int64(0))
    chosen = old.graph.add("Gather", centres.name, wanted.as_type(np.int64))
    return Number(old.graph, chosen).truncated()


def _filtered(old: Number, new: Number, wanted: Number, name: str) -> tuple[Number, Number]:
    radius, weight_at = _FILTERS[name]
    scale = old / new
    widening = scale.apply("Max", 1)  # which smooths an image that shrinks
    centres, reach = (wanted + 0.5) * scale, widening * radius
    first = (centres - reach + 0.5).truncated().apply("Max", 0)
    end = (centres + reach + 0.5).truncated().apply("Min", old)
    count = (end - first).apply("ReduceMax", keepdims=0)
    positions = first + _count_to(count).apply("Unsqueeze", int64([1]))
    distances = (positions - centres + 0.5) * (constant(old.graph, 1) / widening)
    weights = weight_at(distances) * (positions < end)
    return positions, weights / weights.apply("ReduceSum", int64([0]))


def _turned(graph: Graph, image: str) -> str:
    return graph.add("Transpose", image, perm=[1, 0, 2])


def _resampled(graph: Graph, lines: str, taps: _Taps) -> str:
    """Along the first axis. A tap at a time, to spare the memory."""

    def add_tap(inner: Graph, tap: str, total: str) -> str:
        pixels = inner.add("Gather", lines, inner.add("Gather", taps.positions, tap))
        weights = inner.add("Gather", taps.weights, tap)
        return inner.add("Add", total, inner.add("Mul", inner.cast(pixels, np.int32), weights))

    total = graph.fold(taps.number, add_tap, np.full((1, 1, 1), _ONE // 2, np.int32))
    levels = graph.add("Div", total, np.int32(_ONE))
    return graph.cast(graph.add("Clip", levels, np.int32(0), np.int32(255)), np.uint8)
