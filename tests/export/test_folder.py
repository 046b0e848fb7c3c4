import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sbias
from sbias.data.framing import Framing, White
from sbias.errors import UserError
from sbias.export import examples, folder

FIXTURE = Path(__file__).parent / "format_1"
EXPECTED = json.loads((FIXTURE / "expected.json").read_text())
IMAGES = np.random.RandomState(0).randint(256, size=(4, 28, 28, 3)).astype(np.uint8)


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def edit(saved, old, new):
    text = (saved / "model.json").read_text()
    assert old in text
    (saved / "model.json").write_text(text.replace(old, new))


def test_a_stored_model_gives_its_stored_probabilities(saved):
    model = sbias.load_model(saved)
    assert model.class_names == ("two", "six") and model.image_shape == (28, 28, 3)
    np.testing.assert_allclose(model.predict_proba(IMAGES), EXPECTED["probabilities"], atol=1e-4)
    assert model.predict(IMAGES).tolist() == np.argmax(EXPECTED["probabilities"], 1).tolist()


def test_files_images_and_arrays_agree(saved, tmp_path):
    model, larger = sbias.load_model(saved), IMAGES.repeat(2, 1).repeat(3, 2)
    files = [tmp_path / f"{index}.png" for index in range(len(larger))]
    for file, pixels in zip(files, larger, strict=True):
        Image.fromarray(pixels).save(file)
    expected = model.predict_proba(files)
    for given in (larger, larger / 255, map(Image.fromarray, larger), np.array(files, str)):
        np.testing.assert_allclose(model.predict_proba(given), expected, atol=1e-6)
    for lone in (files[1], str(files[1]), Image.fromarray(larger[1])):
        np.testing.assert_allclose(model.predict_proba(lone), expected[1:2], atol=1e-6)
    grey = IMAGES[..., 0]
    as_colour = model.predict_proba(np.stack([grey] * 3, -1))
    np.testing.assert_array_equal(model.predict_proba(grey), as_colour)
    assert model.predict_proba([]).shape == (0, 2)
    for bad in (IMAGES[0], IMAGES.transpose(0, 3, 1, 2), IMAGES.astype(int), None, 3, [None]):
        with pytest.raises(UserError):
            model.predict(bad)


def test_deep_pixels_keep_the_scale_of_training():
    framing = Framing(8, 8, white=White(integer=4095))
    for half in (np.uint16(2048), np.int32(2048), np.uint8(128), np.float32(0.5)):
        read = examples.image(np.full((8, 8, 3), half), (8, 8, 3), framing)
        np.testing.assert_allclose(read, 0.5, atol=0.003)


def test_saving_overwrites_nothing_unasked(saved, tmp_path):
    model = sbias.load_model(saved)
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "model.json").write_text("{}")
    before = contents(tmp_path)
    for path, overwrite, words in [
        (saved, False, "overwrite=True"),
        (tmp_path, True, "not just a saved model"),
        (saved / "model.json", True, "not just a saved model"),
        (tmp_path / "other", True, "not written by sbias"),
        (saved / "model.json" / "below", False, "Cannot write"),
        ("gs://bucket/model", False, "gs://"),
    ]:
        with pytest.raises(UserError, match=words):
            model.save(path, overwrite=overwrite)
    assert contents(tmp_path) == before
    (saved / "weights.safetensors").write_bytes(b"")
    model.save(saved, overwrite=True)
    assert contents(tmp_path).keys() == before.keys()
    assert (sbias.load_model(saved).predict_proba(IMAGES) == model.predict_proba(IMAGES)).all()


def test_an_interrupted_save_leaves_the_former_model(saved, tmp_path, monkeypatch):
    model, before, write = sbias.load_model(saved), contents(tmp_path), folder.write_atomically

    def write_once(path, content):
        write(path, content)
        raise KeyboardInterrupt

    monkeypatch.setattr(folder, "write_atomically", write_once)
    for path in (saved, tmp_path / "new"):
        with pytest.raises(KeyboardInterrupt):
            model.save(path, overwrite=True)
    assert contents(tmp_path) == before and list(tmp_path.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format": 1', '"format": 2', "newer sbias"),
        ("sbias model", "layers-model", "not written by sbias"),
        ('"model": {', '"model": ', "damaged"),
        ('"kind": "CNN"', '"kind": "this.Zen"', "holds a this.Zen.*upgrade"),
        ('"kind": "CNN"', '"own": "Net"', "names code"),
        ('"two",', '"two", "three",', "3 classes"),
        ('"stride"', '"sideways"', "Unknown downsample"),
        ('"head": 0', '"head": 7', "predictor 7"),
    ],
)
def test_a_changed_description_is_refused_and_runs_nothing(old, new, words, saved):
    (saved / "own_code.py").write_text("import this")
    edit(saved, old, new)
    with pytest.raises(UserError, match=words):
        sbias.load_model(saved)
    assert "this" not in sys.modules


def test_damaged_or_missing_files_and_a_wrong_choice_are_named(saved):
    assert sbias.load_model(saved, arm="dfr", seed=1)
    with pytest.raises(UserError, match="arm=dfr"):
        sbias.load_model(saved, arm="erm")
    weights = saved / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"?")
    with pytest.raises(UserError, match=r"weights\.safetensors is damaged"):
        sbias.load_model(saved)
    weights.unlink()
    with pytest.raises(UserError, match=r"weights\.safetensors"):
        sbias.load_model(saved)
    with pytest.raises(UserError, match="the folder"):
        sbias.load_model(saved / "model.json")
