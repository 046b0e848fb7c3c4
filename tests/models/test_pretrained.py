import hashlib
import json
import os
import pickle
import sys
import types
import zipfile

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from sbias.core.backbones import Backbone
from sbias.errors import UserError
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.weights import find_weights
from tests.models import torch_names

IMAGES = np.random.default_rng(0).random((2, 33, 40, 3), np.float32)


def saved(state, folder):
    save_file(state, folder / "model.safetensors")
    return str(folder / "model.safetensors")


def test_resnet_50_computes_pytorchs_definition(tmp_path):
    state = torch_names.random_state(50)
    model = Pretrained(find_weights(saved(state, tmp_path)), "native")
    expected = torch_names.features(state, IMAGES)
    assert np.abs(expected[0] - expected[1]).max() > 0.01
    ours = jax.jit(model.apply)(model.read_variables(), IMAGES)
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)


def test_init_gives_the_weights_without_compiling_them_in(tmp_path):
    state = torch_names.random_state(18)
    model = Pretrained(find_weights(saved(state, tmp_path)), "native")
    keys = jax.random.split(jax.random.key(0), 2)
    traced = jax.jit(jax.vmap(lambda key: model.init(key, IMAGES[:1, :4, :4]))).trace(keys)
    assert sum(np.size(constant) for constant in traced.jaxpr.consts) < 100
    jax.tree.map(
        lambda ours, stored: np.testing.assert_array_equal(ours, [stored, stored]),
        traced.lower().compile()(keys),
        model.read_variables(),
    )


def test_prefixed_half_precision_weights_are_read(tmp_path):
    state = torch_names.random_state(18)
    halved = {f"module.{name}": array.astype(jnp.bfloat16) for name, array in state.items()}
    stem = find_weights(saved(halved, tmp_path)).read()["params"]["stem"]["conv"]["kernel"]
    assert stem.dtype == np.float32
    np.testing.assert_allclose(stem.transpose(3, 2, 0, 1), state["conv1.weight"], rtol=1e-2)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"conv1.weight": None}, "holds no ResNet"),
        ({"layer3.1.bn2.running_var": None}, "lacks layer3.1.bn2.running_var"),
        ({"layer1.0.conv2.weight": np.ones((2, 1, 3, 3))}, "another shape"),
        ({"layer1.0.se.fc1.weight": np.ones(2)}, "further layers"),
        ({"conv1.bias": np.ones(2)}, "further layers"),
        ({"bn1.bias": np.full(2, np.nan)}, "not finite"),
    ],
)
def test_other_networks_are_refused(changes, cause, tmp_path):
    state = {k: v for k, v in (torch_names.random_state(18) | changes).items() if v is not None}
    with pytest.raises(UserError, match=cause):
        find_weights(saved(state, tmp_path))


def test_a_missing_or_cut_file_is_named(tmp_path):
    file = tmp_path / "model.safetensors"
    with pytest.raises(UserError, match="no file"):
        find_weights(str(file))
    saved(torch_names.random_state(18), tmp_path)
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(UserError, match="not a whole safetensors file"):
        find_weights(str(file))


def test_a_hub_model_is_fetched_once_and_brings_its_own_scaling(tmp_path, monkeypatch):
    fetched = {}

    def download(name, file):
        assert (name, file) not in fetched
        if name != "someone/net":
            raise ConnectionError("no such model")
        return fetched.setdefault((name, file), str(tmp_path / file))

    hub = types.SimpleNamespace(
        hf_hub_download=download, try_to_load_from_cache=lambda *key: fetched.get(key)
    )
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    saved(torch_names.random_state(18), tmp_path)
    description = {"architecture": "resnet18", "pretrained_cfg": {"mean": [0.5] * 3}}
    (tmp_path / "config.json").write_text(json.dumps(description))
    weights = find_weights("someone/net")
    assert weights == find_weights("someone/net")
    assert (weights.design.depth, weights.mean) == (18, (0.5, 0.5, 0.5))
    with pytest.raises(UserError, match=r"Cannot fetch .*no such model"):
        find_weights("someone/typo")
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "resnetblur18"}))
    with pytest.raises(UserError, match="not a model that sbias can read"):
        find_weights("someone/net")


def test_transformers_names_give_the_same_variables(tmp_path):
    def renamed(name):
        *place, layer, leaf = name.replace("downsample.", "downsample").split(".")
        part = "convolution" if layer.startswith("conv") or layer[-1] == "0" else "normalization"
        if not place:
            return f"resnet.embedder.embedder.{part}.{leaf}"
        inside = "shortcut" if layer.startswith("down") else f"layer.{int(layer[-1]) - 1}"
        stage = int(place[0][-1]) - 1
        return f"resnet.encoder.stages.{stage}.layers.{place[1]}.{inside}.{part}.{leaf}"

    state = torch_names.random_state(50)
    expected = find_weights(saved(state, tmp_path)).read()
    saved({renamed(name): x for name, x in state.items() if name != "fc.weight"}, tmp_path)
    inputs = {"size": 224, "crop_pct": 0.875, "do_normalize": False}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(inputs))
    (tmp_path / "config.json").write_text('{"model_type": "resnet"}')
    weights = find_weights(str(tmp_path))
    jax.tree.map(np.testing.assert_array_equal, weights.read(), expected)
    assert (weights.preprocessing.resize, weights.std, weights.notes) == (256, (1, 1, 1), ())
    (tmp_path / "config.json").write_text('{"model_type": "resnet", "downsample_in_bottleneck": 1}')
    with pytest.raises(UserError, match="not a model that sbias can read"):
        find_weights(str(tmp_path))


