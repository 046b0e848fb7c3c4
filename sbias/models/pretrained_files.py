"""Finding and reading pretrained ResNets: safetensors files with timm's or torchvision's names."""

import dataclasses
import functools
import hashlib
import importlib
import json
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from sbias.errors import UserError, first_line, require
from sbias.models.resnet import ResNet

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_ARCHITECTURES = ("resnet18", "resnet34", "resnet50")
_SUPPORTED = "Use a plain ResNet-18, -34 or -50 of timm or torchvision, as timm/resnet18.a1_in1k."
_STEM = "conv1.weight"
_LAYERS = {
    "first": {"conv": "conv1", "norm": "bn1"},
    "second": {"conv": "conv2", "norm": "bn2"},
    "third": {"conv": "conv3", "norm": "bn3"},
    "shortcut": {"conv": "downsample.0", "norm": "downsample.1"},
}
_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}


@dataclasses.dataclass(frozen=True)
class Weights:
    """Names the arrays without holding them, so that it is cheap to hash and compare."""

    file: Path
    digest: str
    depth: int
    width: int
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)  # of ImageNet's channels
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def shapes(self) -> dict[str, Any]:
        """The variables of a `ResNet` without a readout, as shapes."""
        return _shapes(self.depth, self.width)

    def read(self) -> dict[str, Any]:
        """Those variables, as NumPy arrays."""
        return _convert(_tensors(self.file), self.shapes(), self.file)


def is_pretrained(name: str) -> bool:
    return name.lower().endswith(".safetensors") or bool(_HUB_NAME.fullmatch(name))


def find_weights(name: str) -> Weights:
    """Checks a local .safetensors file, or a model of the Hugging Face Hub, fetched only once."""
    path = Path(name).expanduser()
    if name.lower().endswith(".safetensors") or path.is_file():
        require(path.is_file(), f"There is no file {path}. Correct model.backbone.")
        return _inspect(path.resolve())
    description = json.loads(_download(name, "config.json").read_bytes())
    require(
        description.get("architecture") in _ARCHITECTURES,
        f"{name} is not a model that sbias can read. {_SUPPORTED}",
    )
    inputs = description.get("pretrained_cfg", {})
    scaling: dict[str, Any] = {key: tuple(inputs[key]) for key in ("mean", "std") if key in inputs}
    return dataclasses.replace(_inspect(_download(name, "model.safetensors")), **scaling)


def _extra(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UserError(
            f"Pretrained weights need {module.partition('.')[0]}. Install the extra: "
            'pip install ".[pretrained]" in the checkout.'
        ) from None


def _download(name: str, file: str) -> Path:
    hub = _extra("huggingface_hub")
    cached = hub.try_to_load_from_cache(name, file)
    try:
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(name, file))
    except Exception as error:  # the client and its HTTP library raise many kinds
        raise UserError(
            f"Cannot fetch {file} of {name} from the Hugging Face Hub ({first_line(error)}).\n"
            "Check the name and the network, or give the path of a .safetensors file."
        ) from error


def _inspect(file: Path) -> Weights:
    tensors = _tensors(file)
    depth = 50 if "layer1.0.conv3.weight" in tensors else 18
    depth = 34 if depth == 18 and "layer1.2.conv1.weight" in tensors else depth
    width = len(tensors[_STEM])
    _convert(tensors, _shapes(depth, width), file)
    with file.open("rb") as content:
        return Weights(file, hashlib.file_digest(content, "sha256").hexdigest(), depth, width)


def _tensors(file: Path) -> dict[str, np.ndarray]:
    """By name, without a prefix such as the "module." of a model saved from several GPUs."""
    safetensors = _extra("safetensors")
    try:
        with safetensors.safe_open(file, "numpy") as content:
            names = list(content.keys())
            stems = [name for name in names if name.endswith(_STEM) and "layer" not in name]
            require(stems, f"{file} holds no ResNet: it has no {_STEM}. {_SUPPORTED}")
            prefix = min(stems, key=len).removesuffix(_STEM)
            return {
                name.removeprefix(prefix): content.get_tensor(name)
                for name in names
                if name.startswith(prefix)
            }
    except (safetensors.SafetensorError, OSError) as error:
        raise UserError(
            f"{file} is not a whole safetensors file ({error}). Download or save it again."
        ) from error


@functools.cache
def _shapes(depth: int, width: int) -> dict[str, Any]:
    model = ResNet(0, depth, width, convolution="native")
    images = jax.ShapeDtypeStruct((1, 32, 32, 3), np.float32)
    return dict(jax.eval_shape(lambda x: model.init(jax.random.key(0), x), images))


def _convert(tensors: dict[str, np.ndarray], shapes: dict[str, Any], file: Path) -> dict[str, Any]:
    variables, unused = {}, set(tensors)
    for path, wanted in traverse_util.flatten_dict(shapes).items():
        name = _torch_name(*path[1:])
        require(name in tensors, f"{file} lacks {name}. {_SUPPORTED}")
        array = np.asarray(tensors[name], np.float32)
        array = array.transpose(2, 3, 1, 0) if array.ndim == 4 else array
        require(array.shape == wanted.shape, f"{name} in {file} has another shape. {_SUPPORTED}")
        require(np.isfinite(array).all(), f"{name} in {file} is not finite. Use other weights.")
        variables[path] = array
        unused.remove(name)
    # Leaving out layers inside the stages would silently give another network.
    extra = [n for n in unused if n.startswith("layer") and not n.endswith("num_batches_tracked")]
    require(not extra, f"{file} has further layers, as {min(extra, default='')}. {_SUPPORTED}")
    return traverse_util.unflatten_dict(variables)


def _torch_name(block: str, *rest: str) -> str:
    if block == "stem":
        part, leaf = rest
        return f"{_LAYERS['first'][part]}.{_LEAVES[leaf]}"
    layer, part, leaf = rest
    stage, number = map(int, re.findall(r"\d+", block))
    return f"layer{stage}.{number - 1}.{_LAYERS[layer][part]}.{_LEAVES[leaf]}"
