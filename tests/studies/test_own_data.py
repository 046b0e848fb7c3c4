"""The studies on a user's data."""

import shutil

import numpy as np
import pytest

from sbias import runner, settings
from sbias.data.own.arrays import from_arrays
from sbias.data.streamed import StreamedPool
from sbias.errors import UserError
from sbias.reporting.results import find, select
from sbias.training.sweep import Sweep

RNG = np.random.default_rng(0)
LABELS = np.arange(6000) % 3
PLACES = (RNG.random(6000) < np.where(LABELS == 0, 0.9, 0.1)).astype(int)
IMAGES = RNG.integers(60, size=(6000, 8, 8, 3), dtype=np.uint8)  # just over a megabyte
IMAGES[np.arange(6000), 2 * LABELS] = 255
NAMES = np.array(["$ant$", "<b>ee", "cow"])[LABELS]
STREAMED = {
    "data.resident_mb": "1",
    "model.widths": "8,",
    "train.optimizer": "adam",
    "train.learning_rate": "0.03",
}


def configured(name, path, **fields):
    small = {"seeds": "0", "data.max_train": "192", "data.max_test": "48", "train.epochs": "5"}
    return settings.load_config(f"{name}:smoke", small | {"data.path": path} | fields)


@pytest.fixture(scope="module")
def natural():
    return from_arrays(IMAGES, NAMES, PLACES)


@pytest.mark.slow
def test_three_classes_are_learned_from_a_stream(natural, tmp_path):
    config = configured("bias_demo", natural, **STREAMED)
    assert isinstance(runner.load_study(config).task.sources["own"].pool, StreamedPool)
    results = runner.run(config, tmp_path)
    assert find(results.rows, "worst_group_accuracy", arm="unbiased").mean == 1
    assert find(results.rows, "accuracy/<b>ee, attribute 1", arm="biased").counts == (2,)
    assert not results.claims and not select(results.rows, "flip_rate")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;ee" in page and "<b>ee" not in page
    assert "Chance is 33%" in results.summary

    moved = shutil.copy(natural, tmp_path / "moved.npz")
    assert runner.run(configured("bias_demo", str(moved), **STREAMED), tmp_path).rows
    with pytest.raises(UserError, match="data fingerprint"):
        runner.run(configured("bias_demo", from_arrays(IMAGES, NAMES), **STREAMED), tmp_path)


@pytest.mark.slow
def test_depth_has_no_intensity_and_no_verdicts_on_an_attribute_of_the_datas_own(natural, tmp_path):
    study = runner.load_study(
        configured("depth", natural, **STREAMED, models="conv-1", seeds="0,1")
    )
    assert [cell["alpha"] for cell in study.cells()] == [None]
    found = study.findings(study.train(Sweep(tmp_path)))
    assert find(found.rows, model="conv-1").mean == 1 and not found.claims
    assert "digit" not in " ".join([found.summary, *(section.text for section in found.sections)])
    assert "ublished" not in str(found.tables)


def test_a_study_that_needs_a_bias_plants_one_where_there_is_no_attribute():
    study = runner.load_study(
        configured("distance", from_arrays(IMAGES, NAMES), models="resnet-18")
    )
    assert "a colour is planted" in " ".join(study.data.notes)
    biased, unbiased = (study.job(cell, 0) for cell in study.cells())
    agree = [
        np.mean(job.data.train.label == job.data.train.attribute) for job in (biased, unbiased)
    ]
    assert agree == pytest.approx([1, 1 / 3], abs=0.01) and biased.learner.model.outputs == 3


@pytest.mark.parametrize("name", ["simplicity", "lottery", "vit_heads"])
def test_the_other_studies_size_their_networks_and_cells_by_the_data(name, natural):
    study = runner.load_study(configured(name, natural))
    model = (
        study.job(study.cells()[0], 0).learner.model if name == "vit_heads" else study.task.cnn()
    )
    assert model.outputs == 3 and study.data.sizes == {"train": 192, "val": 48, "test": 48}
    assert all(cell.get("dataset", "own") == "own" and study.cost(cell) for cell in study.cells())


def test_the_vit_study_measures_the_correlation_and_fits_the_images_to_its_patch():
    path = from_arrays(IMAGES[:300, :6], NAMES[:300], 2 - LABELS[:300])
    study = runner.load_study(configured("vit_heads", path))
    assert {(cell["training"], cell["correlation"]) for cell in study.cells()} == {("biased", 1)}
    job = study.job(study.cells()[0], 0)
    assert job.knobs["suggests"].tolist() == [2, 1, 0] and job.pool.shape == (300, 8, 8, 3)


def test_what_a_method_cannot_do_is_refused_before_training(natural):
    with pytest.raises(UserError, match="two classes apart, and arrays has 3"):
        runner.load_study(configured("evo_heads", natural))
    confounded = from_arrays(IMAGES, NAMES, LABELS)
    with pytest.raises(UserError, match="cannot be rebalanced"):
        runner.load_study(configured("lottery", confounded))
    assert len(runner.load_study(configured("bias_demo", confounded)).cells()) == 1
    with pytest.raises(UserError, match=r"data.label describes your own data"):
        runner.load_study(configured("bias_demo", "", **{"data.label": "y"}))
