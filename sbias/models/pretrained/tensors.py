"""From a safetensors file with PyTorch's layouts to checked Flax variables."""

import hashlib
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from flax import traverse_util

from sbias.errors import UserError, require

Tensors = dict[str, np.ndarray]
ELSEWHERE = (
    "For any other model, compute its embeddings and give them as data.features, or its "
    "predictions as data.prediction."
)
SUPPORTED = (
    "Use a plain ResNet-18, -34 or -50, as microsoft/resnet-50 or timm/resnet18.a1_in1k, or a "
    "DINOv2, ViT or SigLIP of transformers, as facebook/dinov2-small. " + ELSEWHERE
)
FROM_PYTORCH = (
    "sbias does not open pickles, which can run code. Load the model in PyTorch, and save it with "
    'safetensors.torch.save_model(model, "weights.safetensors"), or with save_pretrained if it is '
    "from transformers."
)


def load(files: Sequence[Path], text: bool = False) -> Tensors:
    """The tensors of a text tower, or all the others."""
    found = {}
    for file in files:
        try:
            with safetensors.safe_open(file, "numpy") as content:
                for name in list(content.keys()):
                    if name.startswith("text_model.") == text:
                        found[name] = content.get_tensor(name)
        except (safetensors.SafetensorError, OSError) as error:
            raise UserError(_unreadable(file, error)) from error
    return found


def digest(files: Sequence[Path]) -> str:
    """Of their content. That of a lone file is its SHA-256."""
    hashes = []
    for file in files:
        with file.open("rb") as content:
            hashes.append(hashlib.file_digest(content, "sha256").hexdigest())
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def _unreadable(file: Path, error: Exception) -> str:
    with file.open("rb") as content:
        start = content.read(64)
    if start.startswith(b"version https://git-lfs"):
        return f"{file} is only a Git LFS pointer to the weights. Run git lfs pull in its folder."
    if _is_from_pytorch(file, start):
        return f"{file} is a PyTorch file, not a safetensors file. {FROM_PYTORCH}"
    if start[8:9] != b"{" and file.suffix.lower() != ".safetensors":
        return (
            f"{file} is not a safetensors file. Give such a file, or the folder that "
            f"save_pretrained wrote. {ELSEWHERE}"
        )
    return f"{file} is not a whole safetensors file ({error}). Download or save it again."


def _is_from_pytorch(file: Path, start: bytes) -> bool:
    """`torch.save` writes a zip archive around a pickle, or in old versions the bare pickle."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return any(name.endswith("data.pkl") for name in archive.namelist())
    return start.startswith(b"\x80") and start[8:9] != b"{"


def convert(
    tensors: Tensors, shapes: dict[str, Any], tensor_name: Callable[..., str], file: Path
) -> dict[str, Any]:
    """The variables of these `shapes`. `tensor_name` takes a path without its collection."""
    variables, unused = {}, set(tensors)
    for path, wanted in traverse_util.flatten_dict(shapes).items():
        name = tensor_name(*path[1:])
        require(name in tensors, f"{file} lacks {name}. {SUPPORTED}")
        array = np.asarray(tensors[name], np.float32)
        if path[-1] == "kernel":  # (outputs, inputs, *window) -> (*window, inputs, outputs)
            array = np.moveaxis(array, (1, 0), (-2, -1))
        require(array.shape == wanted.shape, f"{name} in {file} has another shape. {SUPPORTED}")
        require(np.isfinite(array).all(), f"{name} in {file} is not finite. Use other weights.")
        variables[path] = array
        unused.remove(name)
    # Leaving out layers inside the network would silently give another one.
    inside = [name for name in unused if name.startswith(("layer", "block"))]
    extra = [name for name in inside if not name.endswith("num_batches_tracked")]
    require(not extra, f"{file} has further layers, as {min(extra, default='')}. {SUPPORTED}")
    return traverse_util.unflatten_dict(variables)
