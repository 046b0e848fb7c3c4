"""An exported file, run as someone without sbias would."""

import onnxruntime


def run_file(path, batch, name="image"):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(["probabilities"], {name: batch})[0]
