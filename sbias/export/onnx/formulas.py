"""Arithmetic on sizes that are known only when the file runs, written as formulas."""

import dataclasses
from typing import Any

import numpy as np

from sbias.host.onnx_graph import Graph


@dataclasses.dataclass(frozen=True)
class Number:
    """A float64 array in a graph. Comparisons give 0 or 1."""

    graph: Graph
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Number":
        """An input that is a Python number is a float64; an array keeps its type."""
        inputs = [_as_input(each) for each in others]
        return Number(self.graph, self.graph.add(operator, self.name, *inputs, **attributes))

    def as_type(self, dtype: Any) -> str:
        return self.graph.cast(self.name, dtype)

    def truncated(self) -> "Number":
        return Number(self.graph, self.graph.cast(self.as_type(np.int64), np.float64))

    def __add__(self, other: "Number | float | np.ndarray") -> "Number":
        return self.apply("Add", other)

    def __sub__(self, other: "Number | float") -> "Number":
        return self.apply("Sub", other)

    def __mul__(self, other: "Number | float | np.ndarray") -> "Number":
        return self.apply("Mul", other)

    def __truediv__(self, other: "Number | float") -> "Number":
        return self.apply("Div", other)

    def __abs__(self) -> "Number":
        return self.apply("Abs")

    def __lt__(self, other: "Number | float") -> "Number":
        return Number(self.graph, self.apply("Less", other).as_type(np.float64))

    def __le__(self, other: "Number | float") -> "Number":
        return Number(self.graph, self.apply("LessOrEqual", other).as_type(np.float64))

    def __gt__(self, other: "Number | float") -> "Number":
        return Number(self.graph, self.apply("Greater", other).as_type(np.float64))


def constant(graph: Graph, value: float) -> Number:
    return Number(graph, graph.add("Identity", np.float64(value)))


def _as_input(value: Any) -> Any:
    if isinstance(value, Number):
        return value.name
    return value if isinstance(value, np.ndarray) else np.float64(value)
