"""How a checkpoint wants its images resized and cropped, read from its own description."""

import dataclasses
import math
from typing import Any

from PIL.Image import Resampling

Json = dict[str, Any]
_UNCROPPED_FROM = 384  # pixels; from this size on, transformers ignores `crop_pct` and squashes


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Resize with a Pillow filter, then keep the centre. The defaults are ImageNet's usual."""

    size: tuple[int, int] = (224, 224)  # height and width of the crop, which the network reads
    resize: int | tuple[int, int] = 256  # the shorter side, or height and width
    filter: int = Resampling.BILINEAR.value
    rounds_crop: bool = True  # an odd margin's half: torchvision rounds it, transformers floors it


def from_timm(inputs: Json) -> Preprocessing:
    """`inputs` is the `pretrained_cfg` of a config.json."""
    _, height, width = inputs.get("input_size", (3, 224, 224))
    share = inputs.get("crop_pct", 0.875)
    sides = int(height / share), int(width / share)
    return Preprocessing(
        (height, width),
        sides if inputs.get("crop_mode") == "squash" else max(sides),
        Resampling[inputs.get("interpolation", "bilinear").upper()].value,
    )


def from_transformers(inputs: Json) -> Preprocessing:
    """`inputs` are an image processor's settings."""
    size, resample = inputs["size"], Resampling(inputs.get("resample", Resampling.BILINEAR)).value
    if inputs.get("crop_pct"):
        side = size if isinstance(size, int) else size["shortest_edge"]
        resize = int(side / inputs["crop_pct"]) if side < _UNCROPPED_FROM else (side, side)
        return Preprocessing((side, side), resize, resample, rounds_crop=False)
    if not inputs.get("do_center_crop"):
        return Preprocessing(_sides(size), _sides(size), resample, rounds_crop=False)
    shorter = isinstance(size, dict) and size.get("shortest_edge")
    return Preprocessing(
        _sides(inputs["crop_size"]), shorter or _sides(size), resample, rounds_crop=False
    )


def scaling(inputs: Json) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """An image processor's mean and deviation, for pixels in [0, 1]."""
    mean, std = _by_channel(0.0), _by_channel(1.0)
    if inputs.get("do_normalize", True):
        mean, std = (_by_channel(inputs[key]) for key in ("image_mean", "image_std"))
    white = 255 * (inputs.get("rescale_factor", 1 / 255) if inputs.get("do_rescale", True) else 1)
    if math.isclose(white, 1, rel_tol=1e-6):
        return mean, std
    return tuple(x / white for x in mean), tuple(x / white for x in std)


def obstacle(inputs: Json) -> str:
    """Why an image processor does not say what its model saw, and the fix; "" if it does."""
    size, crops = inputs["size"], inputs.get("do_center_crop") or inputs.get("crop_pct")
    if not inputs.get("do_rescale", True) and max(scaling(inputs | {"do_rescale": True})[1]) <= 1:
        return (
            "has do_rescale=false, which leaves the range of its pixels open. In its JSON file, "
            "set do_rescale to true, and rescale_factor to 1 if the model read pixels of 0 to 255."
        )
    if crops and not inputs.get("do_resize", True):
        return "crops without resizing. In its JSON file, set do_resize to true, and give a size."
    if not crops and isinstance(size, dict) and not size.get("height"):
        return (
            "gives images of many shapes, and sbias needs one. In its JSON file, set size to a "
            "height and a width, or do_center_crop to true."
        )
    return ""


def _by_channel(value: float | list[float]) -> tuple[float, ...]:
    return tuple(value) if isinstance(value, list) else (value,) * 3


def _sides(size: int | Json) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size["height"], size["width"])
