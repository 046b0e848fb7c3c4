"""The one import of ONNX Runtime, whose telemetry would otherwise use the network."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


def session(
    model: Path | bytes, providers: Sequence[str], threads: int = 0, weights: Mapping[str, Any] = {}
) -> Any:
    """With those of `providers` that are installed. 0 threads: as many as it chooses.

    `weights` are the arrays that `Graph.weight` left out of the model. The session copies them.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, at the import
    import onnxruntime  # slow to import, and most runs do without it

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values()))
    options.add_external_initializers(list(weights), values)
    installed = [each for each in providers if each in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(model, options, installed)
