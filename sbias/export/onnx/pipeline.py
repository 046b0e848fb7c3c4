"""The whole graph: a loop over the examples, each of which is preprocessed and classified.

Inside the loop every shape is fixed, and a large batch needs no more memory than one example.
"""

import dataclasses
import json
from collections.abc import Callable

import numpy as np

from sbias.core.predictor import Predictor
from sbias.data.framing import Framing
from sbias.data.own.images import channels, decoding
from sbias.export import program
from sbias.export.onnx import resizing
from sbias.export.onnx.tensors import Tensor
from sbias.export.onnx.translation import translate
from sbias.host.onnx_graph import Graph, Port, int64
from sbias.version import __version__

OUTPUT = "probabilities"
ADJUSTS = "adjusts_bands_or_levels"  # a key of the metadata
_LEVELS = np.arange(256, dtype=np.uint8)


def input_port(predictor: Predictor) -> Port:
    if predictor.framing:
        return Port("image", np.uint8, ("n", "height", "width", 3))
    return Port("features", np.float32, ("n", *predictor.input_shape))


def serialised(predictor: Predictor) -> bytes:
    graph, given, framing = Graph(), input_port(predictor), predictor.framing
    prepare = _preprocessing(graph, given.name, framing) if framing else None
    jaxpr, arrays = program.for_one_example(predictor)
    shape, classes = predictor.input_shape, len(predictor.class_names)

    def classify(inner: Graph, index: str) -> str:
        example = inner.add("Gather", given.name, index)
        if prepare:
            example = prepare(inner, example)
        example = inner.add("Reshape", example, int64(shape))  # tells the runtime the shape
        (result,) = translate(jaxpr, [Tensor.of(inner, example, shape), *arrays])
        return inner.add("Identity", result.as_input() if isinstance(result, Tensor) else result)

    count = graph.add("Gather", graph.add("Shape", given.name), int64(0))
    graph.add("Identity", graph.map(count, classify, np.float32, [classes]), output=OUTPUT)
    metadata = {"classes": json.dumps(predictor.class_names), "written_by": f"sbias {__version__}"}
    if predictor.framing and adjusts(predictor.framing):
        metadata[ADJUSTS] = "yes"
    return graph.serialised([given], Port(OUTPUT, np.float32, ("n", classes)), metadata)


def adjusts(framing: Framing) -> bool:
    """Whether it reorders the bands of an 8-bit image or scales its levels. Twice is wrong."""
    return len(set(channels.numbers(framing.channels))) > 1 or framing.white.byte != 255


def _preprocessing(graph: Graph, images: str, framing: Framing) -> Callable[[Graph, str], str]:
    """From one image as it is given to the floats that the network reads."""
    framed = resizing.framer(graph, images, framing)
    picks = channels.numbers(framing.channels) or [0, 1, 2]
    bands = int64(picks * (3 // len(picks)))
    ramp = np.tile(_LEVELS[:, None, None], (1, 1, 3))
    levels = np.asarray(decoding.whole(ramp, dataclasses.replace(framing, channels="")))[:, 0, 0]

    def prepare(inner: Graph, image: str) -> str:
        if (levels != _LEVELS).any():
            image = inner.add("Gather", levels, inner.cast(image, np.int32))
        image = inner.add("Gather", framed(inner, image), bands, axis=2)
        return inner.add("Div", inner.cast(image, np.float32), np.float32(255))

    return prepare
