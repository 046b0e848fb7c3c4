"""ResNets in the files of timm, torchvision and transformers."""

import re
from pathlib import Path

import numpy as np

from sbias.errors import UserError, require
from sbias.models.pretrained.preprocessing import Json
from sbias.models.pretrained.tensors import ELSEWHERE, SUPPORTED, Tensors
from sbias.models.resnet import ResNetDesign

_STEM = "conv1.weight"
# In the order in which `Sequential(*resnet.children())` numbers them.
_CHILDREN = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4")
_BESIDE_THE_BLOCKS = re.compile(r"conv1\.bias|(relu|act1|maxpool|avgpool|global_pool)\.")
_TIMM_DEFAULTS = {"global_pool": "avg", "in_chans": 3, "output_stride": 32, "act_layer": "relu"}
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
_TRANSFORMERS_LAYER = re.compile(
    r"(?:embedder\.embedder|encoder\.stages\.(\d+)\.layers\.(\d+)\.(?:layer\.([012])|shortcut))"
    r"\.(conv|norm)\w+"
)


def is_family(config: Json) -> bool:
    plain = ("resnet18", "resnet34", "resnet50")
    return config.get("model_type") == "resnet" or config.get("architecture") in plain


def obstacle(config: Json) -> str:
    """What this ResNet has that ours does not. Tensors alone do not show strides or ReLUs."""
    if config.get("downsample_in_first_stage") or config.get("downsample_in_bottleneck"):
        return "its strides are in other layers"
    activation = config.get("hidden_act", "relu")
    return "" if activation == "relu" else f"its activation is {activation}"


def timm_obstacle(config: Json) -> str:
    """The same for what timm was told when it made the model."""
    changes = {"global_pool": config.get("global_pool"), **(config.get("model_args") or {})}
    for key, value in changes.items():
        is_harmless = key == "num_classes" or key.startswith("drop_")
        if not is_harmless and value not in (None, "", _TIMM_DEFAULTS.get(key)):
            return f"it was made with {key}={value}"
    return ""


def read_design(tensors: Tensors, file: Path) -> ResNetDesign:
    tensors = arrange(tensors)
    require(
        _STEM in tensors,
        f"{file} holds no ResNet: it has no {_STEM}. For a transformer, give the folder that "
        f"holds the file with its config.json. {ELSEWHERE}",
    )
    if "layer1.0.conv3.weight" in tensors:
        return ResNetDesign(50, len(tensors[_STEM]))
    return ResNetDesign(34 if "layer1.2.conv1.weight" in tensors else 18, len(tensors[_STEM]))


def check_is_plain(tensors: Tensors, file: Path) -> None:
    """Refuses a file of which `arrange` would have to pick one network, or drop a part."""
    renamed = _renamed(tensors)
    prefixes = _prefixes(renamed)
    first, *others = [_under(prefix, renamed) for prefix in prefixes] or [{}]
    trunk = [name for name in first if name.startswith(("conv1.", "bn1.", "layer"))]
    if not all(
        np.array_equal(first[name], other.get(name, ())) for other in others for name in trunk
    ):
        names = " and ".join(prefix.rstrip(".") or "(no prefix)" for prefix in prefixes)
        raise UserError(
            f"{file} holds {len(prefixes)} different ResNets: {names}. Save the one that you mean "
            f"on its own, as in safetensors.torch.save_model(model.{prefixes[-1].rstrip('.')}, "
            '"weights.safetensors").'
        )
    extra = [name for name in first if _BESIDE_THE_BLOCKS.match(name)]
    require(not extra, f"{file} has further layers, as {min(extra, default='')}. {SUPPORTED}")


def arrange(tensors: Tensors) -> Tensors:
    """Under timm's names, without a prefix such as the "module." of a model from several GPUs."""
    renamed = _renamed(tensors)
    return _under(min(_prefixes(renamed), key=len, default=""), renamed)


def _renamed(tensors: Tensors) -> Tensors:
    renamed = {_TRANSFORMERS_LAYER.sub(_timm_layer, name): x for name, x in tensors.items()}
    for prefix in _starts(renamed, "0.weight", "1.running_mean", "4.0.conv1.weight"):
        numbered = re.compile(rf"(?<=^{re.escape(prefix)})[0-7](?=\.)")
        renamed = {numbered.sub(lambda n: _CHILDREN[int(n[0])], k): x for k, x in renamed.items()}
    return renamed


def _prefixes(tensors: Tensors) -> list[str]:
    return _starts(tensors, _STEM, "layer1.0.conv1.weight")


def _starts(tensors: Tensors, first: str, *others: str) -> list[str]:
    """The prefixes under which all these names occur."""
    found = (name.removesuffix(first) for name in tensors if name.endswith(first))
    return [start for start in found if all(start + other in tensors for other in others)]


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}


def _timm_layer(match: re.Match[str]) -> str:
    stage, block, layer, part = match.groups()
    if stage is None:
        return _LAYERS["first"][part]
    ours = "shortcut" if layer is None else list(_LAYERS)[int(layer)]
    return f"layer{int(stage) + 1}.{block}.{_LAYERS[ours][part]}"


def tensor_name(block: str, *rest: str) -> str:
    if block == "stem":
        part, leaf = rest
        return f"{_LAYERS['first'][part]}.{_LEAVES[leaf]}"
    layer, part, leaf = rest
    stage, number = map(int, re.findall(r"\d+", block))
    return f"layer{stage}.{number - 1}.{_LAYERS[layer][part]}.{_LEAVES[leaf]}"
