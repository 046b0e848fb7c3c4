"""The values of a program while it is translated. They change shape without adding a node.

sbias's networks put the batch last, and ONNX's convolution puts it first. For one example the two
layouts hold the same numbers in the same order. So a value stays in the shape that its last node
gave it, and ONNX Runtime finds Conv, Add and Relu side by side, and fuses them.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sbias.host.onnx_graph import Graph, int64

Shape = tuple[int, ...]


class Untranslatable(Exception):
    """Its message names an operation."""


@dataclasses.dataclass(frozen=True)
class Tensor:
    """A value that depends on the example. Like an array, it can `reshape` and `transpose`."""

    graph: Graph
    name: str
    shape: Shape  # in the JAX program
    stored: Shape  # in the ONNX graph

    @classmethod
    def of(cls, graph: Graph, name: str, shape: Sequence[int]) -> "Tensor":
        return cls(graph, name, tuple(shape), tuple(shape))

    def reshape(self, shape: Sequence[int]) -> "Tensor":
        return dataclasses.replace(self, shape=tuple(shape))

    def transpose(self, axes: Sequence[int]) -> "Tensor":
        shape = [self.shape[axis] for axis in axes]
        moved = [axis for axis in axes if self.shape[axis] != 1]
        if moved == sorted(moved):
            return self.reshape(shape)
        return node("Transpose", shape, self, perm=list(map(int, axes)))

    def as_input(self) -> str:
        if self.stored == self.shape:
            return self.name
        return self.graph.add("Reshape", self.name, int64(self.shape))


Value = Tensor | np.ndarray  # an array is known when the model is exported


def node(operator: str, shape: Sequence[int], *inputs: Value, **attributes: Any) -> Tensor:
    """A node whose result has this shape. At least one input is a `Tensor`."""
    graph = next(each.graph for each in inputs if isinstance(each, Tensor))
    names = [each.as_input() if isinstance(each, Tensor) else each for each in inputs]
    return Tensor.of(graph, graph.add(operator, *names, **attributes), shape)


def cast(x: Tensor, dtype: Any) -> Tensor:
    return dataclasses.replace(x, name=x.graph.cast(x.name, dtype))


def elementwise(operator: str, *inputs: Value) -> Tensor:
    """Inputs are scalars or have one rank. The result keeps the stored shape of a whole input."""
    shape = np.broadcast_shapes(*(each.shape for each in inputs))
    stored = (each.stored for each in inputs if isinstance(each, Tensor))
    layout = next((each for each in stored if _long(each) == _long(shape)), shape)

    def laid_out(x: Value) -> Value:
        if not x.shape:
            return x
        sizes = (size for size, whole in zip(x.shape, shape, strict=True) if whole != 1)
        return x.reshape([1 if whole == 1 else next(sizes) for whole in layout])

    return node(operator, layout, *map(laid_out, inputs)).reshape(shape)


def grouped(x: Value, *groups: Sequence[int]) -> Value:
    """With an axis for each group of its axes."""
    sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return x.transpose([axis for group in groups for axis in group]).reshape(sizes)


def _long(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]
