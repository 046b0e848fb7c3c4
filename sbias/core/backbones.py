"""The backbone that `defaults.backbone_config` describes, and the data to train it on."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from sbias import defaults
from sbias.core.features import Encoding, Unchanged
from sbias.data.framing import Framing
from sbias.data.source import Source
from sbias.errors import UserError, first_line, require
from sbias.models.cnn import CNN
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.weights import Weights, find_weights, is_pretrained
from sbias.models.resnet import ResNet
from sbias.user_code import plugins

_RESNETS = {"resnet18": 18, "resnet34": 34, "resnet50": 50}


@dataclasses.dataclass(frozen=True)
class Backbone:
    """The config's `model` fields."""

    name: str = "cnn"
    frozen: bool = True  # pretrained weights only
    cnn: CNN = dataclasses.field(default_factory=CNN)
    is_given: bool = False  # the user ran it, and the data holds its features
    digit_size: tuple[int, int] | None = None  # what pretrained weights enlarge built-in digits to
    legacy: bool = False  # weights are read as in the earlier release whose model is being opened
    with_tokens: bool = False  # a ViT's features come from the pass that gives its patch tokens

    @classmethod
    def of(cls, model: ConfigDict) -> "Backbone":
        cnn = CNN(**{field: model[field] for field in defaults.cnn_config() if field in model})
        name, frozen = model.get("backbone", "cnn"), model.get("frozen", True)
        return cls(name, frozen, cnn, legacy=model.get("legacy", False))

    @property
    def is_pretrained(self) -> bool:
        if self.is_given or self.name == "cnn" or self.name in _RESNETS:
            return False
        return not plugins.is_spec(self.name) and is_pretrained(self.name)

    @property
    def is_frozen(self) -> bool:
        """Whether training reads features in place of the images."""
        return self.is_given or (self.frozen and self.is_pretrained)

    @functools.cached_property
    def weights(self) -> Weights | None:
        return find_weights(self.name, self.legacy) if self.is_pretrained else None

    @property
    def has_class_token(self) -> bool:
        return bool(self.frozen and self.weights and self.weights.head_columns)

    @property
    def patch_columns(self) -> slice | None:
        """Where frozen features hold a ViT's mean patch token: after its class token, if at all."""
        if not (self.weights and self.has_class_token):
            return None
        width = self.weights.head_columns // 2
        return slice(width, None) if self.weights.features > width else None

    @property
    def digest(self) -> str:
        """A hash of its weights or code, for a run's fingerprint; "" for our own models."""
        if plugins.is_spec(self.name):
            return plugins.source_digest(self.name)
        if not self.weights:
            return ""
        # So that no run goes on from one that read the same file in another way.
        return self.weights.digest + (self.reading if self.weights.is_read_anew else "")

    @property
    def reading(self) -> str:
        """A hash of what the files beside pretrained weights say of them; "" for other models."""
        if not (weights := self.weights):
            return ""
        stated = [dataclasses.astuple(weights.design), weights.mean, weights.std]
        return hashlib.sha256(repr(stated).encode()).hexdigest()[:16]

    @functools.cached_property
    def _own(self) -> object:
        """Loaded once, so that an edit during a run cannot reach its later jobs."""
        return plugins.load_object(self.name)

    @property
    def framing(self) -> Framing | None:
        """How pretrained weights want their images."""
        if not self.weights:
            return None
        recipe = self.weights.preprocessing
        resample = Image.Resampling(recipe.filter).name.lower()
        return Framing(*recipe.size, recipe.resize, resample, recipe.rounds_crop)

    def notes(self, sources: Mapping[str, Source]) -> list[str]:
        """What pretrained weights see of each source, and what was left of their file."""
        if not self.weights:
            return []
        notes, trained_at = [], self.weights.preprocessing.size
        for source in sources.values():
            size = self._enlarged(source) or source.pool.shape[1:3]
            seen = source.framing or "whole, at {}×{}".format(*size)
            note = f"{self.name} sees the images of {source.title} {seen}."
            if tuple(size) != trained_at:
                note += " Its own size is {}×{}.".format(*trained_at)
            notes.append(note)
        return [*notes, *self.weights.notes]

    def _enlarged(self, source: Source) -> tuple[int, int] | None:
        return self.digit_size if source.planted else None

    def on_images(self, source: Source) -> nn.Module:
        """The module from images to features, checked against the source."""
        source.require_pixels("This model")
        name, data = self.name, source.dataset(0)
        images = np.asarray(data.images(source.pool, data.train.take(slice(2))))
        if name == "cnn":
            self.cnn.check_fits(images.shape[1:3])
            return self.cnn.clone(outputs=0)
        if name in _RESNETS:
            return ResNet(outputs=0, depth=_RESNETS[name])
        if plugins.is_spec(name):
            return _own_module(name, self._own, images)
        if not self.weights:
            raise UserError(
                f"Unknown model.backbone {name!r}. Choose cnn, {', '.join(_RESNETS)}, a Hugging "
                "Face name such as facebook/dinov2-small, its folder, a .safetensors file, or "
                "path/to/file.py:Name."
            )
        require(
            images.shape[-1] in (1, 3),
            f"{name} reads grey or RGB images, and these have {images.shape[-1]} channels.",
        )
        return Pretrained(self.weights, size=self._enlarged(source))

    def to_train(self, source: Source) -> nn.Module:
        """The module for a `Network` that trains on `Task.encoded`. Computes no features."""
        if self.is_given:
            return Unchanged()
        module = self.on_images(source)
        return Unchanged() if self.is_frozen else module

    def encoding(self, source: Source, alpha: float = 1.0, heads: bool = False) -> Encoding:
        """What pretrained weights make of the source. Computes nothing yet."""
        module = self.on_images(source)
        if not isinstance(module, Pretrained) or (heads and not module.weights.head_columns):
            wanted = "a pretrained ViT with a class token" if heads else "pretrained weights"
            raise UserError(f"This needs {wanted}, such as facebook/dinov2-small, not {self.name}.")
        return Encoding(module, source, alpha, heads, self.with_tokens)


def _own_module(spec: str, found: Any, images: np.ndarray) -> nn.Module:
    def features(images: jax.Array) -> list[Any]:
        variables = module.init(jax.random.key(0), images, train=False)
        trained, _ = module.apply(variables, images, train=True, mutable=["batch_stats"])
        return [trained, module.apply(variables, images, train=False)]

    try:
        module = found if isinstance(found, nn.Module) else found()
        if not isinstance(module, nn.Module):
            raise TypeError(f"it gives a {type(module).__name__}")
        hash(module)  # it keys compiled programs
        shapes = [output.shape for output in jax.eval_shape(features, images)]
    except Exception as error:  # the user's own code
        raise UserError(
            f"The backbone {spec} failed: {type(error).__name__}: {first_line(error)}\n"
            "It must be a flax.linen.Module with hashable defaults for all fields, which needs no "
            f"random keys after init, called as module(images, train=...) on {images.shape}."
        ) from error
    require(
        all(len(shape) == 2 and shape[0] == len(images) for shape in shapes),
        f"The backbone {spec} turns images {images.shape} into {shapes[0]}. "
        "It must give (batch, features).",
    )
    return module
