"""Writing an ONNX file, which appears whole or not at all, and only if it agrees with its model."""

import dataclasses
from pathlib import Path

import numpy as np
from PIL import Image

from sbias.core.predictor import Predictor
from sbias.data.own.images import channels
from sbias.errors import UserError, first_line, require
from sbias.export import examples, program
from sbias.export.onnx import pipeline
from sbias.export.onnx.tensors import Untranslatable
from sbias.host import onnx_sessions
from sbias.host.files import write_atomically

_TOLERANCE = 1e-3  # of a probability; rounding stays far below
_INSTEAD = "model.save(FOLDER) keeps the model for use with sbias."


def write(predictor: Predictor, path: Path, overwrite: bool) -> None:
    _check_free(path, overwrite)
    predictor = _on_three_bands(predictor)
    try:
        content = pipeline.serialised(program.without_unread(predictor))
        difference = _difference(predictor, content)
    except Untranslatable as operation:
        raise UserError(
            f"This model cannot be exported: it uses {operation}, which sbias cannot write as "
            f"ONNX. docs/models.md lists what it can. {_INSTEAD}"
        ) from None
    except Exception as error:  # the user's own code, or ONNX Runtime
        raise UserError(
            f"This model cannot be exported: {type(error).__name__}: {first_line(error)}\nIt must "
            "predict from its variables, without training images, and hold under 2 GB of weights."
        ) from error
    require(
        difference <= _TOLERANCE,
        f"The model was not exported: the file's probabilities would differ from its own by "
        f"{difference:.2g}. A prediction must not depend on the rest of its batch. {_INSTEAD}",
    )
    _check_free(path, overwrite)  # a large model takes a while
    write_atomically(path, content)


def _check_free(path: Path, overwrite: bool) -> None:
    require(not path.is_dir(), f"{path} is a folder. Name a file, such as {path / 'model.onnx'}.")
    require(
        overwrite or not path.exists(),
        f"{path} exists. Choose another path, or pass overwrite=True.",
    )


def _difference(predictor: Predictor, content: bytes) -> float:
    """The largest between the file's probabilities and the model's, on made-up examples."""
    session = onnx_sessions.session(content, ["CPUExecutionProvider"])
    name, batches = pipeline.input_port(predictor).name, _trial_batches(predictor)
    found = np.concatenate([session.run([pipeline.OUTPUT], {name: each})[0] for each in batches])
    read = [examples.read(example, predictor) for batch in batches for example in batch]
    expected = program.on_batches(predictor, len(read))(read).probabilities
    return float(np.abs(found - expected).max())


def _trial_batches(predictor: Predictor) -> list[np.ndarray]:
    """Two images that shrink and one that grows, or else embeddings."""
    random, framing = np.random.RandomState(0), predictor.framing
    if framing is None:
        noise = random.normal(size=(3, *predictor.input_shape))
        scale = predictor.units.get("feature_scale", 1)
        mean = predictor.units.get("feature_mean", 0)
        return [(noise * scale + mean).astype(np.float32)]

    def picture(height: int, width: int) -> np.ndarray:
        coarse = Image.fromarray(random.randint(256, size=(5, 5, 3), dtype=np.uint8))
        return np.asarray(coarse.resize((width, height)))

    side = max(framing.shape)
    large = [picture(side * 3 // 2, 2 * side + 1) for _ in range(2)]
    return [np.stack(large), picture(side * 2 // 3 + 2, side // 2 + 1)[None]]


def _on_three_bands(predictor: Predictor) -> Predictor:
    """A file takes three bands. A choice among more is left to whoever runs it."""
    framing = predictor.framing
    if framing and max(channels.numbers(framing.channels), default=0) > 2:
        return dataclasses.replace(predictor, framing=dataclasses.replace(framing, channels=""))
    return predictor
