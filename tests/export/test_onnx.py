"""Exported files, against Pillow and against the networks' own results."""

import dataclasses
import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from PIL import Image

import sbias
from sbias.classifiers import onnx_files
from sbias.core.features import Unchanged
from sbias.core.predictor import Predictor
from sbias.data.framing import Framing, White
from sbias.data.own.images.decoding import framed
from sbias.errors import UserError
from sbias.export.onnx import pipeline, resizing
from sbias.host import onnx_sessions
from sbias.host.onnx_graph import Graph, Port, int64
from sbias.models.cnn import CNN
from sbias.models.network import Network
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.weights import find_weights
from sbias.models.resnet import ResNet
from sbias.models.vit import ViT
from sbias.trained import Model
from tests.export.runtime import run_file
from tests.models import transformers_names

CLASSES = ("cat", "dog", "größer")
FRAMING = Framing(16, 16, 19, "bicubic", rounds_crop=True)


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def model_of(module, framing=FRAMING, shape=None, spread=0.3):
    """With random variables, which need no compiling."""
    shape, random = shape or (*framing.shape, 3), np.random.default_rng(0)

    def draw(path, x):
        is_positive = path[-1].key in ("var", "scale")
        values = (
            random.uniform(0.7, 1.3, x.shape) if is_positive else random.normal(0, spread, x.shape)
        )
        return values.astype(np.float32)

    shapes = jax.eval_shape(module.init, jax.random.key(0), np.zeros((1, *shape), np.float32))
    variables = jax.tree.map_with_path(draw, dict(shapes))
    return Model(Predictor(CLASSES, shape, framing, {}, 0, sbias.Tunable(module), variables))


