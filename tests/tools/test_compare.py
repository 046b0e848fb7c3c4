"""The comparison, through the example of docs/own_methods.md."""

import contextlib
import dataclasses
import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sbias import main, runner, settings
from sbias.core import features
from sbias.errors import UserError
from sbias.methods.registry import METHODS
from sbias.reporting.results import Results, find
from sbias.trained import load_model
from sbias.training.checkpoints import Record
from sbias.training.jobs import Outcome
from tests.models import torch_names

MANUAL = (Path(__file__).parents[2] / "docs" / "own_methods.md").read_text(encoding="utf-8")
OWN_FILE, COMMAND, NOTEBOOK = re.findall(r"```\w+\n(.*?)```", MANUAL, re.DOTALL)


def study(preset="smoke", **fields):
    overrides = {name.replace("__", "."): value for name, value in fields.items()}
    return runner.load_study(settings.load_config(f"compare:{preset}", overrides))


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder, printed = tmp_path_factory.mktemp("example"), io.StringIO()
    (folder / "mine.py").write_text(OWN_FILE, encoding="utf-8")
    with contextlib.chdir(folder), contextlib.redirect_stdout(printed):
        main.main(shlex.split(COMMAND.replace("\\\n", ""))[3:])
    return folder, printed.getvalue(), Results.read(folder / "runs/mine/results.json")


def test_the_manuals_method_and_model_train_and_are_ranked(example):
    _, printed, results = example
    cells = {tuple(row.cell.items()) for row in results.rows}
    shared = ("dataset", "color_mnist"), ("correlation", 0.9)
    assert cells == {(*shared, ("arm", arm)) for arm in ("erm", "focal")}
    assert find(results.rows, split="train", arm="focal").mean > 0.8
    assert re.search(r"focal +classes", printed)
    assert re.search(r"focal +minority examples", str(results))
    assert re.search(r"focal +gamma=[24], learning_rate=0.00", str(results))


@pytest.mark.slow
def test_the_manuals_notebook_gives_the_figures_of_its_command(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec(OWN_FILE + NOTEBOOK, names)
    assert [row.text() for row in names["results"].rows] == [row.text() for row in example[2].rows]


def test_a_loaded_model_scores_what_the_run_reported(example, monkeypatch, tmp_path):
    folder, _, results = example
    monkeypatch.chdir(folder)
    model, source = (
        load_model("runs/mine", trust_code=True, arm="focal", seed=0),
        study().task.sources["color_mnist"],
    )
    data = source.dataset(0)
    images = data.images(source.pool, data.test)
    answers = model.predict(images)
    reported = find(results.rows, selection="val", arm="focal").values[0]
    assert (answers == data.test.label).mean() == pytest.approx(reported, abs=1e-5)
    as_bytes = (255 * images[:70]).round().astype(np.uint8)
    np.testing.assert_array_equal(model.predict(as_bytes), answers[:70])
    files = [tmp_path / f"{index}.png" for index in range(len(as_bytes))]
    for file, pixels in zip(files, as_bytes, strict=True):
        Image.fromarray(pixels).resize((84, 84), Image.Resampling.NEAREST).save(file)
    assert (model.predict(files) == answers[:70]).mean() > 0.95
    assert model.predict(images[:0]).shape == (0,)
    with pytest.raises(UserError, match=r"Cannot read the image mine\.py"):
        model.predict("mine.py")
    for bad, words in ((images[0], "shape"), (255 * images, "uint8"), (np.nan * images, "uint8")):
        with pytest.raises(UserError, match=words):
            model.predict(bad)


def test_loading_names_what_is_missing(example, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example[0], tmp_path / "copy"))
    shutil.rmtree(next(Path("runs/mine/checkpoints").glob("*arm=erm,trial=1/seed-0")))
    for choice, words in [
        ({}, "2 cells .* Name one of: .*arm=erm; .*arm=focal"),
        ({"arm": "jtt"}, "0 cells"),
        ({"arm": "erm", "seed": 9}, "no seed 9"),
        ({"arm": "erm"}, "unfinished"),
    ]:
        with pytest.raises(UserError, match=words):
            load_model("runs/mine", trust_code=True, **choice)
    with pytest.raises(UserError, match="not a workdir"):
        load_model("runs")
    Path("mine.py").write_text(OWN_FILE.replace("32", "33"), encoding="utf-8")
    with pytest.raises(UserError, match=r"not what .* was trained with"):
        load_model("runs/mine", trust_code=True, arm="focal")


