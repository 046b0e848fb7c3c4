"""Frozen `ResNet`, `Transformer` and `TextTower` as graphs for ONNX Runtime, on one CPU core.

They use its fused operators, which an exported file must do without. Each takes a batch.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sbias.host import onnx_sessions
from sbias.host.onnx_graph import CONTRIBUTED, Graph, Port, int64
from sbias.models.pretrained.transformer import TransformerDesign, cut_patches, resize_positions

Tree = dict[str, Any]
Network = Callable[[np.ndarray], np.ndarray]
_BATCH_NORM_EPSILON = 1e-5
# Weights get 7 bits. Without VNNI, a CPU adds pairs of products in 16 bits, and 8 would overflow.
_LARGEST_WEIGHT = 63
_FIRST, _LAST = slice(0, 1), slice(-1, 2**62)


def resnet(variables: Tree) -> Network:
    """Normalised images -> (batch, features)."""
    graph, params, stats = Graph(), variables["params"], variables["batch_stats"]
    x = graph.add("Transpose", "input", perm=(0, 3, 1, 2))
    x = graph.add("Relu", _convolution(graph, x, params["stem"], stats["stem"], 2))
    x = graph.add("MaxPool", x, kernel_shape=(3, 3), strides=(2, 2), pads=(1,) * 4)
    for name in sorted(set(params) - {"stem"}):
        stride = 2 if name.endswith("block1") and not name.startswith("stage1") else 1
        x = _residual(graph, x, params[name], stats[name], stride)
    features = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    return _runnable(graph, features, ("n", "height", "width", 3))


def transformer(design: TransformerDesign, variables: Tree) -> Network:
    """Normalised images -> the features, and then the design's `head_columns`."""
    layers, params = _Layers(Graph(), design), variables["params"]
    graph, x = layers.graph, layers.embedded(params)
    x, entering, heads = layers.blocks(x, params, _FIRST if design.pooling == "class" else None)
    inner = [layers.take(each, _FIRST) for each in (entering, heads) if design.head_columns]
    columns = graph.add("Concat", *layers.pooled(x, params), *inner, axis=2)
    return _on_patches(layers, graph.add("Flatten", columns), params)


def tokens(design: TransformerDesign, variables: Tree) -> Network:
    """Normalised images -> (batch, rows, width): the features, and then each patch's token.

    Its matrix products have 8 bits. A product's input is scaled by its largest value, so in a
    batch images affect each other.
    """
    layers, params = _Layers(Graph(), design, is_rounded=True), variables["params"]
    x = layers.blocks(layers.embedded(params), params)[0]
    rows = layers.graph.add("Concat", *layers.pooled(x, params), layers.patches(x), axis=1)
    return _on_patches(layers, rows, params)


def text_tower(design: TransformerDesign, variables: Tree) -> Network:
    """Token numbers (batch, length) -> (batch, features)."""
    layers, params = _Layers(Graph(), design), variables["params"]
    last = layers.dense(layers.blocks("input", params, _LAST)[0], params["projection"])
    run = _runnable(layers.graph, layers.graph.add("Flatten", last), ("n", "length", design.width))
    table, positions = params["tokens"]["embedding"], params["positions"]
    return lambda tokens: run(table[tokens] + positions)


