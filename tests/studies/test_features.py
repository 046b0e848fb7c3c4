"""From a config with pretrained weights to the features that training reads."""

import json

import jax
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from sbias import settings
from sbias.core import features
from sbias.core.task import Request
from sbias.data.streamed import StreamedPool
from sbias.errors import UserError
from sbias.host import compute
from sbias.host.store import Store
from sbias.methods.tuning.standardised import standardise, standardised
from sbias.models.pretrained import last_heads
from sbias.runs import tasks
from tests.data import own_samples
from tests.models import torch_names, transformers_names

STATES = {"strong": torch_names.random_state(18, seed=1), "weak": torch_names.random_state(18)}
INPUTS = {
    "strong": {"input_size": [3, 32, 32], "crop_pct": 0.8, "interpolation": "bicubic"},
    "weak": {"input_size": [3, 16, 16], "crop_pct": 1.0},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("SBIAS_CACHE_DIR", str(tmp_path / "images"))
    for name, state in STATES.items():
        (tmp_path / name).mkdir()
        save_file(state | {"fc.bias": np.zeros(3, np.float32)}, f"{name}/model.safetensors")
        config = {"architecture": "resnet18", "pretrained_cfg": INPUTS[name]}
        (tmp_path / name / "config.json").write_text(json.dumps(config))
    _, rows = own_samples.birds(tmp_path)
    (tmp_path / "birds.csv").write_text(own_samples.table_text(sorted(rows)))
    (tmp_path / "few.csv").write_text(own_samples.table_text(sorted(rows)[2:]))
    return tmp_path


@pytest.fixture
def passed(monkeypatch):
    """The size of each batch that passes through a backbone, here the NumPy reference."""
    sizes = []

    def extractor(backbone, variables, heads):
        state = STATES[backbone.weights.file.parent.name]

        def extract(images):
            sizes.append(len(images))
            return torch_names.features(state, np.asarray(backbone.resized(images)))

        return extract

    monkeypatch.setattr(features, "extractor", extractor)
    return sizes


def load(backbone="strong", path="birds.csv", weak="", takes_features=True, **data):
    overrides = {f"data.{field}": str(value) for field, value in data.items()}
    overrides |= {"model.backbone": backbone, "model.weak_backbone": weak, "data.path": path}
    config = settings.load_config("audit:smoke", overrides | {"seeds": "0"})
    return tasks.load_task(config, Request(["color_mnist"], takes_features=takes_features))


def framed(side, margin, resample):
    files = sorted(f"kind {n % 2}/Bird_{n:02}.png" for n in range(24))
    whole = np.stack([Image.open(f).resize((side + 2 * margin,) * 2, resample) for f in files])
    return whole[:, margin : margin + side, margin : margin + side] / np.float32(255)


def close(found, expected):
    assert np.ptp(expected, axis=0).max() > 0.01
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_each_backbone_gets_its_own_size_and_crop():
    task = load(weak="weak")
    strong, weak = framed(32, 4, Image.BICUBIC), framed(16, 0, Image.BILINEAR)
    close(task.encoded().pool[:, 0], torch_names.features(STATES["strong"], strong))
    close(task.weak_encoded().pool[:, 0], torch_names.features(STATES["weak"], weak))
    notes = " ".join(task.summary.notes)
    assert "40 on the shorter side (bicubic) and cropped to the central 32×32" in notes
    assert "16×16" in notes and all(note in notes for note in task.backbone.weights.notes)
    assert task.backbone.weights.notes and task.summary.fingerprint != load().summary.fingerprint


def test_a_vits_head_outputs_come_from_the_same_pass(folder, monkeypatch):
    (folder / "vit").mkdir()
    state = transformers_names.random_state("dinov2")
    task = load(transformers_names.save(folder / "vit", "dinov2", state), image_size=8)
    tokens = task.encoded().pool[..., : transformers_names.WIDTH]
    monkeypatch.delattr(features, "extractor")
    block = last_heads.read(task.backbone.weights)
    close(tokens, jax.jit(block.class_token)(task.head_outputs().pool, np.ones(block.heads)))


def test_discover_sees_the_edges_that_a_crop_cuts_off():
    whole = load(framing=settings.load_config("discover").data.framing)
    np.testing.assert_allclose(whole.source().pool / 255, framed(32, 0, Image.BICUBIC), atol=1e-6)


def test_the_user_can_set_the_size_or_stretch():
    sized, stretched = load(image_size=16), load(framing="stretch")
    np.testing.assert_allclose(sized.source().pool / 255, framed(16, 2, Image.BICUBIC), atol=1e-6)
    assert stretched.summary.fingerprint == load("cnn").summary.fingerprint
    assert any("8×8 (bilinear). Its own size is 32×32" in n for n in stretched.summary.notes)


def test_an_image_passes_through_a_backbone_once(passed, folder):
    task = load()
    assert not passed
    first = task.encoded().pool
    np.testing.assert_array_equal(load(path="few.csv", label="place").encoded().pool, first[2:])
    np.testing.assert_array_equal(load("cnn", weak="strong").weak_encoded().pool, first)
    assert sum(passed) == 24
    for other in (load("weak", image_size=32), load(image_size=16)):
        other.encoded()
    assert sum(passed) == 72


def test_an_accelerator_keeps_its_own_features_and_a_cpu_its_key(passed, folder, monkeypatch):
    task = load()
    task.encoded()
    weights = task.backbone.weights
    about = (1, weights.digest, weights.design, weights.mean, weights.std, (32, 32))
    assert Store.of(folder / "cache/sbias/features", about, (16,), np.dtype("f")).values.exists()
    for platform, precision, images in [
        ("cpu", "bfloat16", 24),
        ("tpu", "float32", 48),
        ("tpu", "bfloat16", 48),
        ("gpu", "float32", 72),
    ]:
        monkeypatch.setattr(jax, "default_backend", lambda name=platform: name)
        with compute.using(precision=precision):
            load().encoded()
        assert sum(passed) == images


def test_pixels_stream_and_damaged_ones_give_no_features(passed, folder):
    pool = load(image_size=128).source().pool
    assert isinstance(pool, StreamedPool)
    with pool.path.open("r+b") as file:
        file.write(bytes(100))
    with pytest.raises(UserError, match="images is damaged"):
        load(image_size=128).encoded()


def test_a_cache_that_cannot_be_written_costs_time_only(passed, folder, capsys):
    (folder / "cache").write_text("a file in the folder's place")
    assert load().encoded().pool.any(axis=(1, 2)).all()
    assert "not kept" in capsys.readouterr().err


def test_features_show_a_planted_attribute_and_follow_the_seeds(passed):
    for alpha in (1.0, 0.5):
        task = load(plant="color", alpha=alpha, max_train=4, max_test=4)
        before, encoded = sum(passed), task.encoded()
        assert sum(passed) - before == 2 * 12  # of 24 images, in two colours
        data, pictured = (s.dataset(3, alpha=alpha, biased=False) for s in (encoded, task.source()))
        images = np.asarray(pictured.images(task.source().pool, pictured.train))
        close(data.images(encoded.pool, data.train), torch_names.features(STATES["strong"], images))
    with pytest.raises(UserError, match=r"alpha = 0\.5, but"):
        encoded.dataset(0)


@pytest.mark.slow
def test_features_follow_a_function_that_treats_each_image_differently(passed, folder):
    """The edit changes dark images only, so it does not show on a picture of noise."""
    for factor in (1, 0.5):
        (folder / "mine.py").write_text(
            "import jax\n"
            "def haze(image, attribute, key):\n"
            f"    scale = jax.numpy.where(image.mean() < 0.3, {factor}, 1)\n"
            "    return (image + scale * attribute * jax.random.uniform(key)) / 2\n"
        )
        task = load(path="", plant="mine.py:haze", max_train=4, max_test=4, image_size=28)
        data, encoded = task.dataset("", 0), task.encoded()
        images = np.asarray(data.images(task.source().pool, data.test))
        found = encoded.dataset(0).images(encoded.pool, data.test)
        close(found, torch_names.features(STATES["strong"], images))
    before = sum(passed)
    load(path="", plant="mine.py:haze", max_train=4, max_test=4, image_size=28).encoded()
    assert sum(passed) == before


def test_built_in_digits_are_enlarged():
    task = load(path="", max_train=4, max_test=4)
    assert any("Color MNIST whole, at 32×32" in note for note in task.summary.notes)
    data, encoded = task.dataset("", 0), task.encoded()
    digits = np.asarray(data.images(task.source().pool, data.train)).transpose(0, 3, 1, 2)
    planes = [[Image.fromarray(p).resize((32, 32), Image.BILINEAR) for p in d] for d in digits]
    expected = torch_names.features(STATES["strong"], np.array(planes).transpose(0, 2, 3, 1))
    close(encoded.dataset(0).images(encoded.pool, data.train), expected)
    assert load(path="", framing="stretch").backbone.on_images(task.source()).size is None


def test_the_users_own_features_take_the_backbones_place(folder):
    given = np.random.default_rng(0).normal(size=(24, 5)).astype(np.float32)
    np.save(folder / "x.npy", given)
    task = load("cnn", features="x.npy")
    source, data = task.encoded(), task.dataset("", 0)
    close(data.images(source.pool, data.val), standardise(given[data.val.row], data.look))
    assert standardised(data, source.pool) is data  # so a study that asks again changes nothing
    assert task.backbone.is_frozen and task.backbone.to_train(source) == features.Unchanged()
    for reads_pixels in (task.cnn, lambda: task.backbone.on_images(source), task.head_outputs):
        with pytest.raises(UserError, match=r"reads pixels.*data\.features"):
            reads_pixels()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"framing": "crop"}, "choose from auto, whole, stretch"),
        ({"weak": "resnet18"}, "takes pretrained weights"),
        ({"features": "x.npy"}, "strong reads pixels"),
        ({"features": "x.npy", "backbone": "cnn", "weak": "weak"}, "weak reads pixels"),
        ({"features": "x.npy", "backbone": "cnn", "takes_features": False}, "study reads pixels"),
    ],
)
def test_mistakes_are_refused(fields, cause):
    np.save("x.npy", np.eye(24))
    with pytest.raises(UserError, match=cause):
        load(**fields)


def test_what_a_backbone_cannot_give_is_refused():
    with pytest.raises(UserError, match="ViT with a class token"):
        load().head_outputs()
    with pytest.raises(UserError, match=r"model\.weak_backbone"):
        load().weak_encoded()
