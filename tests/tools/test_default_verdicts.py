"""Whole runs without options, on data that invites a wrong verdict."""

import os

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import sbias
from sbias.tools.gaps import FOUND, NONE_FOUND
from tests.data.own_samples import pixels, save_images

QUICKLY = {"preset": "smoke", "seeds": [0, 1, 2]}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mostly(rng, label, share):
    return np.where(rng.random(len(label)) < share, label, 1 - label)


def patients(title):
    """The model's skill depends on the patient, and the columns are random."""
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 50)
    label, skill = patient % 2, rng.beta(2, 0.5, 60)[patient]
    columns = {name: rng.choice(["a", "b"], 60)[patient] for name in ("sex", "smoker", "insured")}
    return pd.DataFrame(
        {title: patient, "label": label, "said": mostly(rng, label, skill), **columns}
    )


def test_patients_are_no_evidence_of_a_shortcut():
    assert (
        sbias.discover(patients("patient_id"), prediction="said", **QUICKLY).claims[0].answer
        != FOUND
    )


def test_an_id_of_one_class_each_is_asked_about_where_the_verdict_depends_on_it():
    table = patients("code")
    with pytest.raises(sbias.UserError, match=r"(?s)subject=code.*subject=none"):
        sbias.discover(table, prediction="said", workdir="run", **QUICKLY)
    assert not os.path.exists("run/results.json")
    told = sbias.discover(table, prediction="said", subject="code", workdir="run", **QUICKLY)
    assert told.claims[0].answer != FOUND


def test_such_an_id_is_a_subject_where_the_verdict_is_the_same_either_way():
    rng, code = np.random.default_rng(0), np.arange(3000) // 3
    place = mostly(rng, code % 2, 0.8)
    results = sbias.audit(
        pd.DataFrame({"code": code, "y": code % 2, "place": place}), prediction=place
    )
    assert results.claims[0].answer == FOUND
    assert "The verdict is the same if code is not a subject." in results.notes


@pytest.mark.parametrize("cameras", [60, 700])
def test_numbered_cameras_are_found_however_many_there_are(cameras):
    rng = np.random.default_rng(0)
    camera, is_usual = rng.integers(cameras, size=12000), rng.random(12000) < 0.9
    label = (rng.permutation(cameras) % 2)[camera] ^ ~is_usual
    said = np.where(rng.random(12000) < 0.02, 7, mostly(rng, label, np.where(is_usual, 0.95, 0.5)))
    split = np.where(np.arange(12000) % 2, "test", "train")
    table = pd.DataFrame({"label": label, "camera": camera, "said": said, "split": split})
    first = sbias.discover(table, prediction="said", **QUICKLY).suspects[0]
    assert (first["name"], first["verdict"]) == ("camera", "found")


def test_a_class_that_the_table_lacks_is_an_error_in_the_audit():
    n = np.arange(4000)
    label, place = np.array(["cat", "dog"])[n % 2], n // 2 % 2
    table = pd.DataFrame({"label": label, "place": place, "said": np.where(n % 25, label, "owl")})
    results = sbias.audit(table, prediction="said")
    assert sbias.find(results.rows).mean == pytest.approx(0.96)
    assert results.claims[0].answer == NONE_FOUND and "another class" in results.report.read_text()


def test_renamed_classes_and_changed_pixels_are_not_served_from_before(tmp_path):
    names = [f"{pet}/{n}.bmp" for pet in ("cat", "dog") for n in range(8)]
    save_images(tmp_path / "pets", names)
    for name, image in zip(names, pixels(16), strict=True):
        Image.fromarray(image).save(f"pets/{name}")
    fields = {"preset": "smoke", "seeds": [0], "workdir": "run"}
    sbias.audit("pets", **fields)
    os.rename("pets/dog", "pets/hound")
    assert "accuracy/hound" in {row.metric for row in sbias.audit("pets", **fields).rows}
    before = os.stat("pets/cat/0.bmp")
    Image.fromarray(pixels(1, seed=1)[0]).save("pets/cat/0.bmp")
    os.utime("pets/cat/0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat("pets/cat/0.bmp").st_size == before.st_size
    with pytest.raises(sbias.UserError, match="data fingerprint"):
        sbias.audit("pets", **fields)


def first_suspect(label, features):
    results = sbias.discover(pd.DataFrame({"label": label}), features=features, **QUICKLY)
    return results.suspects[0]


def test_an_attribute_of_half_of_one_class_is_found():
    rng, label = np.random.default_rng(1), np.arange(4000) % 2
    features = rng.normal(size=(4000, 16))
    features[:, 0] += 4 * label
    features[:, 1] += 15 * (rng.random(4000) < np.where(label, 0.5, 0.03))
    assert first_suspect(label, features)["verdict"] == "found"


def test_hard_classes_do_not_hide_the_shortcut_of_others():
    rng, label = np.random.default_rng(1), np.arange(6000) % 8
    features, pair, side = rng.normal(size=(6000, 16)), label // 2, label % 2
    features[np.arange(6000), pair] += 8
    features[np.arange(6000), 4 + pair] += side * np.where(pair == 3, 3, 1)
    features[:, 8] += (pair == 3) * 12 * (mostly(rng, side, 0.93) - 0.5)
    first = first_suspect(label, features)
    assert first["verdict"] == "found" and first["class"] in ("label 6", "label 7")


@pytest.mark.parametrize(("has_object", "verdict"), [(False, "not settled"), (True, "found")])
def test_a_tint_is_a_shortcut_only_around_an_object(has_object, verdict):
    rng, label = np.random.default_rng(0), np.arange(240) % 2
    images = rng.integers(0, 100, (240, 20, 20, 3), np.uint8)
    images[label == 1, :, :, 0] += 100
    if has_object:
        images[:, 6:14, 6:14] = rng.integers(200, 256, (240, 8, 8, 3))
    overrides = {"data.path": sbias.from_arrays(images, label)}
    results = sbias.run("discover:smoke", seeds=[0], overrides=overrides)
    assert results.suspects[0]["verdict"] == verdict
