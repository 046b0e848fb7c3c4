"""What a program launches and multiplies, counted from its text. Nothing runs."""

import math
import re

from jax.extend.core import jaxprs_in_params

_COMPUTATION = re.compile(r"(?ms)^(ENTRY )?%([\w.\-]+) \([^\n]*\{\n(.*?)^\}")
_INSTRUCTION = re.compile(r"(?m)^\s*(?:ROOT )?%\S+ = .*? ([a-z][\w-]*)\((.*)$")
_CALLED = r"(?:body|to_apply|true_computation|false_computation)=%([\w.\-]+)"
# These only name memory, or wait for work that is counted where it starts.
_FREE = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "async-done")


def kernels(hlo: str) -> int:
    """Fusions, copies and library calls of a compiled program. Each launches at least one kernel.

    A loop counts as often as it runs, or once if that is unknown. A branch counts its dearer side.
    """
    bodies = {m[1] or m[2]: m[3] for m in _COMPUTATION.finditer(hlo)}

    def of_instruction(operation: str, rest: str) -> int:
        if operation not in ("while", "conditional", "call"):
            return int(operation not in _FREE)
        listed = "".join(re.findall(r"branch_computations=\{(.*?)\}", rest))
        called = re.findall(_CALLED, rest) + re.findall(r"%([\w.\-]+)", listed)
        trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', rest)
        return max(map(of_computation, called)) * (int(trips[1]) if trips else 1)

    def of_computation(name: str) -> int:
        return sum(of_instruction(*each) for each in _INSTRUCTION.findall(bodies[name]))

    return of_computation("ENTRY ")


def flops(jaxpr) -> int:
    """Twice the multiplications in products and convolutions. Loops count as in `kernels`."""
    total = 0
    for step in jaxpr.eqns:
        name, params = step.primitive.name, step.params
        if name == "dot_general":
            summed = (step.invars[0].aval.shape[axis] for axis in params["dimension_numbers"][0][0])
            total += 2 * step.outvars[0].aval.size * math.prod(summed)
        elif name == "conv_general_dilated":
            kernel = step.invars[1].aval
            each = kernel.size // kernel.shape[params["dimension_numbers"].rhs_spec[0]]
            total += 2 * step.outvars[0].aval.size * each // math.prod(params["lhs_dilation"])
        else:
            inner = list(map(flops, jaxprs_in_params(params)))
            total += (max(inner) if name == "cond" else sum(inner)) * params.get("length", 1)
    return total
