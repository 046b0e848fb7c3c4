"""Models in files: ONNX, Hugging Face's folders, and those that sbias saved."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from safetensors.numpy import load_file, save_file
from scipy import special

import sbias
from sbias.errors import UserError
from tests.classifiers import samples
from tests.classifiers.samples import frame, load, noise
from tests.models import torch_names, transformers_names

SAVED = Path(__file__).parents[1] / "export" / "format_1"
STATED = {"input.resize": "stretch", "input.white": 1, "input.mean": 0.5, "input.std": 0.25}


@pytest.fixture(scope="module")
def data():
    return samples.source(frame(12, ("blue", "green", "red")))


def channel_means(folder, shape, kind=TensorProto.FLOAT, classes=("red", "green", "blue")):
    """A network whose logits are the mean of each channel."""
    nodes = [
        helper.make_node("Cast", ["image"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats"], ["y"], axes=[2, 3] if shape[1] == 3 else [1, 2]),
    ]
    inputs = [helper.make_tensor_value_info("image", kind, shape)]
    graph = helper.make_graph(nodes, "", inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {"classes": json.dumps(classes)} if classes else {})
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def test_an_export_of_sbias_needs_no_fields_and_gets_whole_images(data, tmp_path):
    model = load(channel_means(tmp_path, ["n", "h", "w", 3], TensorProto.UINT8), data)
    images = [noise(30, 20), noise(7, 9)]
    expected = special.softmax([np.mean(image, (0, 1))[::-1] for image in images], 1)
    np.testing.assert_allclose(model.probabilities(images)[:, :3], expected, atol=1e-4)
    assert model.title == "your model `model.onnx`"


@pytest.mark.parametrize("shape", [["n", 3, 8, 8], [4, 8, 8, 3], [1, 3, "h", "w"]])
def test_the_stated_preprocessing_is_applied(data, tmp_path, shape):
    mean, image = (100, 110, 120), noise(20, 10)
    fields = {"resize": 10, "size": 8, "white": 255, "mean": mean, "std": 50, "bgr": True}
    model = load(channel_means(tmp_path, shape), data, input=fields)
    logits = (np.asarray(image)[1:9, 6:14, ::-1].mean((0, 1)) - mean) / 50
    found = model.probabilities([image])[0, :3]
    np.testing.assert_allclose(found, special.softmax(logits)[::-1], atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "fields", "message"),
    [
        (["n", 3, "h", "w"], {}, r"(?s)input\.resize=.*size=.*white=.*mean=.*std="),
        (["n", 3, 8, 8], STATED | {"input.white": 0}, r"overrides:\n  --config.model.input.white"),
        (["n", 3, 8, 8], STATED | {"input.mean": 120}, "white=255"),
        (["n", 3, 8, 8], STATED | {"input.mean": "red"}, "takes numbers"),
        (["n", 3, 8, 8], STATED | {"input.std": (1, 2)}, "one for each channel"),
        (["n", 3, 8, 8], STATED | {"input.size": 9}, "another size"),
        (["n", 3, 8, 8], STATED | {"input.resize": 4}, "at least 8"),
        (["n", 3, 8, 8], STATED | {"input.resize": "none"}, "failed on an input of shape"),
        (["n", 8, 8, 5], STATED, "1 or 3 channels"),
    ],
)
def test_preprocessing_is_never_guessed(data, tmp_path, shape, fields, message):
    with pytest.raises(UserError, match=message):
        load(channel_means(tmp_path, shape), data, **fields)


def test_bytes_without_class_names_are_no_export_of_sbias(data, tmp_path):
    with pytest.raises(UserError, match=r"input\.resize="):
        load(channel_means(tmp_path, ["n", "h", "w", 3], TensorProto.UINT8, ()), data)


def test_the_names_of_a_model_are_matched_or_refused(data, tmp_path):
    def order(names, source=data):
        path = channel_means(tmp_path, ["n", 3, 8, 8], classes=names)
        return load(path, source, **STATED).order.classes.tolist()

    assert order(["Red", "verdant, green", "BLUE"]) == [2, 1, 0]
    assert order(["LABEL_0", "LABEL_1", "LABEL_2"]) == [0, 1, 2]
    with pytest.raises(UserError, match=r"does not name: 'green'.*data\.names"):
        order(["red", "lime", "blue"])
    stated = samples.source(frame(12, data.class_names), classes=("red", "green", "blue"))
    assert [stated.class_names[i] for i in order(["r", "g", "b"], stated)] == [
        "red",
        "green",
        "blue",
    ]
    with pytest.raises(UserError, match="another order"):
        order(["blue", "green", "red"], stated)


@pytest.mark.parametrize(
    ("name", "message"), [("model.onnx", "cannot open"), ("model.pt", "wrap it in a function")]
)
def test_a_file_that_cannot_be_run(data, tmp_path, name, message):
    (tmp_path / name).write_bytes(b"weights")
    with pytest.raises(UserError, match=message):
        load(tmp_path / name, data)


def test_a_resnet_of_hugging_face_with_more_classes(data, tmp_path):
    state = torch_names.random_state(18)
    state |= {"fc.weight": state["fc.weight"][:4], "fc.bias": np.arange(4, dtype=np.float32)}
    save_file(state, tmp_path / "model.safetensors")
    inputs = {"input_size": [3, 16, 16], "crop_pct": 1.0}
    config = {"architecture": "resnet18", "label_names": ["red", "pink", "blue", "green"]}
    (tmp_path / "config.json").write_text(json.dumps(config | {"pretrained_cfg": inputs}))
    image = noise(32, 16)
    features = torch_names.features(state, np.asarray(image)[None, :, 8:24] / 255)
    expected = special.softmax(features @ state["fc.weight"].T + state["fc.bias"])[:, [2, 3, 0, 1]]
    np.testing.assert_allclose(load(tmp_path, data).probabilities([image]), expected, atol=1e-4)


def test_a_folder_that_sbias_cannot_run_says_to_wrap_it(data, tmp_path):
    transformers_names.save(tmp_path, "vit", transformers_names.random_state("vit"))
    with pytest.raises(UserError, match="no classifier layer"):
        load(tmp_path, data)
    layers = {f"classifier.{n}.weight": np.eye(64, dtype=np.float32) for n in (0, 2)}
    file = tmp_path / "model.safetensors"
    save_file(load_file(file) | layers, file)
    with pytest.raises(UserError, match=r"not one linear layer.*wrap it"):
        load(tmp_path, data)
    (tmp_path / "config.json").write_text('{"model_type": "convnext"}')
    with pytest.raises(UserError, match=r"convnext.*wrap it in a function"):
        load(tmp_path, data)


def test_a_saved_model_as_a_folder_or_an_object():
    model = sbias.load_model(SAVED / "model")
    source = samples.source(frame(12, model.class_names))
    images = [noise(30, 20), *samples.pictures(source)]
    for given in (model, SAVED / "model"):
        found = load(given, source).probabilities(images)[:, :-1]
        order = [source.class_names.index(name) for name in model.class_names]
        np.testing.assert_allclose(found[:, order], model.predict_proba(images), atol=1e-6)


def test_the_code_in_a_saved_model_does_not_run_unasked(data, tmp_path):
    with pytest.raises(UserError, match="trust_code=True"):
        load(shutil.copytree(SAVED / "own_code", tmp_path / "model"), data)
