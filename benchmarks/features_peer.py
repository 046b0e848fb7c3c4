"""The peers' side: `python features_peer.py CASE DATA_FILE PEER` extracts once per line on stdin.

A tuned peer first tries each batch size, with the cores sharing a batch or taking one each.
"""

import contextlib
import io
import json
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pretrained_reference
import torch
from cases import FEATURE_CASES

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
BATCHES = (1, 2, 8)
Run = Callable[[np.ndarray], np.ndarray]
Runs = dict[tuple[str, int], Run]  # by form and threads


class Features(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = pretrained_reference.load(name).requires_grad_(False)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return pretrained_reference.features(self.model, pixels)

    def resize_positions_once(self, pixels: np.ndarray) -> None:
        """transformers would resize DINOv2's position embeddings for every batch."""
        if self.model.config.model_type == "dinov2":
            embeddings = self.model.embeddings
            tokens = embeddings(torch.from_numpy(pixels[:1]))
            positions = embeddings.interpolate_pos_encoding(tokens, *pixels.shape[2:])
            embeddings.interpolate_pos_encoding = lambda *_: positions


def in_torch(model: Callable, threads: int) -> Run:
    def run(pixels: np.ndarray) -> np.ndarray:
        torch.set_num_threads(threads)
        with torch.inference_mode():
            return model(torch.from_numpy(pixels)).numpy()

    return run


def torch_runs(model: Features, pixels: np.ndarray) -> Runs:
    """Optimising folds batch norm into the kernels, packs them, and leaves Python out."""
    model = model.to(memory_format=torch.channels_last).eval()
    traced = torch.jit.trace(model, torch.from_numpy(pixels[:2]))
    forms = {"eager": model, "optimised": torch.jit.optimize_for_inference(traced)}
    return {(form, n): in_torch(forms[form], n) for form in forms for n in {1, CORES}}


def in_8_bits(content: bytes) -> bytes:
    """By ONNX Runtime's own tool, with the 7-bit weights that it advises for CPUs without VNNI."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "model.onnx")).write_bytes(content)
        settings = {"op_types_to_quantize": ["MatMul"], "per_channel": True, "reduce_range": True}
        quantize_dynamic(file, file, **settings)
        return file.read_bytes()


def onnx_runs(model: Features, pixels: np.ndarray, is_rounded: bool) -> Runs:
    file, example = io.BytesIO(), (torch.from_numpy(pixels[:2]),)
    inputs = {"input_names": ["pixels"], "dynamic_axes": {"pixels": [0]}}
    torch.onnx.export(model.eval(), example, file, opset_version=20, dynamo=False, **inputs)
    content = in_8_bits(file.getvalue()) if is_rounded else file.getvalue()

    def session(threads: int) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        ready = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return lambda pixels: ready.run(None, {"pixels": pixels})[0]

    return {("all optimisations", threads): session(threads) for threads in {1, CORES}}


def in_batches(run: Run, batch: int, streams: int) -> Run:
    pool = ThreadPoolExecutor(streams)
    return lambda x: np.concatenate(list(pool.map(run, np.split(x, range(batch, len(x), batch)))))


def fastest(runs: Runs, pixels: np.ndarray) -> tuple[str, Run]:
    trials = []
    for (form, threads), run in runs.items():
        streams = CORES // threads
        run(pixels[:1])  # TorchScript profiles its first call, and compiles in its second
        for batch in BATCHES:
            extract = in_batches(run, batch, streams)
            extract(pixels[: batch * streams])
            some, began = pixels[: max(8, batch * streams)], time.perf_counter()
            extract(some)
            seconds = (time.perf_counter() - began) / len(some)
            set_up = f"{form}, {streams} × {threads} threads, batches of {batch}"
            trials.append((seconds, set_up, extract))
    return min(trials, key=lambda trial: trial[0])[1:]


def main() -> None:
    case, data, peer = sys.argv[1:]
    with np.load(data) as arrays:
        pixels, ours = arrays["pixels"].transpose(0, 3, 1, 2), arrays["features"]
    if peer != "PyTorch":  # which keeps them channels-last
        pixels = np.ascontiguousarray(pixels)
    warnings.simplefilter("ignore")  # tracing warns of every shape that it fixes
    with contextlib.redirect_stdout(sys.stderr):
        model = Features(FEATURE_CASES[case])
        if peer == "plain":
            set_up, extract = "one batch", in_torch(model, torch.get_num_threads())
        else:
            model.resize_positions_once(pixels)
            if peer == "PyTorch":
                runs = torch_runs(model, pixels)
            else:
                runs = onnx_runs(model, pixels, is_rounded=peer.endswith("int8"))
            set_up, extract = fastest(runs, pixels)
    theirs = extract(pixels[:4])
    difference = float(np.abs(theirs - ours[:4]).max() / np.abs(theirs).max())
    print(json.dumps({"set_up": set_up, "difference": difference}), flush=True)
    for _ in sys.stdin:
        extract(pixels)
        print("{}", flush=True)


if __name__ == "__main__":
    main()
