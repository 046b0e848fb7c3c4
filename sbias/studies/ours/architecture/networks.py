"""The space of small networks: what each is called, how it is built, and what lies next to it."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn

from sbias.models.cnn import ACTIVATIONS, CNN
from sbias.models.vit import ViT

Levels = Mapping[str, Sequence[Any]]  # by factor
NAMED_LEVELS: Levels = {
    "family": ("cnn", "vit"),
    "downsample": ("stride", "max_pool"),
    "readout": ("flatten", "average"),
    "norm": ("none", "batch", "layer"),
    "activation": tuple(ACTIVATIONS),
}
_FACTORS = {
    "cnn": ("depth", "width", "downsample", "readout", "norm", "activation"),
    "vit": ("depth", "width", "patch", "heads"),
}


@dataclasses.dataclass(frozen=True)
class Architecture:
    """By default the CNN of the other studies. The other family's factors keep their defaults."""

    family: str = "cnn"
    depth: int = 3
    width: int = 16
    downsample: str = "stride"
    readout: str = "flatten"
    norm: str = "none"
    activation: str = "relu"
    patch: int = 7
    heads: int = 4

    @property
    def name(self) -> str:
        """Such as cnn-d3-w16-stride-flatten-none-relu, or vit-d2-w8-p7-h4."""
        levels = ((factor, getattr(self, factor)) for factor in _FACTORS[self.family])
        parts = (v if factor in NAMED_LEVELS else f"{factor[0]}{v}" for factor, v in levels)
        return "-".join([self.family, *parts])

    def build(self, outputs: int, size: tuple[int, ...]) -> nn.Module:
        """For images of this height and width."""
        if self.family == "vit":
            vit = ViT(
                outputs,
                self.depth,
                2 * self.width,
                self.heads,
                patch=self.patch,
                last_residual=True,
            )
            vit.grid(*size)
            return vit
        cnn = CNN(
            outputs,
            tuple(self.width * min(2**layer, 4) for layer in range(self.depth)),
            self.downsample,
            self.readout,
            batch_norm=self.norm == "batch",
            layer_norm=self.norm == "layer",
            activation=self.activation,
        )
        cnn.check_fits(size)
        return cnn


DEFAULT = Architecture()


def every_network(levels: Levels) -> list[Architecture]:
    return [
        Architecture(family, **dict(zip(_FACTORS[family], values, strict=True)))
        for family in levels["family"]
        for values in itertools.product(*(levels[factor] for factor in _FACTORS[family]))
    ]


def mutations(parent: Architecture, among: Sequence[Architecture]) -> list[list[Architecture]]:
    """For each factor that can change, the networks that differ from `parent` in it alone.

    A change of family keeps the depth and the width.
    """
    found: dict[str, list[Architecture]] = {}
    for other in among:
        shared = ["family", *(f for f in _FACTORS[parent.family] if f in _FACTORS[other.family])]
        changed = [f for f in shared if getattr(parent, f) != getattr(other, f)]
        if len(changed) == 1:
            found.setdefault(changed[0], []).append(other)
    return list(found.values())
