"""Patch tokens of images: from a pretrained ViT and kept on disk, or else the patches' pixels."""

import dataclasses
import os

import numpy as np

from sbias.core.patch_tokens import PatchTokens
from sbias.core.task import Task
from sbias.errors import UserError, require
from sbias.models.pretrained.transformer import TransformerDesign
from sbias.models.pretrained.weights import find_weights
from sbias.regions.space import pixel_patches

PIXELS = "pixels"  # as `regions.model`
GRID = 16  # patches on a side
_USUAL = "facebook/dinov2-small"


class PixelTokens:
    """Needs no download, and cannot tell an overlay from the subject."""

    name, side, digest, knows_overlays = PIXELS, 4 * GRID, "", False

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return pixel_patches(frames, GRID**2) / np.float32(255)


class NetworkTokens:
    knows_overlays = True

    def __init__(self, name: str):
        self.name, self._weights = (
            os.path.abspath(name) if os.path.exists(name) else name,
            find_weights(name),
        )
        design = self._weights.design
        if not isinstance(design, TransformerDesign):
            raise UserError(f"{name} is no ViT, so it has no patch tokens.")
        self.side, self.digest = GRID * design.patch, self._weights.digest
        self._tokens = PatchTokens(self._weights, (self.side,) * 2)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Float32 (n, patches, width). Each image passes through the network once."""
        return self._tokens.patches(frames)


Tokens = PixelTokens | NetworkTokens


def for_task(name: str, task: Task) -> Tokens:
    """From the field `regions.model`."""
    may_download = task.own and task.backbone.is_pretrained
    if not task.source().has_pixels or (name == "auto" and not may_download):
        return PixelTokens()
    return _named(name)


def model_name(name: str) -> str:
    return _USUAL if name == "auto" else name


def in_one_pass(task: Task, digest: str) -> Task:
    """With features from the tokens' own pass, if that is the backbone's, on the same pixels."""
    source, weights = task.source(), task.backbone.weights
    if not (weights and weights.digest == digest and isinstance(weights.design, TransformerDesign)):
        return task
    if source.is_cropped or source.pool.shape[1:] != (*(GRID * weights.design.patch,) * 2, 3):
        return task
    return dataclasses.replace(task, backbone=dataclasses.replace(task.backbone, with_tokens=True))


def as_before(name: str, digest: str) -> Tokens:
    """Those that an earlier run found its regions by."""
    found = _named(name)
    require(
        found.digest == digest,
        f"The regions were found with other weights than {name} has now. Search again.",
    )
    return found


def _named(name: str) -> Tokens:
    if name == PIXELS:
        return PixelTokens()
    try:
        return NetworkTokens(model_name(name))
    except UserError as error:
        raise UserError(
            f"{error}\nThe search for regions uses the model in regions.model. Give a ViT's "
            f"folder there, or {PIXELS} to find only fixed marks."
        ) from None
