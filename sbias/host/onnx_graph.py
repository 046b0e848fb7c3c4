"""Building an ONNX graph, node by node. Import it late, since onnx is slow to import."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

CONTRIBUTED = "com.microsoft"  # the domain of ONNX Runtime's own operators
_OPSETS = {"": 18, CONTRIBUTED: 1}
_IR_VERSION = 8

Branch = Callable[["Graph"], str]


class Port(NamedTuple):
    """An input or output of a graph. A word in `shape` names a size that is left open."""

    name: str
    dtype: Any
    shape: Sequence[int | str] | None = None


class Graph:
    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self._numbers = numbers or itertools.count()  # shared with the graphs inside it
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self.weights: dict[str, np.ndarray] = {}

    def add(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """An input is an earlier node's name, or an array."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or self._name(operator)
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def weight(self, array: np.ndarray) -> str:
        """A constant that stays outside the serialised graph, which cannot exceed 2 GB."""
        name = self._name("weight")
        self.weights[name] = np.ascontiguousarray(array)
        stub = TensorProto(name=name, data_type=_element(array.dtype), dims=array.shape)
        stub.data_location = TensorProto.EXTERNAL
        stub.external_data.add(key="location", value=name)
        self._constants.append(stub)
        return name

    def cast(self, x: Any, dtype: Any) -> str:
        return self.add("Cast", x, to=_element(dtype))

    def either(self, condition: str, yes: Branch, no: Branch, dtype: Any) -> str:
        """Only one of the two branches runs."""
        branches = {}
        for name, branch in (("then_branch", yes), ("else_branch", no)):
            inner = Graph(self._numbers)
            branches[name] = inner._proto([], [Port(branch(inner), dtype)])
        return self.add("If", condition, **branches)

    def map(
        self, count: str, body: Callable[["Graph", str], str], dtype: Any, shape: Sequence[int]
    ) -> str:
        """`body(graph, index)` for each index below `count`, stacked. Each has this shape."""
        inner, index = Graph(self._numbers), self._name("index")
        return self._loop(count, inner, index, Port(body(inner, index), dtype, shape))

    def fold(self, count: str, body: Callable[["Graph", str, str], str], start: np.ndarray) -> str:
        """The last state, where `body(graph, index, state)` gives the next one."""
        inner, index = Graph(self._numbers), self._name("index")
        state = Port(self._name("state"), start.dtype)
        result = Port(body(inner, index, state.name), start.dtype)
        return self._loop(count, inner, index, result, (state, start))

    def serialised(
        self, inputs: Sequence[Port], last: Port, metadata: Mapping[str, str] = {}
    ) -> bytes:
        domains = sorted({"", *(node.domain for node in self._nodes)})
        model = helper.make_model(
            self._proto(inputs, [last]),
            opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains],
            ir_version=_IR_VERSION,
            producer_name="sbias",
        )
        helper.set_model_props(model, dict(metadata))
        return bytes(model.SerializeToString())

    def _loop(
        self, count: str, inner: "Graph", index: str, result: Port, *states: tuple[Port, Any]
    ) -> str:
        goes_on = Port(self._name("goes_on"), bool, ())
        body = inner._proto(
            [Port(index, np.int64, ()), goes_on, *(port for port, _ in states)],
            [goes_on._replace(name=inner.add("Identity", goes_on.name)), result],
        )
        return self.add("Loop", count, np.True_, *(start for _, start in states), body=body)

    def _proto(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> Any:
        first, last = (
            [helper.make_tensor_value_info(name, _element(t), shape) for name, t, shape in ports]
            for ports in (inputs, outputs)
        )
        return helper.make_graph(self._nodes, self._name("graph"), first, last, self._constants)

    def _constant(self, array: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(array), self._name("constant")))
        return str(self._constants[-1].name)

    def _name(self, kind: str) -> str:
        return f"{kind}{next(self._numbers)}"


def int64(values: Any) -> np.ndarray:
    """Axes, shapes and indices, as ONNX takes them."""
    return np.asarray(values, np.int64)


def _element(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
