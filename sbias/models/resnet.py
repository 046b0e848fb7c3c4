"""ResNet-18, ResNet-34 and ResNet-50 (He et al. 2016), with the ImageNet stem."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax

from sbias.errors import require
from sbias.models.kernels.convolution import Conv, Readout, batch_last
from sbias.models.kernels.pooling import max_pool

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


class _ConvNorm(nn.Module):
    features: int
    size: int
    stride: int
    convolution: str

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        he_normal = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
        x = Conv(
            self.features, self.size, self.stride, False, self.convolution, he_normal, name="conv"
        )(x)
        return nn.BatchNorm(not train, axis=0, momentum=0.9, name="norm")(x)


class _Block(nn.Module):
    features: int
    stride: int
    convolution: str

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        layer = functools.partial(_ConvNorm, self.features, convolution=self.convolution)
        y = nn.relu(layer(3, self.stride, name="first")(x, train))
        y = layer(3, 1, name="second")(y, train)
        if self.stride > 1:
            x = layer(1, self.stride, name="shortcut")(x, train)
        return nn.relu(x + y)


class _Bottleneck(nn.Module):
    """The 3×3 layer has the stride, as in torchvision and timm."""

    features: int
    stride: int
    convolution: str

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        layer, wide = functools.partial(_ConvNorm, convolution=self.convolution), 4 * self.features
        y = nn.relu(layer(self.features, 1, 1, name="first")(x, train))
        y = nn.relu(layer(self.features, 3, self.stride, name="second")(y, train))
        y = layer(wide, 1, 1, name="third")(y, train)
        if len(x) != wide:
            x = layer(wide, 1, self.stride, name="shortcut")(x, train)
        return nn.relu(x + y)


class ResNet(nn.Module):
    outputs: int = 2  # 0: no readout, so that the outputs are its features
    depth: int = 18
    width: int = 64  # of the first stage; each later one doubles it
    convolution: str = "auto"

    def __post_init__(self) -> None:
        require(self.depth in _BLOCKS, f"A ResNet has depth 18, 34 or 50, not {self.depth}.")
        require(self.width >= 1, f"A ResNet's width must be at least 1; got {self.width}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        x = _ConvNorm(self.width, 7, 2, self.convolution, name="stem")(batch_last(images), train)
        x = nn.relu(max_pool(x, 3))
        kind = _Bottleneck if self.depth == 50 else _Block
        for stage, blocks in enumerate(_BLOCKS[self.depth]):
            for block in range(blocks):
                stride = 2 if stage > 0 and block == 0 else 1
                name = f"stage{stage + 1}_block{block + 1}"
                x = kind(self.width * 2**stage, stride, self.convolution, name=name)(x, train)
        x = x.mean((1, 2))
        return Readout(self.outputs, name="readout")(x) if self.outputs else x.T


@dataclasses.dataclass(frozen=True)
class ResNetDesign:
    """The shape of a pretrained ResNet."""

    depth: int
    width: int

    name = "resnet"
    head_columns = 0
    smallest_image = 1

    @property
    def features(self) -> int:
        return self.width * (32 if self.depth == 50 else 8)

    def module(self, convolution: str, **place: Any) -> nn.Module:
        return ResNet(0, self.depth, self.width, convolution, **place)
