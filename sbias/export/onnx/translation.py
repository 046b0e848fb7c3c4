"""A JAX program as ONNX nodes. Steps that do not depend on the example are computed here."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from sbias.export.onnx import spectra
from sbias.export.onnx.operations import RULES
from sbias.export.onnx.tensors import Tensor, Untranslatable
from sbias.export.program import needed_values

# Steps that only call another program, and the parameter that holds it.
_CALLS = {
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "jit": "jaxpr",
    "remat2": "jaxpr",
}


def translate(program: ClosedJaxpr, arguments: Sequence[Any]) -> list[Any]:
    """The program's results. Each argument and result is a `Tensor`, or an array."""
    jaxpr, needed = program.jaxpr, needed_values(program.jaxpr)
    values = dict(
        zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *arguments], strict=True)
    )

    def read(value: Any) -> Any:
        if isinstance(value, Literal):
            return np.asarray(value.val, value.aval.dtype)  # type: ignore[attr-defined]
        return values[value]

    for step in jaxpr.eqns:
        if needed.intersection(step.outvars):
            results = _results(step, list(map(read, step.invars)))
            values.update(zip(step.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _results(step: JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
    name = step.primitive.name
    if name in _CALLS:
        called = step.params[_CALLS[name]]
        return translate(called if hasattr(called, "consts") else ClosedJaxpr(called, ()), inputs)
    if not any(isinstance(each, Tensor) for each in inputs):
        results = step.primitive.bind(*inputs, **step.params)
        return results if step.primitive.multiple_results else [results]
    variables: list[Any] = step.invars
    inputs = [
        each if isinstance(each, Tensor) else np.asarray(each, variable.aval.dtype)
        for each, variable in zip(inputs, variables, strict=True)
    ]
    if any(map(spectra.is_complex, [*step.invars, *step.outvars])):
        return _in_real_numbers(step, inputs)
    if name not in RULES:
        raise Untranslatable(name)
    results = RULES[name](step, *inputs)
    return results if step.primitive.multiple_results else [results]


def _in_real_numbers(step: JaxprEqn, inputs: list[Any]) -> list[Any]:
    inputs = [each if isinstance(each, Tensor) else spectra.parts(each) for each in inputs]
    shapes = [jax.ShapeDtypeStruct(each.shape, np.float32) for each in inputs]
    return translate(jax.make_jaxpr(spectra.on_parts(step))(*shapes), inputs)
