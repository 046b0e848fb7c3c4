"""The features of many images or texts, by the fastest way that this machine has."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from sbias.backend import usable_cores
from sbias.host import compute
from sbias.models.kernels import frozen_layers
from sbias.models.kernels.frozen_networks import FrozenResNet, FrozenTextTower, FrozenTransformer
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.text_tower import TextTower
from sbias.models.pretrained.transformer import Transformer, TransformerDesign
from sbias.models.pretrained.weights import Weights

# NumPy images (n, H, W, C), as uint8 or as floats in [0, 1] -> float32 (n, features), for any n.
Extractor = Callable[[np.ndarray], np.ndarray]
_FROZEN: dict[str, Any] = {"resnet": FrozenResNet, "vit": FrozenTransformer}
_BATCH = 32
_CORE_PIXELS = 2 * 224 * 224  # in a batch, for each core: their maps stay in the cache
_CORE_TEXTS = 4


def extractor(backbone: nn.Module, variables: dict[str, Any], heads: bool = False) -> Extractor:
    """`heads` appends a pretrained backbone's `head_columns`, which `last_heads` reads."""
    if not isinstance(backbone, Pretrained):
        return _compiled(functools.partial(_features, backbone), variables, lambda _: _BATCH)
    if backbone.size:
        extract = extractor(backbone.clone(size=None), variables, heads)
        return lambda images: extract(np.asarray(backbone.resized(_unit_floats(images))))
    weights = backbone.weights
    on_cpu = _on_cpu()
    if on_cpu and _FROZEN[weights.design.name].fits(weights.design) and frozen_layers.library():
        return _fused(weights, variables, weights.features + (weights.head_columns if heads else 0))
    # Outside a compiled loop, XLA's own convolution is fast, and far quicker to compile.
    native = backbone.clone(convolution="native")

    def batch(images: np.ndarray) -> int:
        return min(_BATCH, usable_cores() * _per_core(images)) if on_cpu else _BATCH

    return _compiled(functools.partial(_pretrained_features, native, heads), variables, batch)


def has_8_bit_tokens() -> bool:
    return _on_cpu()


def token_extractor(weights: Weights, side: int) -> Extractor:
    """A transformer's patch tokens, (n, patches, width), for square images of this side.

    On a CPU its matrix products have 8 bits, which is enough to compare patches with each other.
    """
    design, params = weights.design, weights.read()["params"]
    assert isinstance(design, TransformerDesign)
    mean, std = np.array([weights.mean, weights.std], np.float32)
    if not has_8_bit_tokens():
        apply = functools.partial(_patch_tokens, design)
        compiled = _compiled(apply, {"params": params}, lambda _: _BATCH)
        return lambda images: compiled((_unit_floats(images) - mean) / std)
    from sbias.models.pretrained import quantised  # onnx is slow to import

    tokens = quantised.patch_tokens(design, params, (side, side))
    return _on_all_cores(lambda x: tokens((_unit_floats(x[0]) - mean) / std)[None], lambda _: 1)


def text_extractor(tower: TextTower, variables: dict[str, Any]) -> Extractor:
    """Reads (n, length) token numbers in place of images."""
    design = tower.design
    fits = FrozenTransformer.fits(design.blocks) and design.features % frozen_layers.MULTIPLE == 0
    if _on_cpu() and fits and frozen_layers.library():
        return _on_all_cores(FrozenTextTower(design.blocks, variables), lambda _: _CORE_TEXTS)
    return _compiled(functools.partial(_text_features, tower), variables, lambda _: _BATCH)


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu" and compute.for_cpu()


def _per_core(images: np.ndarray) -> int:
    return max(1, _CORE_PIXELS // (images.shape[1] * images.shape[2]))


def _unit_floats(images: np.ndarray) -> np.ndarray:
    return images / np.float32(255) if images.dtype == np.uint8 else images


def _fused(weights: Weights, variables: dict[str, Any], columns: int) -> Extractor:
    name = weights.design.name
    arrays = {collection: jax.device_get(tree[name]) for collection, tree in variables.items()}
    network = _FROZEN[name](weights.design, arrays)
    mean, std = np.array([weights.mean, weights.std], np.float32)
    return _on_all_cores(lambda x: network((_unit_floats(x) - mean) / std)[:, :columns], _per_core)


def _on_all_cores(features: Extractor, per_core: Callable[[np.ndarray], int]) -> Extractor:
    """Each core takes a few inputs through the whole network, so that no core waits for another."""
    threads = ThreadPoolExecutor(usable_cores())
    # Once glibc has freed a block this large, it keeps smaller ones rather than unmapping them.
    np.empty(31 << 20, np.uint8)

    def extract(inputs: np.ndarray) -> np.ndarray:
        size = min(per_core(inputs), -(-len(inputs) // usable_cores()))
        batches = np.split(np.asarray(inputs), range(size, len(inputs), size))
        return np.concatenate(list(threads.map(features, batches)))

    return extract


def _compiled(
    features: Callable[..., jax.Array],
    variables: dict[str, Any],
    batch: Callable[[np.ndarray], int],
) -> Extractor:
    """In padded batches of one size, so that it compiles once."""
    variables = jax.device_put(variables)

    def extract(images: np.ndarray) -> np.ndarray:
        count, size = len(images), batch(images)
        batches = (
            _unit_floats(images[np.arange(start, start + size) % count])
            for start in range(0, count, size)
        )
        return np.concatenate([features(variables, each) for each in batches])[:count]

    return extract


@functools.partial(jax.jit, static_argnums=0)
def _features(backbone: nn.Module, variables: dict[str, Any], images: jax.Array) -> Any:
    return backbone.apply(variables, images, train=False)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _pretrained_features(
    backbone: Pretrained, heads: bool, variables: dict[str, Any], images: jax.Array
) -> Any:
    with jax.default_matmul_precision("float32"):  # features are cached across precisions
        return backbone.apply(variables, images, heads=heads)


@functools.partial(jax.jit, static_argnums=0)
def _patch_tokens(design: TransformerDesign, variables: dict[str, Any], images: jax.Array) -> Any:
    with jax.default_matmul_precision("float32"):
        return Transformer(design).apply(variables, images, patches=True)


@functools.partial(jax.jit, static_argnums=0)
def _text_features(tower: TextTower, variables: dict[str, Any], tokens: jax.Array) -> Any:
    with jax.default_matmul_precision("float32"):
        return tower.apply(variables, tokens)
