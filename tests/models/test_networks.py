import flax.linen as nn
import jax
import numpy as np
import pytest

from sbias.errors import UserError
from sbias.models.cnn import CNN
from sbias.models.resnet import ResNet

IMAGES = np.random.default_rng(0).random((4, 14, 14, 3), np.float32)


def shapes(model, images=IMAGES):
    return jax.eval_shape(model.init, jax.random.key(0), images)


def random_variables(model, images=IMAGES):
    rng = np.random.default_rng(1)
    variables = jax.tree.map(
        lambda leaf: rng.normal(0, 0.4, leaf.shape).astype(np.float32), shapes(model, images)
    )
    return {k: jax.tree.map(np.abs, v) if k == "batch_stats" else v for k, v in variables.items()}


def norm(name):
    return nn.BatchNorm(use_running_average=False, momentum=0.9, name=name)


class TextbookCNN(nn.Module):
    like: CNN

    @nn.compact
    def __call__(self, x):
        like, pool = self.like, self.like.downsample == "max_pool"
        for i, width in enumerate(like.widths, 1):
            x = nn.Conv(width, (3, 3), 2 - pool, 1, use_bias=not like.batch_norm, name=f"conv{i}")(
                x
            )
            x = norm(f"norm{i}")(x) if like.batch_norm else x
            x = nn.max_pool(x, (2, 2), (2, 2)) if pool else x
            x = nn.LayerNorm(name=f"layer_norm{i}")(x) if like.layer_norm else x
            x = getattr(nn, like.activation)(x)
        flat = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
        return nn.Dense(2, name="readout")(x.mean((1, 2)) if like.readout == "average" else flat)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"downsample": "max_pool", "readout": "average"},
        {"downsample": "max_pool", "batch_norm": True},
        {"downsample": "max_pool", "layer_norm": True, "activation": "gelu"},
    ],
)
def test_the_cnn_equals_one_of_stock_flax_layers(options):
    model = CNN(widths=(4, 6), **options)
    variables, mutable = random_variables(model), ["batch_stats"]
    ours = jax.jit(lambda v: model.apply(v, IMAGES, train=True, mutable=mutable))(variables)
    theirs = jax.jit(lambda v: TextbookCNN(model).apply(v, IMAGES, mutable=mutable))(variables)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, theirs)


@pytest.mark.parametrize(("depth", "published"), [(18, 11_689_512), (34, 21_797_672)])
def test_resnets_have_the_parameter_counts_of_the_imagenet_models(depth, published):
    params = shapes(ResNet(outputs=1000, depth=depth))["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == published


def test_resnet_18_equals_a_literal_version():
    images = np.random.default_rng(0).random((4, 28, 28, 3), np.float32)
    model = ResNet(width=2)
    variables = random_variables(model, images)

    def layer(x, p, stride):
        kernel = p["conv"]["kernel"]
        margin = [(len(kernel) // 2,) * 2] * 2
        x = jax.lax.conv_general_dilated(
            x, kernel, (stride,) * 2, margin, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        x = (x - x.mean((0, 1, 2))) / (x.var((0, 1, 2)) + 1e-5) ** 0.5
        return x * p["norm"]["scale"] + p["norm"]["bias"]

    def literal(params):
        x = nn.max_pool(nn.relu(layer(images, params["stem"], 2)), (3, 3), (2, 2), [(1, 1)] * 2)
        for stage in range(1, 5):
            for block in (1, 2):
                p, halves = params[f"stage{stage}_block{block}"], stage > 1 and block == 1
                y = layer(nn.relu(layer(x, p["first"], 1 + halves)), p["second"], 1)
                x = nn.relu(y + (layer(x, p["shortcut"], 2) if halves else x))
        return x.mean((1, 2)) @ params["readout"]["kernel"] + params["readout"]["bias"]

    ours, _ = jax.jit(lambda v: model.apply(v, images, train=True, mutable=True))(variables)
    np.testing.assert_allclose(ours, jax.jit(literal)(variables["params"]), atol=2e-3)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: CNN(widths=()), "at least one layer"),
        (lambda: CNN(readout="mean"), "flatten or average"),
        (lambda: CNN(downsample="pool"), "stride or max_pool"),
        (lambda: ResNet(depth=20), "18, 34 or 50"),
        (lambda: shapes(CNN(widths=(2,) * 5, downsample="max_pool")), "too small"),
    ],
)
def test_impossible_networks_are_refused(build, cause):
    with pytest.raises(UserError, match=cause):
        build()
