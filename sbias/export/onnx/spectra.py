"""Fourier filters in real arithmetic, since ONNX Runtime has no complex numbers.

A complex array of shape S is held as its real and imaginary parts, in a real one of (2, *S).
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn
from jax.lax import FftType

from sbias.export.onnx.tensors import Untranslatable

_MOVES = ("broadcast_in_dim", "pad", "reshape", "slice", "squeeze", "transpose")


def is_complex(value: Any) -> bool:
    """Of a variable of a program."""
    return jnp.issubdtype(value.aval.dtype, jnp.complexfloating)


def parts(array: np.ndarray) -> np.ndarray:
    return np.stack([array.real, array.imag]).astype(np.float32)


def on_parts(step: JaxprEqn) -> Callable[..., jax.Array]:
    """What the step computes, where each complex input and result is held as its parts."""
    name, params = step.primitive.name, step.params
    if name == "mul":
        return functools.partial(_times, jnp.multiply)
    if name in _MOVES:
        return jax.vmap(functools.partial(step.primitive.bind, **params))
    if name == "fft" and params["fft_type"] == FftType.RFFT:
        return functools.partial(_forward, params["fft_lengths"])
    if name == "fft" and params["fft_type"] == FftType.IRFFT:
        return functools.partial(_inverse, params["fft_lengths"])
    raise Untranslatable(f"{name} of complex numbers")


def _times(times: Callable[..., jax.Array], x: Any, y: Any) -> jax.Array:
    return jnp.stack([times(x[0], y[0]) - times(x[1], y[1]), times(x[0], y[1]) + times(x[1], y[0])])


def _along_leading(transform: Any, lengths: tuple[int, ...], x: jax.Array) -> jax.Array:
    """A complex transform, along each transformed axis but the last."""
    for axis, length in enumerate(lengths[:-1], -len(lengths)):
        matrix = parts(transform(np.eye(length)))
        x = _times(jnp.matmul, x.swapaxes(axis, -1), matrix).swapaxes(axis, -1)
    return x


def _forward(lengths: tuple[int, ...], x: jax.Array) -> jax.Array:
    matrices = parts(np.fft.rfft(np.eye(lengths[-1])))
    return _along_leading(np.fft.fft, lengths, jnp.stack([x @ matrix for matrix in matrices]))


def _inverse(lengths: tuple[int, ...], x: jax.Array) -> jax.Array:
    x, basis = _along_leading(np.fft.ifft, lengths, x), np.eye(x.shape[-1])
    real, imaginary = (np.fft.irfft(unit * basis, lengths[-1]) for unit in (1, 1j))
    return x[0] @ real + x[1] @ imaginary
