"""The convolution of direct.cc, as a JAX primitive.

A convolution ties three arrays together: inputs, kernel and outputs. Each of the C++ functions
makes one of them from the other two, and is linear in both. So the derivatives of each, of any
order, are these same three functions.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from sbias.models.kernels import direct_library

_PARTS = ("inputs", "outputs", "kernel")
_STRIP = 16  # examples, or output channels, in the kernels' narrowest strip
_TARGET = "sbias"


def fits(x: jax.Array, kernel: jax.Array) -> bool:
    return (
        x.dtype == jnp.float32
        and jax.typeof(x).update(shape=kernel.shape) == jax.typeof(kernel)  # and sharded alike
        and x.shape[-1] >= _STRIP // 2
        and jax.default_backend() == "cpu"
        and direct_library.available()
    )


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves (C, H, W, B) with an odd square (k, k, C, O) kernel that `fits`."""
    return _make("outputs", _output_shape(x, kernel, stride), stride, inputs=x, kernel=kernel)


@functools.partial(jax.custom_jvp, nondiff_argnums=(3,))
def rectified(x: jax.Array, kernel: jax.Array, bias: jax.Array, stride: int) -> jax.Array:
    """ReLU(`convolve` + bias), in one pass over the outputs."""
    shape = _output_shape(x, kernel, stride)
    bias = bias.astype(x.dtype).reshape(shape[0])
    return _call(x, kernel, bias, part="outputs", shape=shape, stride=stride)


@rectified.defjvp
def _rectified_jvp(stride: int, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (x, kernel, bias), (x_tangent, kernel_tangent, bias_tangent) = primals, tangents
    outputs = rectified(x, kernel, bias, stride)
    tangent = convolve(x_tangent, kernel, stride) + convolve(x, kernel_tangent, stride)
    return outputs, jnp.where(outputs > 0, tangent + bias_tangent[:, None, None, None], 0)


def _output_shape(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[int, ...]:
    channels, height, width, batch = x.shape
    size, outputs = len(kernel), kernel.shape[-1]
    # The C++ side trusts these shapes.
    if kernel.shape != (size, size, channels, outputs) or size % 2 == 0 or stride < 1:
        raise ValueError(f"Cannot convolve {x.shape} with {kernel.shape} at stride {stride}.")
    return outputs, -(-height // stride), -(-width // stride), batch


def _others(part: str) -> list[str]:
    return [other for other in _PARTS if other != part]


def _make(part: str, shape: tuple[int, ...], stride: int, **others: jax.Array) -> jax.Array:
    operands = (others[name] for name in _others(part))
    return _primitive.bind(*operands, part=part, shape=shape, stride=stride)


def _call(first: Any, second: Any, *bias: Any, part: str, shape: Any, stride: int) -> Any:
    if part == "kernel":
        second = _in_strips(_in_strips(second, 0), 3)
    else:  # the C++ side wants the result's channels first
        second = second.transpose((3, 0, 1, 2) if part == "outputs" else (2, 0, 1, 3))
    result = jax.ShapeDtypeStruct((*shape[:3], shape[3] + -shape[3] % _STRIP), jnp.float32)
    call = jax.ffi.ffi_call(f"{_TARGET}_{part}", result, vmap_method="sequential")
    return call(_in_strips(first, 3), second, *bias, stride=np.int64(stride))[..., : shape[3]]


def _in_strips(x: jax.Array, axis: int) -> jax.Array:
    return jnp.pad(x, [(0, -x.shape[axis] % _STRIP * (i == axis)) for i in range(x.ndim)])


def _transpose(cotangent: Any, *operands: Any, part: str, shape: Any, stride: int) -> list[Any]:
    known = dict(zip(_others(part), operands, strict=True)) | {
        part: ad.instantiate_zeros(cotangent)
    }
    return [
        _make(name, operand.aval.shape, stride, **known)
        if ad.is_undefined_primal(operand)
        else None
        for name, operand in zip(_others(part), operands, strict=True)
    ]


def _one_by_one(operands: Any, axes: Any, **settings: Any) -> tuple[jax.Array, int]:
    mapped = {
        i: jnp.moveaxis(operands[i], axis, 0) for i, axis in enumerate(axes) if axis is not None
    }

    def one(slices: dict[int, jax.Array]) -> jax.Array:
        return _primitive.bind(*(slices.get(i, operands[i]) for i in range(2)), **settings)

    return jax.lax.map(one, mapped), 0


_primitive = Primitive("direct_convolution")
_primitive.def_impl(jax.jit(_call, static_argnames=("part", "shape", "stride")))
_primitive.def_abstract_eval(lambda first, second, *, shape, **_: first.update(shape=shape))
mlir.register_lowering(_primitive, mlir.lower_fun(_call, multiple_results=False), platform="cpu")
ad.defjvp(
    _primitive,
    lambda tangent, first, second, **settings: _primitive.bind(tangent, second, **settings),
    lambda tangent, first, second, **settings: _primitive.bind(first, tangent, **settings),
)
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _one_by_one
