"""An ONNX file. One from elsewhere needs its preprocessing stated, which no file reveals."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from sbias.classifiers.functions import WRAP
from sbias.classifiers.scores import Scorer
from sbias.data.framing import Framing
from sbias.data.own.images import decoding
from sbias.data.own.values import number
from sbias.errors import UserError, first_line, require
from sbias.host import onnx_sessions

_FLAG = "--config.model.input"
_TYPES = {
    "tensor(uint8)": np.uint8,
    "tensor(float16)": np.float16,
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
}
_PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")
_OUTPUTS = ("probabilities", "logits")
_EXAMPLES = {
    "resize": "256 scales the shorter side to 256 and crops the centre; or stretch, or none",
    "size": "224,224 is the height and width that the network reads",
    "white": "1 is the value of white before normalising; or 255",
    "mean": "0.485,0.456,0.406 is subtracted; or 0",
    "std": "0.229,0.224,0.225 then divides; or 1",
}


@dataclasses.dataclass(frozen=True)
class Stated:
    """The config's `model.input`."""

    resize: str = ""
    size: tuple[float, ...] = ()
    filter: str = "bilinear"
    white: float = 0.0
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        found = dict(fields.items())
        for name in found.keys() & {"size", "mean", "std"}:
            found[name] = tuple(number(str(each)) for each in fields[name])
            require(
                np.isfinite(found[name]).all(),
                f"model.input.{name} takes numbers, not {','.join(map(str, fields[name]))}.",
            )
        return cls(**found)


class _Input(NamedTuple):
    """What the file declares. 0 stands for a size that it leaves open."""

    dtype: Any
    batch: int
    size: tuple[int, int]
    channels: int
    channels_first: bool


def scorer(path: Path, title: str, stated: Stated, framing: Framing | None = None) -> Scorer:
    """`framing` is how the run reads the images that it gives the file."""
    from sbias.export.onnx.pipeline import ADJUSTS, adjusts  # onnx is slow to import

    session = _session(path)
    is_adjusting = ADJUSTS in session.get_modelmeta().custom_metadata_map
    require(
        not (is_adjusting and framing and adjusts(framing)),
        f"{path.name} chooses the bands and scales the levels itself, and this run would too. "
        "Unset data.channels and set data.levels=255, or give the saved model instead.",
    )
    inputs, outputs = session.get_inputs(), [each.name for each in session.get_outputs()]
    wanted = outputs if len(outputs) == 1 else [name for name in _OUTPUTS if name in outputs][:1]
    require(
        len(inputs) == 1 and wanted,
        f"{path.name} has the inputs {[each.name for each in inputs]} and the outputs {outputs}, "
        f"and sbias needs one input for images and one output of scores. {WRAP}",
    )
    declared, names = _declared(inputs[0], path), _class_names(session, path)
    takes_whole = declared[2:] == ((0, 0), 3, False) and declared.dtype is np.uint8
    if names and takes_whole and inputs[0].name == "image":
        # As sbias exports its models. Anything that is stated is about the other of two models.
        stated = Stated(resize="none")
    prepare = _preprocessing(declared, stated, path.name)

    def scores(image: Image.Image) -> np.ndarray:
        """One at a time: sizes may differ, and a quantised model's scores depend on the batch."""
        batch = np.repeat(prepare(image)[None], declared.batch or 1, 0)
        try:
            return np.asarray(session.run(wanted, {inputs[0].name: batch})[0])[0]
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise UserError(
                f"{path.name} failed on an input of shape {batch.shape}: {first_line(error)}\n"
                "Check model.input.resize and model.input.size."
            ) from error

    return Scorer(title, lambda images: list(map(scores, images)), names)


def _session(path: Path) -> Any:
    try:
        return onnx_sessions.session(path, _PROVIDERS)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise UserError(
            f"ONNX Runtime cannot open {path}: {first_line(error)}\nExport the model again, and "
            "keep any file of weights beside it."
        ) from error


def _class_names(session: Any, path: Path) -> list[str]:
    text = session.get_modelmeta().custom_metadata_map.get("classes", "[]")
    try:
        names = json.loads(text)
    except ValueError:
        names = None
    require(
        isinstance(names, list),
        f"The metadata `classes` of {path.name} is {text!r:.60}. Save it as a JSON list of names.",
    )
    return list(map(str, names))


