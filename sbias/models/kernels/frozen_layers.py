"""The layers of frozen.cc on NumPy arrays. A call runs on one core, and lets other threads run."""

import ctypes
import enum
import functools
import math
from pathlib import Path

import numpy as np

from sbias.models.kernels import direct_library

SOURCE = Path(__file__).with_name("frozen.cc")
MULTIPLE = 32  # layers' widths must be multiples of this, the widest panel
_CACHE_LINE = 64
# Winograd's G for F(4, 3), from Lavin and Gray (2016).
_WINOGRAD = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_WINOGRAD_CHANNELS = 256  # beyond this, fetching four times the weights costs what is saved


class Activation(enum.IntEnum):
    NONE, RELU, GELU, TANH_GELU = range(4)


@functools.cache
def library() -> ctypes.CDLL | None:
    return direct_library.for_this_cpu(SOURCE, "Features")


def _call(name: str, *arguments: np.ndarray | int | None) -> None:
    """Arrays must be contiguous float32, and the C++ side trusts their shapes."""
    getattr(library(), name)(
        *(
            ctypes.c_void_p(each.ctypes.data if isinstance(each, np.ndarray) else each)
            for each in arguments
        )
    )


def _empty(*shape: int) -> np.ndarray:
    """Starts on a cache line, so that no vector lies across two."""
    memory = np.empty(4 * math.prod(shape) + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.float32, memory, -memory.ctypes.data % _CACHE_LINE)


def _floats(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(x, np.float32)


def _panels(matrices: np.ndarray) -> np.ndarray:
    """(..., depth, columns) -> (..., panels, depth, a panel's columns)."""
    columns = library().panel_width()  # type: ignore[union-attr]
    split = matrices.reshape(*matrices.shape[:-1], -1, columns).swapaxes(-2, -3)
    panels = _empty(*split.shape)
    panels[...] = split
    return panels


class Convolution:
    """activation(x * kernel + bias + skip), for (n, H, W, C) and an odd (k, k, C, O) kernel."""

    def __init__(
        self, kernel: np.ndarray, bias: np.ndarray, activation: Activation, stride: int = 1
    ) -> None:
        self._size, _, self._channels, self._outputs = kernel.shape
        self._bias, self._activation, self._stride = _floats(bias), activation, stride
        self._winograd = (
            (self._size, stride, activation) == (3, 1, Activation.RELU)
            and self._channels <= _WINOGRAD_CHANNELS
            and self._channels % MULTIPLE == 0
        )
        if self._winograd:
            spread = np.kron(_WINOGRAD, _WINOGRAD) @ kernel.reshape(9, -1)
            self._panels = _panels(spread.reshape(36, self._channels, -1))
        else:
            self._panels = _panels(kernel.reshape(-1, self._outputs))

    def __call__(self, x: np.ndarray, skip: np.ndarray | None = None) -> np.ndarray:
        count, height, width, channels = x.shape
        y = _empty(count, -(-height // self._stride), -(-width // self._stride), self._outputs)
        if channels != self._channels or (skip is not None and skip.size != y.size):
            raise ValueError(f"A layer of {self._channels} channels cannot read {x.shape}.")
        skip = None if skip is None else _floats(skip)
        shared = (_floats(x), self._panels, self._bias, skip, y, *x.shape, self._outputs)
        if self._winograd:
            _call("winograd", *shared)
        else:
            _call("convolve", *shared, self._size, self._stride, self._activation)
        return y


class Dense:
    """activation(x @ kernel + bias + skip), for (n, tokens, inputs)."""

    def __init__(
        self, kernel: np.ndarray, bias: np.ndarray, activation: Activation = Activation.NONE
    ) -> None:
        self._convolve = Convolution(kernel[None, None], bias, activation)

    def __call__(self, x: np.ndarray, skip: np.ndarray | None = None) -> np.ndarray:
        return self._convolve(x[None], skip)[0]


def max_pool(x: np.ndarray) -> np.ndarray:
    """3×3 windows at stride 2, padded by one."""
    count, height, width, channels = x.shape
    y = _empty(count, -(-height // 2), -(-width // 2), channels)
    _call("max_pool", _floats(x), y, *x.shape)
    return y


def layer_norm(x: np.ndarray, scale: np.ndarray, bias: np.ndarray, epsilon: float) -> np.ndarray:
    y, width = _empty(*x.shape), x.shape[-1]
    _call(
        "layer_norm", *map(_floats, (x, scale, bias, np.array(epsilon))), y, y.size // width, width
    )
    return y


def attend(queries: np.ndarray, keys: np.ndarray, values: np.ndarray, heads: int) -> np.ndarray:
    """Scaled dot-product attention on (n, tokens, width), with the heads side by side."""
    y, (count, asking, width) = _empty(*queries.shape), queries.shape
    sizes = count, asking, keys.shape[1], heads, width // heads
    _call("attend", *map(_floats, (queries, keys, values)), y, *sizes)
    return y
