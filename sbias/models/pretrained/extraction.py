"""The features of many images or texts: through ONNX Runtime on a CPU, else through XLA."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sbias.backend import usable_cores
from sbias.host import compute
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.text_tower import TextTower
from sbias.models.pretrained.transformer import Transformer, TransformerDesign
from sbias.models.pretrained.weights import Weights

# NumPy images (n, H, W, C), as uint8 or as floats in [0, 1] -> float32 (n, features), for any n.
Extractor = Callable[[np.ndarray], np.ndarray]
DEVICE_BATCH = 32
_CORE_PIXELS = 224 * 224  # in a batch, for each core: their maps stay in the cache
_CORE_TEXTS = 4


def batches(positions: np.ndarray) -> list[np.ndarray]:
    """As many images as an extractor should get at a time, so that no core or device is idle."""
    size = max(DEVICE_BATCH * len(_devices()), 4 * usable_cores() if _on_cpu() else 0)
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def extractor(backbone: nn.Module, variables: dict[str, Any], heads: bool = False) -> Extractor:
    """`heads` appends a pretrained backbone's `head_columns`, which `last_heads` reads."""
    if not isinstance(backbone, Pretrained):
        return _compiled(functools.partial(_features, backbone), variables)
    if backbone.size:
        extract = extractor(backbone.clone(size=None), variables, heads)
        return lambda images: extract(np.asarray(backbone.resized(_unit_floats(images))))
    if not _on_cpu():
        native = backbone.clone(convolution="native")
        return _compiled(functools.partial(pretrained_features, native, heads), variables)
    from sbias.models.pretrained import onnx_networks  # onnx is slow to import

    weights, design = backbone.weights, backbone.weights.design
    arrays = {kind: jax.device_get(tree[design.name]) for kind, tree in variables.items()}
    if isinstance(design, TransformerDesign):
        network = onnx_networks.transformer(design, arrays)
    else:
        network = onnx_networks.resnet(arrays)
    columns = weights.features + (weights.head_columns if heads else 0)
    return _on_all_cores(lambda x: network(_normalised(weights, x))[:, :columns], _per_core)


def has_8_bit_tokens() -> bool:
    """Whatever `runtime.path` says, since results depend on it."""
    return jax.default_backend() == "cpu"


def token_extractor(weights: Weights) -> Extractor:
    """A transformer's features and then its patch tokens, as (n, rows, width).

    On a CPU its matrix products have 8 bits, which is enough to compare patches with each other.
    """
    design, variables = weights.design, weights.read()
    assert isinstance(design, TransformerDesign)
    if not has_8_bit_tokens():
        return _compiled(functools.partial(patch_tokens, weights), variables)
    from sbias.models.pretrained import onnx_networks

    network = onnx_networks.tokens(design, variables)
    return _on_all_cores(lambda x: network(_normalised(weights, x)), lambda _: 1)


def text_extractor(tower: TextTower, variables: dict[str, Any]) -> Extractor:
    """Reads (n, length) token numbers in place of images."""
    if not _on_cpu():
        return _compiled(functools.partial(text_features, tower), variables)
    from sbias.models.pretrained import onnx_networks

    network = onnx_networks.text_tower(tower.design.blocks, variables)
    return _on_all_cores(network, lambda _: _CORE_TEXTS)


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu" and compute.for_cpu()


def _devices() -> list[Any]:
    """On a CPU, one device uses every core."""
    return compute.devices()[:1] if _on_cpu() else compute.devices()


def _per_core(images: np.ndarray) -> int:
    return max(1, _CORE_PIXELS // (images.shape[1] * images.shape[2]))


def _unit_floats(images: Any) -> Any:
    return images / np.float32(255) if images.dtype == np.uint8 else images


def _normalised(weights: Weights, images: Any) -> Any:
    # As whole rows, since NumPy is slow to broadcast over an axis of three.
    mean, std = np.array([[weights.mean], [weights.std]], np.float32).repeat(images.shape[2], 1)
    return (_unit_floats(images) - mean) / std


def _on_all_cores(features: Extractor, per_core: Callable[[np.ndarray], int]) -> Extractor:
    """Each core takes a few inputs through the whole network, so that no core waits for another."""
    threads = ThreadPoolExecutor(usable_cores())

    def extract(inputs: np.ndarray) -> np.ndarray:
        size = min(per_core(inputs), -(-len(inputs) // usable_cores()))
        parts = np.split(np.asarray(inputs), range(size, len(inputs), size))
        return np.concatenate(list(threads.map(features, parts)))

    return extract


def _compiled(features: Callable[..., jax.Array], variables: dict[str, Any]) -> Extractor:
    """In padded batches of one size, so that it compiles once. The devices share each batch."""
    mesh = Mesh(np.array(_devices()), ("images",))
    variables = jax.device_put(variables, NamedSharding(mesh, PartitionSpec()))
    size, divided = DEVICE_BATCH * mesh.size, NamedSharding(mesh, PartitionSpec("images"))

    def extract(images: np.ndarray) -> np.ndarray:
        count = len(images)
        padded = (images[np.arange(at, at + size) % count] for at in range(0, count, size))
        computed = [features(variables, jax.device_put(each, divided)) for each in padded]
        return np.concatenate(computed)[:count]

    return extract


@functools.partial(jax.jit, static_argnums=0)
def _features(backbone: nn.Module, variables: dict[str, Any], images: jax.Array) -> Any:
    return backbone.apply(variables, _unit_floats(images), train=False)


@functools.partial(jax.jit, static_argnums=(0, 1))
def pretrained_features(
    backbone: Pretrained, heads: bool, variables: dict[str, Any], images: jax.Array
) -> Any:
    with jax.default_matmul_precision("float32"):  # features are cached across precisions
        return backbone.apply(variables, _unit_floats(images), heads=heads)


@functools.partial(jax.jit, static_argnums=0)
def patch_tokens(weights: Weights, variables: dict[str, Any], images: jax.Array) -> Any:
    assert isinstance(weights.design, TransformerDesign)
    with jax.default_matmul_precision("float32"):
        return Transformer(weights.design).apply(
            variables, _normalised(weights, images), patches=True
        )


@functools.partial(jax.jit, static_argnums=0)
def text_features(tower: TextTower, variables: dict[str, Any], tokens: jax.Array) -> Any:
    with jax.default_matmul_precision("float32"):
        return tower.apply(variables, tokens)
