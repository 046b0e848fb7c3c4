"""JAX's primitives as ONNX nodes. A rule takes a step of the program, and that step's inputs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn as Step

from sbias.export.onnx.tensors import (
    Shape,
    Tensor,
    Untranslatable,
    Value,
    cast,
    elementwise,
    grouped,
    node,
)
from sbias.host.onnx_graph import int64

Rule = Callable[..., Any]

_ELEMENTWISE = {
    "abs": "Abs",
    "add": "Add",
    "and": "And",
    "ceil": "Ceil",
    "cos": "Cos",
    "div": "Div",
    "eq": "Equal",
    "erf": "Erf",
    "exp": "Exp",
    "floor": "Floor",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "log": "Log",
    "logistic": "Sigmoid",
    "lt": "Less",
    "min": "Min",
    "mul": "Mul",
    "neg": "Neg",
    "not": "Not",
    "or": "Or",
    "pow": "Pow",
    "sign": "Sign",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "tanh": "Tanh",
}
_REDUCTIONS = {
    "reduce_max": "ReduceMax",
    "reduce_min": "ReduceMin",
    "reduce_prod": "ReduceProd",
    "reduce_sum": "ReduceSum",
}
_ONE = np.ones((), np.float32)


def _result(step: Step) -> Any:
    return step.outvars[0].aval


def _others(x: Value, *axes: int) -> list[int]:
    return [axis for axis in range(len(x.shape)) if axis not in axes]


def _pads(pairs: Any) -> list[int]:
    return [int(pair[end]) for end in (0, 1) for pair in pairs]


def _subtract(step: Step, x: Value, y: Value) -> Tensor:
    if isinstance(y, Tensor):
        return elementwise("Sub", x, y)
    return elementwise("Add", x, np.asarray(-y))  # which can fold into a convolution


def _maximum(step: Step, x: Value, y: Value) -> Tensor:
    if isinstance(y, np.ndarray) and y.shape == () and y.dtype == np.float32 and y == 0:
        return elementwise("Relu", x)
    return elementwise("Max", x, y)


def _integer_power(step: Step, x: Tensor) -> Tensor:
    power, result = step.params["y"], x
    if power < 1:
        return elementwise("Pow", x, np.asarray(power, np.float32))
    for _ in range(power - 1):
        result = elementwise("Mul", result, x)
    return result


def _select(step: Step, which: Value, *cases: Value) -> Tensor:
    if len(cases) != 2:
        raise Untranslatable("select_n among more than two cases")
    return elementwise("Where", which, cases[1], cases[0])


def _reduction(operator: str) -> Rule:
    def rule(step: Step, x: Tensor) -> Tensor:
        axes = int64(step.params["axes"])
        return node(operator, _result(step).shape, x, axes, keepdims=0, noop_with_empty_axes=1)

    return rule


def _position(operator: str) -> Rule:
    def rule(step: Step, x: Tensor) -> Tensor:
        (axis,), result = step.params["axes"], _result(step)
        return cast(node(operator, result.shape, x, axis=axis, keepdims=0), result.dtype)

    return rule


def _reshape(step: Step, x: Tensor) -> Tensor:
    return x.transpose(step.params["dimensions"] or _others(x)).reshape(_result(step).shape)


def _broadcast(step: Step, x: Tensor) -> Tensor:
    shape = _result(step).shape
    sizes = dict(zip(step.params["broadcast_dimensions"], x.shape, strict=True))
    x = x.reshape([sizes.get(axis, 1) for axis in range(len(shape))])
    return x if x.shape == shape else node("Expand", shape, x, int64(shape))


def _slice(step: Step, x: Tensor) -> Tensor:
    starts, ends = step.params["start_indices"], step.params["limit_indices"]
    strides = step.params["strides"] or [1] * len(starts)
    return node("Slice", _result(step).shape, x, *map(int64, (starts, ends, _others(x), strides)))


def _split(step: Step, x: Tensor) -> list[Tensor]:
    axis = step.params["axis"]
    shapes: list[Shape] = [part.aval.shape for part in step.outvars]  # type: ignore[attr-defined]
    ends = np.cumsum([shape[axis] for shape in shapes])
    return [
        node("Slice", shape, x, *int64([[end - shape[axis]], [end], [axis]]))
        for shape, end in zip(shapes, ends, strict=True)
    ]


def _concatenate(step: Step, *parts: Value) -> Tensor:
    return node("Concat", _result(step).shape, *parts, axis=step.params["dimension"])


def _stack(step: Step, *parts: Value) -> Tensor:
    axis, shape = step.params["axis"], parts[0].shape
    layers = (part.reshape((*shape[:axis], 1, *shape[axis:])) for part in parts)
    return node("Concat", _result(step).shape, *layers, axis=axis)


def _pad(step: Step, x: Value, value: Value) -> Tensor:
    padding = step.params["padding_config"]
    if any(between for *_, between in padding):
        raise Untranslatable("pad between elements")
    return node("Pad", _result(step).shape, x, int64(_pads(padding)), value)


def _pick(step: Step, x: Value, *indices: Value) -> Tensor:
    """Any fixed choice of elements. Applied to their positions, the step says which it takes."""
    if any(isinstance(each, Tensor) for each in indices):
        raise Untranslatable(f"{step.primitive.name} at positions that depend on the input")
    size = math.prod(x.shape)
    params = step.params | ({"fill_value": size} if "fill_value" in step.params else {})
    positions = np.arange(size, dtype=np.int32).reshape(x.shape)
    taken = np.asarray(step.primitive.bind(positions, *indices, **params))
    if (taken == size).any():
        raise Untranslatable("gather outside an array")
    return node("Gather", taken.shape, x.reshape([size]), taken)


def _product(step: Step, x: Value, y: Value) -> Tensor:
    (x_summed, y_summed), (x_batch, y_batch) = step.params["dimension_numbers"]
    x_groups = [_others(x, *x_summed, *x_batch), x_summed]
    y_groups = [y_summed, _others(y, *y_summed, *y_batch)]
    if x_batch:
        x_groups, y_groups = [x_batch, *x_groups], [y_batch, *y_groups]
    x, y = grouped(x, *x_groups), grouped(y, *y_groups)
    return node("MatMul", (*x.shape[:-1], y.shape[-1]), x, y).reshape(_result(step).shape)


def _convolution(step: Step, x: Value, kernel: Value) -> Tensor:
    params = step.params
    if max(params["lhs_dilation"]) > 1 or params["batch_group_count"] > 1:
        raise Untranslatable("a transposed convolution")
    x_axes, kernel_axes, result_axes = params["dimension_numbers"]  # each in ONNX's order
    result = node(
        "Conv",
        [_result(step).shape[axis] for axis in result_axes],
        x.transpose(x_axes),
        kernel.transpose(kernel_axes),
        strides=params["window_strides"],
        pads=_pads(params["padding"]),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return result.transpose(np.argsort(result_axes).tolist())


def _pool(operator: str, step: Step, x: Tensor, **attributes: Any) -> Tensor:
    params, shape = step.params, _result(step).shape
    if max(*params["base_dilation"], *params["window_dilation"]) > 1:
        raise Untranslatable("dilated pooling")
    windows = list(
        zip(params["window_dimensions"], params["window_strides"], params["padding"], strict=True)
    )
    spatial = [axis for axis, window in enumerate(windows) if window != (1, 1, (0, 0))]
    if not spatial:
        return x
    sizes, strides, padding = zip(*(windows[axis] for axis in spatial), strict=True)
    channels = _others(x, *spatial)
    maps = grouped(x, [], channels, *([axis] for axis in spatial))
    pooled = node(
        operator,
        [*maps.shape[:2], *(shape[axis] for axis in spatial)],
        maps,
        kernel_shape=sizes,
        strides=strides,
        pads=_pads(padding),
        **attributes,
    )
    order = channels + spatial
    return pooled.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())


def _window_sum(step: Step, x: Tensor) -> Tensor:
    count = np.asarray(math.prod(step.params["window_dimensions"]), np.float32)
    return elementwise("Mul", _pool("AveragePool", step, x, count_include_pad=1), count)


def _direct(operator: str) -> Rule:
    return lambda step, *inputs: elementwise(operator, *inputs)


RULES: dict[str, Rule] = {
    **{name: _direct(operator) for name, operator in _ELEMENTWISE.items()},
    **{name: _reduction(operator) for name, operator in _REDUCTIONS.items()},
    "argmax": _position("ArgMax"),
    "argmin": _position("ArgMin"),
    "broadcast_in_dim": _broadcast,
    "clamp": lambda step, low, x, high: elementwise("Min", elementwise("Max", x, low), high),
    "concatenate": _concatenate,
    "conv_general_dilated": _convolution,
    "convert_element_type": lambda step, x: cast(x, _result(step).dtype),
    "copy": lambda step, x: x,
    "dot_general": _product,
    "dynamic_slice": _pick,
    "erfc": lambda step, x: elementwise("Sub", _ONE, elementwise("Erf", x)),
    "expm1": lambda step, x: elementwise("Sub", elementwise("Exp", x), _ONE),
    "gather": _pick,
    "integer_pow": _integer_power,
    "log1p": lambda step, x: elementwise("Log", elementwise("Add", x, _ONE)),
    "max": _maximum,
    "ne": lambda step, x, y: elementwise("Not", elementwise("Equal", x, y)),
    "optimization_barrier": lambda step, *inputs: inputs,
    "pad": _pad,
    "reduce_window_max": lambda step, x: _pool("MaxPool", step, x),
    "reduce_window_sum": _window_sum,
    "reshape": _reshape,
    "rev": _pick,
    "rsqrt": lambda step, x: elementwise("Reciprocal", elementwise("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda step, x: elementwise("Mul", x, x),
    "squeeze": lambda step, x: x.reshape(_result(step).shape),
    "stack": _stack,
    "stop_gradient": lambda step, x: x,
    "sub": _subtract,
    "transpose": lambda step, x: x.transpose(step.params["permutation"]),
}