def test_a_users_dropped_head_is_noted(tmp_path):
    (note,) = find_weights(saved(torch_names.random_state(18), tmp_path)).notes
    assert "head in model.safetensors is dropped" in note


def same_weights(first, second):
    jax.tree.map(np.testing.assert_array_equal, first.read(), second.read())


def under(prefix, state):
    return {prefix + name: array for name, array in state.items()}


@pytest.mark.parametrize("prefix", ["", "backbone.", "0.", "feature_layers."])
def test_a_resnet_whose_layers_are_numbered_is_read(prefix, tmp_path):
    state, numbered = torch_names.random_state(18), {}
    children = ["conv1", "bn1", "", "", "layer1", "layer2", "layer3", "layer4", "", "fc"]
    for name, array in state.items():
        child, _, rest = name.partition(".")
        numbered[f"{prefix}{children.index(child)}.{rest}"] = array
    save_file(numbered, file := tmp_path / "numbered.safetensors")
    same_weights(find_weights(str(file)), find_weights(saved(state, tmp_path)))


def test_two_resnets_in_a_file_are_refused_unless_they_are_equal(tmp_path):
    state = torch_names.random_state(18)
    other = state | {"layer4.1.bn2.bias": state["layer4.1.bn2.bias"] + 1}
    find_weights(saved(under("model.", state) | under("ema.", state), tmp_path))
    file = saved(under("model.", state) | under("ema.", other), tmp_path)
    with pytest.raises(UserError, match="2 different ResNets: ema and model"):
        find_weights(file)
    last = find_weights(file, legacy=True).read()["params"]["stage4_block2"]["second"]
    np.testing.assert_array_equal(last["norm"]["bias"], other["layer4.1.bn2.bias"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("runs/last.ckpt", "is a PyTorch file.*safetensors.torch.save_model"),
        ("old.pth", "is a PyTorch file"),
        ("runs/net.onnx", "not a safetensors file.*data.features.*data.prediction"),
        ("pointer.safetensors", "git lfs pull"),
        ("runs/absent.pt", "There is no file"),
        ("runs", "There is no config.json"),
    ],
)
def test_other_files_are_named_for_what_they_are(name, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    os.mkdir("runs")
    with zipfile.ZipFile("runs/last.ckpt", "w") as archive:
        archive.writestr("last/data.pkl", pickle.dumps({}))
    (tmp_path / "old.pth").write_bytes(pickle.dumps({"conv1": 0}))
    (tmp_path / "runs/net.onnx").write_bytes(bytes(range(40)))
    (tmp_path / "pointer.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match=cause):
        _ = Backbone(name).weights


@pytest.mark.parametrize(
    ("kind", "because", "cause"),
    [
        ("LocalEntryNotFoundError", "OfflineModeIsEnabled", "Unset HF_HUB_OFFLINE"),
        ("LocalEntryNotFoundError", "ConnectError", "the network"),
        ("RepositoryNotFoundError", "HTTPError", "no such model"),
        ("GatedRepoError", "HTTPError", "Accept its terms"),
        ("EntryNotFoundError", "HTTPError", "There is no config.json in someone/net"),
    ],
)
def test_each_failure_of_the_hub_has_its_own_fix(kind, because, cause, monkeypatch):
    def download(name, file):
        raise type(kind, (Exception,), {})() from type(because, (Exception,), {})()

    hub = types.SimpleNamespace(hf_hub_download=download, try_to_load_from_cache=lambda *_: None)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    with pytest.raises(UserError, match=cause) as caught:
        find_weights("someone/net")
    assert "again" not in str(caught.value)


def test_the_digest_is_of_the_content(tmp_path):
    state, file = torch_names.random_state(18), tmp_path / "model.safetensors"
    before, status = find_weights(saved(state, tmp_path)), file.stat()
    assert Backbone(str(file)).digest == hashlib.sha256(file.read_bytes()).hexdigest()
    saved(state | {"bn1.bias": state["bn1.bias"] + 1}, tmp_path)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file.stat().st_size == status.st_size
    assert find_weights(str(file)).digest != before.digest
    with pytest.raises(UserError, match="has changed during this run"):
        before.read()


def test_a_file_is_read_as_the_config_beside_it_says(tmp_path):
    file = saved(torch_names.random_state(18), tmp_path)
    config = {"architecture": "resnet18", "pretrained_cfg": {"mean": [0.5] * 3}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert find_weights(file).mean == (0.5,) * 3 != find_weights(file, legacy=True).mean
    for change in ({"global_pool": "max"}, {"model_args": {"output_stride": 8}}):
        (tmp_path / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(UserError, match="it was made with"):
            find_weights(file)