def check_agrees(model, path):
    model.export(path)
    batches = [noise(2, 41, 30, 3) // np.uint8([1, 2, 4]), noise(1, 7, 12, 3)]
    found = np.concatenate([run_file(path, batch) for batch in batches])
    np.testing.assert_allclose(found, model.predict_proba([*batches[0], *batches[1]]), atol=2e-5)
    assert np.ptp(found, axis=0).max() > 5e-4  # or it would agree whatever it read


def operators(graph):
    inner = (each.g for node in graph.node for each in node.attribute if each.HasField("g"))
    return [node.op_type for node in graph.node] + [op for g in inner for op in operators(g)]


@pytest.mark.parametrize("name", ["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"])
@pytest.mark.parametrize(
    "framing",
    [Framing(12, 16), FRAMING, Framing(14, 14, 17), Framing(14, 14, 11), Framing(9, 14, (12, 21))],
    ids=str,
)
def test_images_are_resized_exactly_as_by_pillow(framing, name):
    framing, graph = dataclasses.replace(framing, filter=name), Graph()
    result = resizing.framer(graph, "image", framing)(graph, graph.add("Gather", "image", int64(0)))
    content = graph.serialised([Port("image", np.uint8)], Port(result, np.uint8))
    session = onnx_sessions.session(content, ["CPUExecutionProvider"], threads=1)
    for size in [(1, 1), (12, 16), (200, 3), (3, 200), *noise(12, 2) // 3 + 1]:
        images = noise(1, *size, 3)
        expected = framed(Image.fromarray(images[0]), framing)
        np.testing.assert_array_equal(session.run(None, {"image": images})[0], expected)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model = model_of(CNN(3, (4, 4), "max_pool", "average", batch_norm=True))
    check_agrees(model, path := tmp_path_factory.mktemp("onnx") / "model.onnx")
    return model, path


def test_the_file_keeps_its_contract(exported):
    file = onnx.load(exported[1])
    onnx.checker.check_model(file, full_check=True)
    assert [each.domain for each in file.opset_import] == [""]
    assert json.loads({p.key: p.value for p in file.metadata_props}["classes"]) == list(CLASSES)
    assert [operators(file.graph).count(name) for name in ("Conv", "MaxPool", "Relu")] == [2, 2, 2]
    assert run_file(exported[1], noise(0, 5, 5, 3)).shape == (0, 3)


def test_sbias_judges_the_file_without_stated_preprocessing(exported):
    model, path = exported
    images = [Image.fromarray(noise(*size, 3)) for size in ((30, 50), (9, 9))]
    scorer = onnx_files.scorer(path, "", onnx_files.Stated())
    np.testing.assert_allclose(scorer.run(images), model.predict_proba(images), atol=2e-5)
    assert tuple(scorer.names) == CLASSES


def test_nothing_is_overwritten_unasked(exported, tmp_path):
    model, path = exported[0], tmp_path / "model.onnx"
    path.write_text("mine")
    with pytest.raises(UserError, match="overwrite=True"):
        model.export(path)
    with pytest.raises(UserError, match="is a folder"):
        model.export(tmp_path, overwrite=True)
    assert path.read_text() == "mine"
    model.export(path, overwrite=True)
    assert path.read_bytes() == exported[1].read_bytes()


def test_a_file_that_disagrees_never_appears(exported, tmp_path, monkeypatch):
    other = pipeline.serialised(model_of(CNN(3, (2,)))._predictor)
    monkeypatch.setattr(pipeline, "serialised", lambda _: other)
    with pytest.raises(UserError, match="would differ"):
        exported[0].export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


class Sorting(nn.Module):
    def __call__(self, images, train=False):
        return jnp.sort(images.reshape(len(images), -1))[:, :3]


def test_an_unknown_operation_is_named(tmp_path):
    with pytest.raises(UserError, match="it uses sort, which"):
        model_of(Sorting()).export(tmp_path / "model.onnx")


def test_a_model_of_embeddings_takes_them(tmp_path):
    model, rows = model_of(Network(Unchanged(), 3), None, (5,)), noise(4, 5) / np.float32(99)
    model.export(tmp_path / "model.onnx")
    found = run_file(tmp_path / "model.onnx", rows, "features")
    np.testing.assert_allclose(found, model.predict_proba(rows), atol=1e-6)


class Flaxen(nn.Module):
    """What users write."""

    @nn.compact
    def __call__(self, images, train=False):
        x = nn.silu(nn.GroupNorm(2)(nn.Conv(4, (3, 3), (2, 1))(images[:, ::-1])))
        x = nn.Conv(4, (3, 2), kernel_dilation=2, feature_group_count=2)(x)
        x = nn.avg_pool(nn.leaky_relu(x), (2, 2), (2, 2), "SAME")
        x = nn.max_pool(nn.elu(x), (3, 3), (1, 2), "SAME").reshape(len(x), -1, 4)
        x = nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(nn.softplus(x))) + nn.relu6(x)
        x = nn.glu(nn.remat(nn.Dense)(6)(nn.Dropout(0.5, deterministic=True)(x)))
        return nn.log_softmax(jnp.clip(x, -2, 2).max(1) + x.std(1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "spread"),
    [
        (CNN(3, (4, 4)), 0.2),
        (CNN(3, (4, 4, 4), "max_pool", readout_bias=False), 0.3),
        (CNN(3, (4,), batch_norm=True, convolution="patches"), 0.1),
        (ResNet(3, 18, 4), 0.1),
        (ResNet(3, 50, 4), 0.17),
        (ViT(3, patch=(4, 8), last_residual=True), 0.3),
        (Flaxen(), 0.5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_networks_agree(module, spread, tmp_path):
    check_agrees(model_of(module, spread=spread), tmp_path / "model.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["vit", "dinov2", "siglip"])
def test_fine_tuned_transformers_agree(family, tmp_path):
    folder = transformers_names.save(tmp_path, family, transformers_names.random_state(family))
    module = Network(Pretrained(find_weights(str(folder)), size=(20, 24)), 3)
    check_agrees(model_of(module, spread=0.15), tmp_path / "model.onnx")


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{"channels": "2,0,1"}, {"channels": "1"}, {"white": White(byte=200)}], ids=str
)
def test_bands_and_levels_are_those_of_training(changes, tmp_path):
    model = model_of(CNN(3, (4,)), dataclasses.replace(FRAMING, **changes), spread=0.1)
    check_agrees(model, tmp_path / "model.onnx")
