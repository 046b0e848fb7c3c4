"""Leaving out of an update the weights whose gradient is zero by construction.

On small images most of a deep ResNet's kernels see only padding. Without weight decay, Adam and SGD
never move those weights, but reading and writing them would take a sixth of a step.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import lax
from jax.extend.core import Literal, jaxpr_as_fun

from sbias.host.fusion import apart

T = TypeVar("T")
# A kernel with fewer weights costs less to update than its gradient does to inspect.
_CACHED = 1 << 18


@dataclasses.dataclass(frozen=True)
class Window:
    start: tuple[int, ...]
    shape: tuple[int, ...]

    def of(self, whole: jax.Array) -> jax.Array:
        return whole[tuple(slice(a, a + n) for a, n in zip(self.start, self.shape, strict=True))]

    def cut(self, whole: jax.Array) -> jax.Array:
        if whole.shape == self.shape:
            return whole
        # Stored, or XLA would read `whole` while it is overwritten, and so copy it first.
        return apart(self.of, whole)

    def paste(self, whole: jax.Array, part: jax.Array) -> jax.Array:
        return (
            part if whole.shape == self.shape else lax.dynamic_update_slice(whole, part, self.start)
        )


def may_gain(params: Any) -> bool:
    return any(leaf.ndim == 4 and leaf.size > _CACHED for leaf in jax.tree.leaves(params))


def descend(
    value_and_grad: Callable[[Any], tuple[T, Any]],
    update: Callable[[Any, Any], Any],
    params: Any,
    opt_state: Any,
) -> tuple[T, Any]:
    """The value, and `update(gradients, (params, opt_state))` of the live windows alone."""
    program, shapes = jax.make_jaxpr(value_and_grad, return_shape=True)(params)
    results = jaxpr_as_fun(program)(*jax.tree.leaves(params))
    value, gradients = jax.tree.unflatten(jax.tree.structure(shapes), results)
    makers = {each: step for step in program.jaxpr.eqns for each in step.outvars}
    structure: Any = jax.tree.structure(params)
    last = program.jaxpr.outvars[-structure.num_leaves :]
    windows = structure.unflatten(_window(each, makers) for each in last)

    def each_window(action: Callable[..., jax.Array], *trees: Any) -> Any:
        """Over the parts that have the form of the parameters. The others are the last tree's."""

        def has_form(tree: Any) -> bool:
            return bool(structure == jax.tree.structure(tree))

        def act(*parts: Any) -> Any:
            return jax.tree.map(action, windows, *parts) if has_form(parts[0]) else parts[-1]

        return jax.tree.map(act, *trees, is_leaf=has_form)

    live = jax.tree.map(Window.of, windows, gradients)
    updated = update(live, each_window(Window.cut, (params, opt_state)))
    return value, each_window(Window.paste, (params, opt_state), updated)


def _window(gradient: Any, makers: dict[Any, Any]) -> Window:
    """If an array is only read through a slice, its gradient is padded with zeros."""
    step = None if isinstance(gradient, Literal) else makers.get(gradient)
    if step and step.primitive is lax.pad_p:
        (inner, fill), margins = step.invars, step.params["padding_config"]
        is_zero = isinstance(fill, Literal) and fill.val == 0
        if is_zero and all(min(low, high) >= 0 == between for low, high, between in margins):
            return Window(tuple(low for low, _, _ in margins), inner.aval.shape)
    return Window((0,) * gradient.aval.ndim, gradient.aval.shape)
