"""The plain convolutional network of the thesis studies."""

import dataclasses

import flax.linen as nn
import jax

from sbias.errors import require
from sbias.models.kernels.convolution import Conv, Readout, batch_last
from sbias.models.kernels.pooling import max_pool

ACTIVATIONS = {"relu": nn.relu, "gelu": nn.gelu, "tanh": nn.tanh}


class CNN(nn.Module):
    """One 3×3 convolution per width, each halving the image, then a linear readout."""

    outputs: int = 2  # 0: no readout, so that the outputs are its features
    widths: tuple[int, ...] = (16, 32, 64)
    downsample: str = "stride"  # or "max_pool"
    readout: str = "flatten"  # or "average"
    batch_norm: bool = False
    readout_bias: bool = True
    convolution: str = "auto"
    layer_norm: bool = dataclasses.field(default=False, kw_only=True)  # over a pixel's channels
    activation: str = dataclasses.field(default="relu", kw_only=True)

    def __post_init__(self) -> None:
        require(
            self.widths and min(self.widths) >= 1,
            f"A CNN needs at least one layer, and widths of at least 1; got {self.widths}.",
        )
        require(
            self.downsample in ("stride", "max_pool"),
            f"Unknown downsample {self.downsample!r}; choose stride or max_pool.",
        )
        require(
            self.readout in ("flatten", "average"),
            f"Unknown readout {self.readout!r}; choose flatten or average.",
        )
        require(
            self.activation in ACTIVATIONS,
            f"Unknown activation {self.activation!r}; choose from {', '.join(ACTIVATIONS)}.",
        )
        super().__post_init__()

    @nn.nowrap
    def check_fits(self, size: tuple[int, ...]) -> None:
        require(
            self.downsample == "stride" or min(size) >= 2 ** len(self.widths),
            f"Images of {size} pixels are too small for {len(self.widths)} max-pools. "
            "Use fewer widths.",
        )

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        self.check_fits(images.shape[1:3])
        x = batch_last(images)
        pool = self.downsample == "max_pool"
        fused = self.activation == "relu" and not (self.batch_norm or self.layer_norm)
        for layer, width in enumerate(self.widths, 1):
            x = Conv(
                width,
                stride=1 if pool else 2,
                use_bias=not self.batch_norm,
                how=self.convolution,
                pool=pool and not self.batch_norm,
                relu=fused,
                name=f"conv{layer}",
            )(x)
            if self.batch_norm:
                x = nn.BatchNorm(not train, axis=0, momentum=0.9, name=f"norm{layer}")(x)
                x = max_pool(x, 2) if pool else x
            if self.layer_norm:
                x = nn.LayerNorm(reduction_axes=0, feature_axes=0, name=f"layer_norm{layer}")(x)
            if not fused:  # after pooling, which leaves less to do
                x = ACTIVATIONS[self.activation](x)
        x = x.mean((1, 2)) if self.readout == "average" else x.reshape(-1, x.shape[-1])
        return Readout(self.outputs, self.readout_bias, name="readout")(x) if self.outputs else x.T