def test_every_shipped_method_runs_with_the_same_budget():
    planned = study("paper", datasets="color_mnist", correlations="0.99")
    assert set(planned.methods) <= set(METHODS)
    jobs = [planned.job(cell, 3) for cell in planned.cells()]
    assert [job.cell["arm"] for job in jobs] == [arm for arm in planned.methods for _ in range(6)]
    budgets = {
        (j.rounds, j.learner.steps_per_round, j.learner.batch_size, j.learner.rule) for j in jobs
    }
    assert len(budgets) == len({job.data.train.row.tobytes() for job in jobs}) == 1
    assert jobs[0].learner.steps_per_round == -(-jobs[0].data.train.size // 64) > 50
    shared = {
        (job.cell["trial"], job.knobs["rate_factor"], job.knobs["added_decay"])
        for job in jobs
        if job.cell["arm"] != "evolution"  # which also tries the thesis's far lower rate
    }
    assert len(shared) == len({rate for _, rate, _ in shared}) == 6
    assert {job.knobs["first_epochs"] for job in jobs if job.cell["arm"] == "jtt"} == {1, 2, 4}
    unlabelled = next(job for job in jobs if job.cell["arm"] == "divdis").knobs["unlabelled"]
    used = np.concatenate([getattr(jobs[0].data, split).row for split in ("train", "val", "test")])
    assert unlabelled.size > 1000 and not np.isin(unlabelled.row, used).any()


def test_frozen_features_wait_for_the_first_job(tmp_path, monkeypatch):
    file, encoded = tmp_path / "net.safetensors", []
    pytest.importorskip("safetensors.numpy").save_file(torch_names.random_state(18, seed=1), file)
    monkeypatch.setattr(
        features.Encoding, "source", lambda self, *_, **bias: encoded.append(1) or self._source
    )
    planned = study(model__backbone=str(file))
    assert not encoded
    jobs = [planned.job(cell, 0) for cell in planned.cells()]
    assert len(encoded) == 1 and jobs[0].learner.model.backbone == features.Unchanged()


def outcome(job, val, test, errors=5, diverged=0):
    """A finished run with two predictors, which score (val, test) and (0, 1) in every group."""
    counts = {"val_scores": np.array([val, 0]), "train_groups": np.ones(4)}
    for split, shares in {"train": (1, 1), "val": (val, 0), "test": (test, 1)}.items():
        counts[f"{split}_count"] = np.full(4, 100)
        counts[f"{split}_correct"] = np.outer(shares, np.full(4, 100))
    curves = {name: np.stack([value] * 3) for name, value in counts.items()}
    curves |= {"loss": np.ones(3), "errors": np.full(3, errors)}
    return Outcome(job, Record(curves, counts, counts, 2, diverged), Path())


def test_each_seed_picks_a_sound_trial_on_validation_data_and_failures_are_explained():
    planned = study(arms="jtt,group_dro", correlations="0.9,1", seeds="0,1,2,3")
    runs = {
        0: [{"val": 0.9, "test": 0.6}, {"val": 0.8, "test": 0.99}],
        1: [{"val": 0.7, "test": 0.99}, {"val": 0.8, "test": 0.7}],
        2: [{"val": 0.9, "test": 0.99, "diverged": 2}, {"val": 0.6, "test": 0.8}],
        3: [{"val": 0.9, "test": 0.9, "errors": 0}] * 2,
    }
    outcomes = [
        outcome(planned.job(cell, seed), **trials[cell["trial"]])
        for cell in planned.cells()
        for seed, trials in runs.items()
    ]
    found = planned.findings(outcomes)
    values = find(found.rows, selection="val", arm="jtt").values
    np.testing.assert_allclose(values, [0.6, 0.7, 0.8, np.nan])
    ranking, chosen, refused, _ = (dataclasses.asdict(table) for table in found.tables)
    assert [line[0] for line in ranking["body"]] == ["GroupDRO", "JTT"]
    assert "In 1 of 4 seeds: There are no errors" in ranking["caption"]
    setting = "upweight=20, first_epochs=2, learning_rate=0.0003, weight_decay=0.001"
    edges = "lowest upweight, highest first_epochs, lowest learning rate, highest weight decay"
    assert ["JTT", setting, edges, "1, 2", "2, 2"] in chosen["body"]
    assert (
        "no errors" in refused["caption"]
        and "GroupDRO. There are no minority" in refused["caption"]
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"arms": "erm,dro"}, "Unknown value 'dro' in arms"),
        ({"arms": "irm"}, "No method in arms can run.*\n.*one environment"),
        ({"correlations": "1,1.5"}, r"must lie in \[0, 1\]"),
        ({"tuning__trials": "0"}, "at least 1"),
        ({"tuning__trials": "1000000000"}, "at most 1,000"),
        ({"tuning__weight_decays": "0,-1"}, "cannot be negative"),
        ({"tuning__edition": "1"}, "tuning.edition was removed"),
        ({"tuning__validation": "from_train"}, "is for your own data"),
        ({"tuning__rule": "worst_inferred_group_accuracy"}, "model.weak_backbone"),
        ({"tuning__rate_factors": "1,0"}, "above 0"),
        ({"tuning__rule": "test"}, "Unknown selection rule"),
        ({"train__epoch_steps": "-1"}, "epoch_steps cannot be negative"),
    ],
)
def test_mistakes_end_before_training(fields, words):
    with pytest.raises(UserError, match=words):
        study(**fields)


@pytest.mark.parametrize(
    ("code", "name", "words"),
    [
        (OWN_FILE, "Focal", "is not a Method"),
        (OWN_FILE.replace('"focal"', '"erm"'), "FOCAL", "repeats"),
        (OWN_FILE.replace('knobs["gamma"]', 'knobs["gama"]'), "FOCAL", "KeyError: 'gama'"),
    ],
    ids=["class", "name", "loss"],
)
def test_mistakes_in_an_own_method_end_before_training(code, name, words, tmp_path):
    (tmp_path / "mine.py").write_text(code, encoding="utf-8")
    with pytest.raises(UserError, match=words):
        study(arms=f"erm,{tmp_path}/mine.py:{name}", correlations="0.9")