def _convolution(graph: Graph, x: str, params: Tree, stats: Tree, stride: int = 1) -> str:
    """With its batch norm taken into the kernel and a bias."""
    gain = params["norm"]["scale"] / np.sqrt(stats["norm"]["var"] + _BATCH_NORM_EPSILON)
    bias = params["norm"]["bias"] - gain * stats["norm"]["mean"]
    kernel = (params["conv"]["kernel"] * gain).transpose(3, 2, 0, 1)
    pads = (kernel.shape[-1] // 2,) * 4
    return graph.add("Conv", x, graph.weight(kernel), bias, strides=(stride,) * 2, pads=pads)


def _residual(graph: Graph, x: str, params: Tree, stats: Tree, stride: int) -> str:
    def layer(name: str, x: str, stride: int = 1) -> str:
        return _convolution(graph, x, params[name], stats[name], stride)

    if "third" in params:
        y = graph.add("Relu", layer("first", x))
        y = layer("third", graph.add("Relu", layer("second", y, stride)))
    else:
        y = layer("second", graph.add("Relu", layer("first", x, stride)))
    skip = layer("shortcut", x, stride) if "shortcut" in params else x
    return graph.add("Relu", graph.add("Add", y, skip))


@dataclasses.dataclass(frozen=True)
class _Layers:
    """A transformer's layers. Values are (batch, tokens, width)."""

    graph: Graph
    design: TransformerDesign
    is_rounded: bool = False

    def embedded(self, params: Tree) -> str:
        """From the input's patches. The positions are an input too, since they fit one size."""
        x = self.graph.add("MatMul", "input", self.graph.weight(params["patches"]["kernel"]))
        x = self.graph.add("Add", x, "positions")
        if not self.design.has_class_token:
            return x
        return self.graph.add("Concat", self.repeated(params["class_token"]), x, axis=1)

    def blocks(self, x: str, params: Tree, read: slice | None = None) -> tuple[str, str, str]:
        """The normalised tokens, the last block's input and its heads. `read`: only these."""
        for number in range(self.design.depth):
            block = params[f"block{number}"]
            queries = normed = self.norm(x, block["attention_norm"])
            if read and number == self.design.depth - 1:
                x, queries = self.take(x, read), self.take(normed, read)
            entering, heads = x, self.attend(queries, normed, block)
            x = self.finish(x, heads, block)
        return self.norm(x, params["norm"]), entering, heads

    def pooled(self, x: str, params: Tree) -> list[str]:
        """The features, as one token or two."""
        if self.design.pooling == "probe":
            attended = self.attend(self.repeated(params["probe"]), x, params["pool"])
            return [self.finish(np.float32(0), attended, params["pool"])]
        parts = [self.take(x, _FIRST)] if self.design.has_class_token else []
        if self.design.pooling != "class":
            parts.append(self.graph.add("ReduceMean", self.patches(x), int64([1])))
        return parts

    def attend(self, queries: str, tokens: str, block: Tree) -> str:
        query = self.dense(queries, block["query"])
        key, value = (self.dense(tokens, block[name]) for name in ("key", "value"))
        return self.graph.add(
            "MultiHeadAttention", query, key, value, num_heads=self.design.heads, domain=CONTRIBUTED
        )

    def finish(self, x: Any, heads: str, block: Tree) -> str:
        add = self.graph.add
        x = add("Add", x, self.dense(heads, block["merge"], block.get("attention_scale", 1.0)))
        hidden = self.dense(self.norm(x, block["mlp_norm"]), block["expand"])
        hidden = add("FastGelu" if self.design.tanh_gelu else "Gelu", hidden, domain=CONTRIBUTED)
        return add("Add", x, self.dense(hidden, block["contract"], block.get("mlp_scale", 1.0)))

    def dense(self, x: str, layer: Tree, gain: Any = 1.0) -> str:
        graph, kernel, bias = self.graph, layer["kernel"] * gain, layer["bias"] * gain
        if not self.is_rounded:
            return graph.add("Add", graph.add("MatMul", x, graph.weight(kernel)), bias)
        scale = np.abs(kernel).max(0).clip(1e-12) / np.float32(_LARGEST_WEIGHT)
        rounded = graph.weight(np.rint(kernel / scale).astype(np.int8))
        return graph.add("DynamicQuantizeMatMul", x, rounded, scale, "", bias, domain=CONTRIBUTED)

    def norm(self, x: str, layer: Tree) -> str:
        scale, bias = layer["scale"], layer["bias"]
        return self.graph.add("LayerNormalization", x, scale, bias, epsilon=self.design.epsilon)

    def take(self, x: str, tokens: slice) -> str:
        return self.graph.add("Slice", x, *int64([[tokens.start], [tokens.stop], [1]]))

    def patches(self, x: str) -> str:
        return self.take(x, slice(self.design.has_class_token, _LAST.stop))

    def repeated(self, token: np.ndarray) -> str:
        """Once for each example."""
        count = self.graph.add("Shape", "input", end=1)
        return self.graph.add(
            "Expand", token, self.graph.add("Concat", count, int64([1, 1]), axis=0)
        )


def _on_patches(layers: _Layers, output: str, params: Tree) -> Network:
    design, grid, bias = layers.design, params["positions"], params["patches"]["bias"]
    shape = ("n", "patches", len(params["patches"]["kernel"]))
    run = _runnable(
        layers.graph, output, shape, Port("positions", np.float32, ("patches", design.width))
    )

    @functools.cache
    def positions(rows: int, columns: int) -> np.ndarray:
        return np.asarray(resize_positions(grid, rows, columns) + bias)

    def network(images: np.ndarray) -> np.ndarray:
        patches = cut_patches(images, design.patch)
        flat = patches.reshape(len(images), -1, patches.shape[-1])
        return run(flat, positions=positions(*patches.shape[1:3]))

    return network


def _runnable(
    graph: Graph, output: str, shape: tuple[int | str, ...], *more: Port
) -> Callable[..., np.ndarray]:
    model = graph.serialised([Port("input", np.float32, shape), *more], Port(output, np.float32))
    session = onnx_sessions.session(model, ["CPUExecutionProvider"], 1, graph.weights)
    return lambda x, **others: session.run(None, {"input": np.asarray(x, np.float32), **others})[0]
