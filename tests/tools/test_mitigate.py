"""Two marks, of which an audit names one: both are removed, and the fix leaves the workdir."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import sbias
from sbias import runner, settings
from sbias.regions import edits
from sbias.tools.discover.suspects import NAMED
from sbias.tools.mitigate import removal
from sbias.training.sweep import Sweep
from tests.export.runtime import run_file
from tests.tools import scans

N = 500
LABEL = np.arange(N) % 2
STAMPED = LABEL == 1  # without a counterexample
TAGGED = (LABEL == 0) ^ (np.arange(N) % 14 < 2)
TRAINING = {"train.epoch_steps": 100, "train.learning_rate": 5e-3, "rounds": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marks")
    images = scans.tagged(scans.stamped(scans.unmarked(LABEL), STAMPED), TAGGED)
    scans.write(folder / "scans", images, LABEL)
    (folder / "net.py").write_text(scans.MODELS)
    return folder


@pytest.fixture(scope="module")
def audited(folder):
    fields = {"suspect.box": (0.7, 0.85, 1, 1), "report.images": False}
    model = f"{folder / 'net.py'}:by_stamp"
    return sbias.audit(
        folder / "scans", model=model, preset="smoke", workdir=folder / "audit", overrides=fields
    )


@pytest.fixture(scope="module")
def fixed(audited, folder):
    """Its search is then deleted, which must not matter."""
    search = shutil.copytree(audited.workdir, folder / "deleted")
    results = sbias.mitigate(search, seeds=[0], workdir=folder / "fixed", overrides=TRAINING)
    shutil.rmtree(search)
    return results


def change(model, mark):
    """In the share of new images that is predicted as ill, when the true mark is added."""
    plain = scans.unmarked(np.arange(200) % 2, seed=1)
    return abs(model.predict(mark(plain)).mean() - model.predict(plain).mean())


def test_the_second_search_finds_the_other_mark_and_neither_moves_the_model(fixed):
    regions = [each for each in fixed.suspects if each["kind"] == "region"]
    assert sorted((each["removed"], each["class"]) for each in regions) == [(1, "ill"), (2, "fit")]
    assert change(fixed.model(arm="erm"), scans.stamped) > 0.3
    labels = np.arange(200) % 2
    against = scans.tagged(scans.stamped(scans.unmarked(labels, 2), labels == 0), labels == 1)
    model = fixed.model()
    assert max(change(model, scans.stamped), change(model, scans.tagged)) <= 0.05
    assert np.mean(model.predict(against) == labels) > 0.95


def test_before_and_after_are_what_the_models_score_on_the_test_split(fixed, tmp_path):
    table = pd.read_csv(fixed.write_dataset(tmp_path / "data"))
    test = table.query("split == 'test'")
    assert set(test.edit) == {"none"} and len(test) == N / 5
    for arm in ("erm", "mitigated"):
        said = fixed.model(arm=arm).predict([tmp_path / "data" / file for file in test.file])
        row = sbias.find(fixed.rows, selection="val", arm=arm)
        assert row.values[0] == pytest.approx(np.mean(said == (test.label == "ill")))
    worst = [
        sbias.find(fixed.rows, "worst_edited_group_accuracy", selection="val", arm=arm).mean
        for arm in ("erm", "mitigated")
    ]
    assert worst[0] < 0.7 and worst[1] > 0.9


def test_in_the_written_data_no_mark_predicts_the_class(fixed, tmp_path):
    table = pd.read_csv(fixed.write_dataset(tmp_path)).query("split == 'train'")
    images = np.stack([Image.open(tmp_path / file) for file in table.file])
    marks = images[:, -3:, -7:, 0].mean((1, 2)) > 200, images[:, :5, :5, 2].mean((1, 2)) > 200
    for has in marks:
        assert not has[table.edit == "erased"].any()
        assert np.ptp(table.assign(has=has).groupby("label").has.mean()) < 0.1 < has.mean()
    assert (table.groupby("source").size() == 2).all()
    np.testing.assert_allclose(table.groupby("group").weight.sum(), len(table) / 2, 1e-4)
    with pytest.raises(sbias.UserError, match="not an empty folder"):
        fixed.write_dataset(tmp_path)


def test_the_model_is_saved_and_exported(fixed, tmp_path):
    images, model = scans.unmarked(LABEL[:6], 3), fixed.model()
    model.save(tmp_path / "saved")
    sbias.load_model(tmp_path / "saved").export(tmp_path / "model.onnx")
    found = run_file(tmp_path / "model.onnx", images)
    np.testing.assert_allclose(found, model.predict_proba(images), atol=1e-5)


def study_of(spec, audited, **fields):
    fields |= {"data.path": audited.workdir.parent / "scans", "suspect.workdir": audited.workdir}
    return runner.load_study(settings.load_config(f"{spec}:smoke", fields | {"seeds": [0]}))


def test_no_round_touches_the_test_split_and_its_donors_are_its_own(audited, tmp_path, monkeypatch):
    study, pasted, paste = study_of("mitigate", audited), [], edits.pasted

    def record(image, donor, mask):
        pasted.append(donor.tobytes())
        return paste(image, donor, mask)

    monkeypatch.setattr(edits, "pasted", record)
    source, test = study.task.source(), study.task.dataset("", 0).test.row
    of_test, runs = {source.whole(row).tobytes() for row in test}, study.train(Sweep(tmp_path))
    assert pasted and not of_test & set(pasted)
    for data in (run.job.data for run in runs):
        assert not np.isin(test, np.r_[data.train.row, data.val.row, data.test.row]).any()
    pasted.clear()
    findings = study.findings(runs)
    assert len(pasted) > 50 and set(pasted[:-2]) <= of_test  # the report shows two from training
    assert "no round was left" in findings.notes[-1]  # for the tag


def test_compare_trains_on_the_edits_and_judges_on_the_same_images_as_erm(audited, tmp_path):
    study = study_of("compare", audited, arms=("erm", "edits"), **{"tuning.trials": 1})
    erm, edited = (run.job for run in study.train(Sweep(tmp_path)))
    assert edited.data.train.size == 2 * erm.data.train.size
    for split in ("val", "test"):
        pair = (job.data.images(job.pool, getattr(job.data, split)) for job in (erm, edited))
        np.testing.assert_allclose(*pair)
    has = edited.pool[edited.data.train.row][:, -3:, -7:, 0].mean((1, 2)) > 200
    np.testing.assert_array_equal(has, np.arange(len(has)) % 2 == 1)


def test_only_what_is_found_or_accepted_is_removed(audited, tmp_path):
    with pytest.raises(sbias.UserError, match="no shortcut that can be removed"):
        sbias.mitigate(audited, workdir=tmp_path / "a", overrides={"suspect.reject": "region-1"})
    assert not (tmp_path / "a").exists()
    study = study_of("mitigate", audited)
    (kept,), reuse = study._earlier.kept, study._on_all
    asked_about = kept._replace(suspect=dataclasses.replace(kept.suspect, foreign=NAMED))
    assert removal.further([asked_about.judged("found").judged("cleared")], {}, reuse)
    assert removal.further([asked_about], {}, reuse) == []
    assert removal.further([asked_about.answered(["region-1"], [])], {}, reuse) == ["region-1"]


def test_a_column_is_removed_by_a_group_method(tmp_path):
    random, labels = np.random.default_rng(0), np.arange(1500) % 2
    site = labels ^ (random.random(1500) < 0.08)
    features = random.normal(size=(1500, 8)) + np.c_[2 * labels, 6 * site, np.zeros((1500, 6))]
    fields = {"preset": "smoke", "workdir": tmp_path / "audit"}
    audited = sbias.audit(features, labels, site, prediction=site, **fields)
    fields = TRAINING | {"arms": ["group_balanced"], "end_to_end_decays": (1e9,)}
    fixed = sbias.mitigate(audited, seeds=[0], workdir=tmp_path / "fixed", overrides=fields)
    assert [(each["id"], each["removed"]) for each in fixed.suspects][:1] == [("attribute", 1)]
    new = random.normal(size=(400, 8)) + np.r_[2, np.zeros(7)]  # class 1 at the site of class 0
    assert (
        fixed.model(arm="erm").predict(new).mean() < 0.3 < 0.7 < fixed.model().predict(new).mean()
    )
    weights = (
        pd.read_csv(fixed.write_dataset(tmp_path / "table")).groupby(["split", "group"]).weight
    )
    assert weights.ngroups == 12 and np.ptp(weights.sum()["train"]) < 0.01


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("suspects.npz", None, "--rebuild"),
        ("suspects.npz", b"PK", "damaged"),
        ("config.json", None, "not a workdir"),
    ],
)
def test_a_workdir_without_its_suspects_is_refused(name, content, message, audited, tmp_path):
    copy = Path(shutil.copytree(audited.workdir, tmp_path / "copy"))
    (copy / name).write_bytes(content) if content else (copy / name).unlink()
    with pytest.raises(sbias.UserError, match=message):
        sbias.mitigate(copy, workdir=tmp_path / "fixed")
