"""`ResNet`, `Transformer` and `TextTower` without gradients, on the layers of frozen.cc."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sbias.models.kernels import frozen_layers as layers
from sbias.models.kernels.frozen_layers import MULTIPLE, Activation, Convolution, Dense
from sbias.models.pretrained.transformer import TransformerDesign, cut_patches, resize_positions
from sbias.models.resnet import ResNetDesign

Tree = dict[str, Any]
_BATCH_NORM_EPSILON = 1e-5


class FrozenResNet:
    @staticmethod
    def fits(design: ResNetDesign) -> bool:
        return design.width % MULTIPLE == 0

    def __init__(self, design: ResNetDesign, variables: Tree) -> None:
        params, stats = variables["params"], variables["batch_stats"]
        self._stem = _folded(params["stem"], stats["stem"], Activation.RELU, 2)
        self._blocks = []
        strided = ("second" if design.depth == 50 else "first", "shortcut")
        for name in sorted(set(params) - {"stem"}):
            halves = name.endswith("block1") and not name.startswith("stage1")
            block = {}
            for layer in params[name]:
                activation = Activation.NONE if layer == "shortcut" else Activation.RELU
                stride = 2 if halves and layer in strided else 1
                block[layer] = _folded(params[name][layer], stats[name][layer], activation, stride)
            self._blocks.append(block)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        x = layers.max_pool(self._stem(images))
        for block in self._blocks:
            skip = block["shortcut"](x) if "shortcut" in block else x
            x = block["first"](x)
            if "third" in block:
                x = block["third"](block["second"](x), skip)
            else:
                x = block["second"](x, skip)
        return x.mean((1, 2))


def _folded(params: Tree, stats: Tree, activation: Activation, stride: int) -> Convolution:
    """A convolution with its batch norm taken into the kernel and a bias."""
    gain = params["norm"]["scale"] / np.sqrt(stats["norm"]["var"] + _BATCH_NORM_EPSILON)
    bias = params["norm"]["bias"] - gain * stats["norm"]["mean"]
    return Convolution(params["conv"]["kernel"] * gain, bias, activation, stride)


def _norm(design: TransformerDesign, params: Tree, name: str) -> Callable[[np.ndarray], np.ndarray]:
    arrays = params.get(name, {})  # SigLIP's pooling block has no norm before its attention
    return lambda x: layers.layer_norm(x, **arrays, epsilon=design.epsilon)


class _Block:
    def __init__(self, design: TransformerDesign, params: Tree) -> None:
        def scaled(layer: str, scale: str) -> Dense:
            return Dense(**{leaf: x * params.get(scale, 1) for leaf, x in params[layer].items()})

        self._heads = design.heads
        self.attention_norm, self._mlp_norm = (
            _norm(design, params, name) for name in ("attention_norm", "mlp_norm")
        )
        self._query, self._key, self._value = (
            Dense(**params[name]) for name in ("query", "key", "value")
        )
        gelu = Activation.TANH_GELU if design.tanh_gelu else Activation.GELU
        self._expand = Dense(**params["expand"], activation=gelu)
        self._merge = scaled("merge", "attention_scale")
        self._contract = scaled("contract", "mlp_scale")

    def attend(self, queries: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        keys, values = self._key(tokens), self._value(tokens)
        return layers.attend(self._query(queries), keys, values, self._heads)

    def finish(self, x: np.ndarray | None, heads: np.ndarray) -> np.ndarray:
        x = self._merge(heads, x)
        return self._contract(self._expand(self._mlp_norm(x)), x)


class FrozenTransformer:
    """Gives the features, and then the design's `head_columns`."""

    @staticmethod
    def fits(design: TransformerDesign) -> bool:
        return design.width // design.heads % MULTIPLE == design.hidden % MULTIPLE == 0

    def __init__(self, design: TransformerDesign, variables: Tree) -> None:
        params, self._design = variables["params"], design
        self._patches = Dense(**params["patches"])
        self._positions = functools.cache(functools.partial(resize_positions, params["positions"]))
        self._blocks = [_Block(design, params[f"block{i}"]) for i in range(design.depth)]
        self._norm = _norm(design, params, "norm")
        self._pool = _Block(design, params["pool"]) if design.pooling == "probe" else None
        # The mean of the patches needs neither.
        self._token = params.get("class_token", params.get("probe", np.float32(0)))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        design, patches = self._design, cut_patches(images, self._design.patch)
        count, rows, columns, _ = patches.shape
        token = np.broadcast_to(self._token, (count, 1, design.width))
        x = self._patches(patches.reshape(count, rows * columns, -1))
        x += self._positions(rows, columns)
        if design.has_class_token:
            x = np.concatenate([token, x], 1)
        for block in self._blocks:
            normed = block.attention_norm(x)
            if block is self._blocks[-1] and design.pooling == "class":
                x = x[:, :1]  # no other token is read again
            attended = block.attend(normed[:, : x.shape[1]], normed)
            inner = [x[:, 0], attended[:, 0]]
            x = block.finish(x, attended)
        x = self._norm(x)
        if design.pooling == "mean":
            return x.mean(1)
        if self._pool:
            return self._pool.finish(None, self._pool.attend(token, x))[:, 0]
        parts = [x[:, 0], x[:, 1:].mean(1)] if design.pooling == "class_and_mean" else [x[:, 0]]
        return np.concatenate(parts + inner, 1)


class FrozenTextTower:
    def __init__(self, design: TransformerDesign, variables: Tree) -> None:
        params = variables["params"]
        self._tokens, self._positions = params["tokens"]["embedding"], params["positions"]
        self._blocks = [_Block(design, params[f"block{i}"]) for i in range(design.depth)]
        self._norm = _norm(design, params, "norm")
        self._projection = Dense(**params["projection"])

    def __call__(self, tokens: np.ndarray) -> np.ndarray:
        x = self._tokens[tokens] + self._positions
        for block in self._blocks:
            normed = block.attention_norm(x)
            if block is self._blocks[-1]:
                x = x[:, -1:]  # no other token is read again
            x = block.finish(x, block.attend(normed[:, -x.shape[1] :], normed))
        return self._projection(self._norm(x))[:, 0]
