"""Finding pretrained weights: on the Hugging Face Hub, in a folder, or in a safetensors file."""

import dataclasses
import functools
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sbias.errors import UserError, first_line, require
from sbias.models.pretrained import preprocessing, resnet_files, tensors, transformer_files
from sbias.models.pretrained.model_files import PROCESSORS, ModelFiles, is_hub_name
from sbias.models.pretrained.preprocessing import Json, Preprocessing
from sbias.models.pretrained.transformer import TransformerDesign
from sbias.models.resnet import ResNetDesign

Design = ResNetDesign | TransformerDesign
_FILES = {"resnet": resnet_files, "vit": transformer_files}
# A missing file with such an ending is not a name on the Hub.
_SUFFIXES = (".safetensors", ".ckpt", ".pt", ".pth", ".bin", ".tar", ".pkl", ".onnx", ".h5", ".npz")
_HEAD = re.compile(r"(^|\.)(fc|classifier)\.")
_ORIGIN = {"saved": False}  # a saved model needs no field that says where its weights came from


@dataclasses.dataclass(frozen=True)
class Weights:
    """Names the arrays without holding them, so that it is cheap to hash and compare."""

    design: Design
    preprocessing: Preprocessing = Preprocessing()  # noqa: RUF009 (it is frozen)
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)  # of ImageNet's channels
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    file: Path = dataclasses.field(default=Path(), metadata=_ORIGIN)
    digest: str = dataclasses.field(default="", metadata=_ORIGIN)
    notes: tuple[str, ...] = dataclasses.field(default=(), metadata=_ORIGIN)
    shards: tuple[Path, ...] = dataclasses.field(default=(), metadata=_ORIGIN)  # that `file` lists
    # Whether earlier releases computed other features from the same files.
    is_read_anew: bool = dataclasses.field(default=False, metadata=_ORIGIN)

    @property
    def features(self) -> int:
        return self.design.features

    @property
    def head_columns(self) -> int:
        """How many further columns an extractor can give for `last_heads`."""
        return self.design.head_columns

    def shapes(self) -> dict[str, Any]:
        """The variables of the design's network, as shapes."""
        return _shapes(self.design)

    def read(self) -> dict[str, Any]:
        """Those variables, as NumPy arrays."""
        return _variables(self.design, self.load(), self.file)

    def load(self, text: bool = False) -> tensors.Tensors:
        files = self.shards or [self.file]
        found = tensors.load(files, text)
        require(
            tensors.digest(files) == self.digest,  # which keys the caches
            f"{self.file} has changed during this run. Use a copy that nothing else writes to.",
        )
        return found


def is_pretrained(name: str) -> bool:
    """Whether the name is meant for `find_weights`, even if that will refuse it."""
    return bool(name) and (
        names_a_file(name) or Path(name).expanduser().is_dir() or is_hub_name(name)
    )


