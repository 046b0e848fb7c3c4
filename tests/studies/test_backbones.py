import jax
import numpy as np
import pytest

from sbias import defaults
from sbias.core.backbones import Backbone
from sbias.data.catalog import load_sources
from sbias.errors import UserError
from sbias.models.network import Network

OWN = """
import flax.linen as nn

class Mine(nn.Module):
    @nn.compact
    def __call__(self, images, train=False):
        return nn.BatchNorm(not train)(nn.Dense(5)(images.reshape(len(images), -1)))

class Maps(nn.Module):
    def __call__(self, images, train=False):
        return images

class Untrained(nn.Module):
    def __call__(self, images):
        return images

class Plain:
    pass
"""


@pytest.fixture(scope="module")
def source():
    return load_sources(["color_mnist"], max_train=8, max_test=8).sources["color_mnist"]


def model(backbone, **fields):
    config = defaults.backbone_config()
    config.update(backbone=backbone, **fields)
    return Backbone.of(config)


@pytest.mark.parametrize(("name", "features"), [("cnn", 4 * 4 * 64), ("{}:Mine", 5)])
def test_a_backbone_goes_into_a_network(name, features, source, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    config = model(name.format(tmp_path / "own.py"))
    backbone = config.to_train(source)
    network, images = Network(backbone, 3), np.zeros((2, 28, 28, 3), np.float32)
    logits, variables = jax.eval_shape(network.init_with_output, jax.random.key(0), images)
    assert logits.shape == (2, 3)
    assert variables["params"]["readout"]["kernel"].shape == (features, 3)
    assert {network} == {Network(config.to_train(source), 3)}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("resnet19", "Unknown model.backbone"),
        ("{}:Maps", r"must give \(batch, features\)"),
        ("{}:Untrained", "TypeError.*train"),
        ("{}:Plain", "it gives a Plain"),
    ],
)
def test_unusable_backbones_are_refused(name, cause, source, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    with pytest.raises(UserError, match=cause):
        model(name.format(tmp_path / "own.py")).to_train(source)