def _declared(node: Any, path: Path) -> _Input:
    shape = [side if isinstance(side, int) and side > 0 else 0 for side in node.shape]
    axes = [axis for axis in (1, 3) if len(shape) == 4 and shape[axis] in (1, 3)]
    require(
        len(axes) == 1 and node.type in _TYPES,
        f"{path.name} takes a {node.type} of shape {node.shape}, and sbias needs uint8 or floats "
        f"as (n, channels, height, width) or (n, height, width, channels), with 1 or 3 channels. "
        f"{WRAP}",
    )
    channels = shape.pop(axes[0])
    return _Input(_TYPES[node.type], shape[0], (shape[1], shape[2]), channels, axes[0] == 1)


def _preprocessing(
    declared: _Input, stated: Stated, file: str
) -> Callable[[Image.Image], np.ndarray]:
    is_bytes = declared.dtype is np.uint8
    needed = ["resize"]
    needed += [] if all(declared.size) or stated.resize == "none" else ["size"]
    needed += [] if is_bytes else ["white", "mean", "std"]
    lacking = [f"\n  {_FLAG}.{n}={_EXAMPLES[n]}" for n in needed if not getattr(stated, n)]
    require(
        not lacking,
        f"{file} does not say how its images were preprocessed, and a wrong guess would give a "
        f"wrong verdict. State what training did, in flags such as these or in overrides:"
        f"{''.join(lacking)}\nImages are RGB and resized bilinearly, unless you set "
        "model.input.bgr or model.input.filter.",
    )
    _check_scaling(declared, stated, file)
    framing = _framing(declared, stated, file)

    def prepare(image: Image.Image) -> np.ndarray:
        image = image.convert("L") if declared.channels == 1 else image
        pixels = np.atleast_3d(decoding.framed(image, framing) if framing else np.asarray(image))
        pixels = pixels[..., ::-1] if stated.bgr else pixels
        if not is_bytes:
            pixels = (pixels * (stated.white / 255) - stated.mean) / stated.std
        pixels = pixels.astype(declared.dtype)
        return np.moveaxis(pixels, -1, 0) if declared.channels_first else pixels

    return prepare


def _check_scaling(declared: _Input, stated: Stated, file: str) -> None:
    if declared.dtype is np.uint8:
        require(
            not (stated.white or stated.mean or stated.std),
            f"{file} takes uint8 pixels, which cannot be normalised. Leave model.input.white, "
            "model.input.mean and model.input.std unset.",
        )
        return
    require(
        {len(stated.mean), len(stated.std)} <= {1, declared.channels} and min(stated.std) > 0,
        f"{file} reads {declared.channels} channel(s). Give model.input.mean and model.input.std "
        "one number each, or one for each channel. The std must be above 0.",
    )
    require(
        stated.white > max(0, *stated.mean),
        f"model.input.white is {stated.white:g}, which is not above model.input.mean. Both are on "
        f"one scale: for a mean such as 123.7, pass {_FLAG}.white=255.",
    )


def _framing(declared: _Input, stated: Stated, file: str) -> Framing | None:
    if stated.resize == "none":
        require(not stated.size, "With model.input.resize=none, leave model.input.size unset.")
        return None
    sides = stated.size * 2 if len(stated.size) == 1 else stated.size or declared.size
    require(
        len(sides) == 2 and all(side >= 1 and side % 1 == 0 for side in sides),
        f"model.input.size takes a height and a width in pixels, as in {_FLAG}.size=224,224.",
    )
    height, width = map(int, sides)
    require(
        declared.size[0] in (0, height) and declared.size[1] in (0, width),
        f"{file} reads images of another size than {height}×{width}. Leave model.input.size unset.",
    )
    require(
        stated.resize == "stretch"
        or (stated.resize.isdecimal() and int(stated.resize) >= min(height, width)),
        f"model.input.resize is {stated.resize!r}. Give stretch, none, or the shorter side before "
        f"the central crop of {height}×{width}, which is at least {min(height, width)}.",
    )
    filters = [each.name.lower() for each in Image.Resampling]
    require(
        stated.filter in filters,
        f"Unknown model.input.filter {stated.filter!r}; choose from {', '.join(filters)}.",
    )
    shorter = 0 if stated.resize == "stretch" else int(stated.resize)
    return Framing(height, width, shorter, stated.filter, rounds_crop=True)
