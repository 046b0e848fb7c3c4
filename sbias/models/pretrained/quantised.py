"""A transformer's patch tokens for ONNX Runtime, with 8-bit matrix products."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sbias.host import onnx_sessions
from sbias.host.onnx_graph import CONTRIBUTED, Graph, Port
from sbias.models.pretrained.transformer import TransformerDesign, cut_patches, resize_positions

Tree = dict[str, Any]
# Weights get 7 bits. Without VNNI, a CPU adds pairs of products in 16 bits, and 8 would overflow.
_LARGEST_WEIGHT = 63


def patch_tokens(
    design: TransformerDesign, params: Tree, size: tuple[int, int]
) -> Callable[[np.ndarray], np.ndarray]:
    """From one normalised image of this size to (patches, width), on one core.

    A product's input is scaled by its largest value, so in a batch images would affect each other.
    """
    model = _model(design, params, size[0] // design.patch, size[1] // design.patch)
    session = onnx_sessions.session(model, ["CPUExecutionProvider"], threads=1)

    def tokens(image: np.ndarray) -> np.ndarray:
        patches = cut_patches(image[None], design.patch)
        inputs = {"patches": patches.reshape(1, -1, patches.shape[-1])}
        return np.asarray(session.run(None, inputs)[0][0, int(design.has_class_token) :])

    return tokens


def _dense(graph: Graph, x: str, layer: Tree, gain: Any = 1.0) -> str:
    kernel, bias = layer["kernel"] * gain, layer["bias"] * gain
    scale = np.abs(kernel).max(0).clip(1e-12) / np.float32(_LARGEST_WEIGHT)
    rounded = np.rint(kernel / scale).astype(np.int8)
    return graph.add("DynamicQuantizeMatMul", x, rounded, scale, "", bias, domain=CONTRIBUTED)


def _norm(graph: Graph, x: str, layer: Tree, epsilon: float) -> str:
    return graph.add("LayerNormalization", x, layer["scale"], layer["bias"], epsilon=epsilon)


def _model(design: TransformerDesign, params: Tree, rows: int, columns: int) -> bytes:
    graph = Graph()
    x = graph.add("MatMul", "patches", params["patches"]["kernel"])
    positions = resize_positions(params["positions"], rows, columns)
    x = graph.add("Add", x, positions + params["patches"]["bias"])
    if design.has_class_token:
        x = graph.add("Concat", params["class_token"][None, None], x, axis=1)
    for block in (params[f"block{number}"] for number in range(design.depth)):
        normed = _norm(graph, x, block["attention_norm"], design.epsilon)
        inputs = [_dense(graph, normed, block[name]) for name in ("query", "key", "value")]
        heads = graph.add("MultiHeadAttention", *inputs, num_heads=design.heads, domain=CONTRIBUTED)
        merged = _dense(graph, heads, block["merge"], block.get("attention_scale", 1.0))
        x = graph.add("Add", x, merged)
        hidden = _dense(graph, _norm(graph, x, block["mlp_norm"], design.epsilon), block["expand"])
        hidden = graph.add("FastGelu" if design.tanh_gelu else "Gelu", hidden, domain=CONTRIBUTED)
        contracted = _dense(graph, hidden, block["contract"], block.get("mlp_scale", 1.0))
        x = graph.add("Add", x, contracted)
    tokens = _norm(graph, x, params["norm"], design.epsilon)
    return graph.serialised(Port("patches", np.float32), Port(tokens, np.float32))