def find_weights(name: str, legacy: bool = False) -> Weights:
    """Checks a .safetensors file, a model's folder, or a model of the Hub, fetched only once.

    `legacy` reads them as earlier releases did, for the models that those trained.
    """
    try:
        file, folder = _file_and_folder(name)
        named_folder = None if file else folder
        folder = named_folder if legacy else folder
        config = _supported_config(folder, legacy) if folder else {}
        file, shards = (file, ()) if file else ModelFiles.of(name).weights()
        digest, found = tensors.digest(shards or [file]), tensors.load(shards or [file])
        weights = _described(folder, config, found, file, legacy)
        earlier = _described(named_folder, config, found, file, legacy=True)
    except UserError:  # a ValueError too, but it has its own cause and fix
        raise
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename}: {error.strerror}. Check its permissions."
        ) from error
    except (ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise UserError(
            f"Cannot read the config.json or the other settings of {name} "
            f"({type(error).__name__}: {first_line(error)}). Download or save the model again."
        ) from error
    if isinstance(weights.design, ResNetDesign) and not legacy:
        resnet_files.check_is_plain(found, file)
    _variables(weights.design, found, file)
    notes: tuple[str, ...] = ()
    if not (folder and folder.is_on_hub) and any(map(_HEAD.search, found)):
        notes = (
            f"The classifier head in {file.name} is dropped: these results are of a new head on "
            "its features. To judge that model's own predictions, put them in a column and name "
            "it in data.prediction.",
        )
    origin: Json = {"file": file, "shards": shards, "digest": digest, "notes": notes}
    return dataclasses.replace(weights, is_read_anew=weights != earlier, **origin)


def names_a_file(name: str) -> bool:
    path = Path(name).expanduser()
    return path.is_file() or (path.suffix.lower() in _SUFFIXES and not path.is_dir())


def _file_and_folder(name: str) -> tuple[Path | None, ModelFiles | None]:
    """The file, if one is named, and the folder whose config.json describes the weights."""
    if not names_a_file(name):
        return None, ModelFiles.of(name)
    path = Path(name).expanduser()
    require(path.is_file(), f"There is no file {path}. Correct model.backbone.")
    folder = ModelFiles(str(path.parent), is_on_hub=False)
    if path.name != "model.safetensors" or not folder.has("config.json"):
        return path.resolve(), None
    # A lone file is taken for a plain ResNet with ImageNet's preprocessing, which this may refute.
    config = folder.read("config.json")
    says_more = "pretrained_cfg" in config or (
        config.get("model_type") == "resnet"
        and (resnet_files.obstacle(config) or any(map(folder.has, PROCESSORS)))
    )
    return path.resolve(), folder if says_more else None


def _supported_config(folder: ModelFiles, legacy: bool) -> Json:
    config = folder.read("config.json")
    if transformer_files.is_family(config):
        obstacle = transformer_files.obstacle(config)
    elif resnet_files.is_family(config):
        obstacle = resnet_files.obstacle(config)
        obstacle = obstacle or ("" if legacy else resnet_files.timm_obstacle(config))
    else:
        kind = config.get("architecture") or config.get("model_type")
        obstacle = f"its type is {kind}" if kind else "its config.json names no type of model"
    require(
        not obstacle,
        f"{folder.name} is not a model that sbias can read: {obstacle}. {tensors.SUPPORTED}",
    )
    if "architecture" not in config and not legacy:
        obstacle = preprocessing.obstacle(folder.image_processor())
        require(not obstacle, f"The image processor of {folder.name} {obstacle}")
    return config


def _described(
    folder: ModelFiles | None, config: Json, found: tensors.Tensors, file: Path, legacy: bool
) -> Weights:
    """The network and its inputs. Without a folder, the tensors must show a ResNet."""
    design: Design
    if folder and transformer_files.is_family(config):
        design = transformer_files.read_design(config)
        has_head = any(name.endswith("head.probe") for name in found)
        if transformer_files.averages_patches(config, found) and not (legacy and has_head):
            design = dataclasses.replace(design, pooling="mean")
    else:
        design = resnet_files.read_design(found, file)
    if not folder:
        return Weights(design)
    if "architecture" in config:
        inputs = config.get("pretrained_cfg", {})
        scaling: Json = {key: tuple(inputs[key]) for key in ("mean", "std") if key in inputs}
        return Weights(design, preprocessing.from_timm(inputs), **scaling)
    inputs = folder.image_processor(legacy)
    if legacy:
        inputs = {key: value for key, value in inputs.items() if "rescale" not in key}
    return Weights(design, preprocessing.from_transformers(inputs), *preprocessing.scaling(inputs))


def _variables(design: Design, found: tensors.Tensors, file: Path) -> dict[str, Any]:
    names = _FILES[design.name]
    return tensors.convert(names.arrange(found), _shapes(design), names.tensor_name, file)


@functools.cache
def _shapes(design: Design) -> dict[str, Any]:
    model = design.module("native", parent=None)
    images = jax.ShapeDtypeStruct((1, design.smallest_image, design.smallest_image, 3), np.float32)
    return dict(jax.eval_shape(lambda x: model.init(jax.random.key(0), x), images))
