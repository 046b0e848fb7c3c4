"""What the first release wrote and promised. Never regenerate tests/release_1."""

import dataclasses
import functools
import importlib
import inspect
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from sbias import main, runner, settings
from sbias.data.catalog import load_sources
from sbias.data.entries import Choices
from sbias.reporting.results import JUDGED_AGAIN, Results, find, select
from sbias.runs.rejudging import judged_again
from sbias.trained import load_model

RELEASE = Path(__file__).parent / "release_1"
STUDIES = ("audit", "lottery")  # the methods of compare have changed: see test_migrate.py
API = json.loads((RELEASE / "api.json").read_text())


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def repeat(command_of, folder, *flags):
    """Runs the command that a results file records, and returns the rows that it leaves."""
    main.main([*shlex.split(read(command_of)["command"])[3:], f"--workdir={folder}", *flags])
    return values(folder / "results.json")


def values(path):
    """By row. The order of a cell's keys counts, since it names the checkpoints' folders."""
    return {
        (*row["cell"].items(), row["metric"], row["split"], row["selection"]): row["values"]
        for row in read(path)["rows"]
        if row["metric"] != "cramers_v"  # the release's estimate was biased upwards
    }


def saved(folder):
    return {file: file.read_bytes() for file in folder.glob("checkpoints/*/*/*.npz")}


def assert_stored_rows_are_judged_alike(stored, rebuilt):
    """The release stored no sampling error, so judging has to work it out."""
    assert rebuilt.commit == read(rebuilt.workdir / "config.json")["commit"]
    assert (JUDGED_AGAIN in rebuilt.notes) == any(claim.primary for claim in rebuilt.claims)
    if stored.experiment != "audit":  # whose answer is kept
        judged = judged_again(dataclasses.replace(stored, config=rebuilt.config))
        assert judged.claims == rebuilt.claims
        for metric in ("accuracy", "worst_group_accuracy"):
            for row in select(judged.rows, metric, "test"):
                today = find(rebuilt.rows, metric, "test", row.selection, **row.cell)
                if row.sampling or metric == "accuracy":
                    assert row.interval == pytest.approx(today.interval, abs=1e-5)


@pytest.mark.parametrize("study", STUDIES)
def test_a_workdir_rebuilds_to_the_same_figures_and_takes_another_seed(study, tmp_path):
    folder = shutil.copytree(RELEASE / study, tmp_path / study)
    stored, before = RELEASE / study / "results.json", saved(folder)
    rebuilt = repeat(stored, folder, "--rebuild")
    for row, expected in values(stored).items():
        assert rebuilt[row] == pytest.approx(expected, abs=1e-6), row
    assert saved(folder) == before
    assert_stored_rows_are_judged_alike(Results.read(stored), Results.read(folder))
    assert (folder / "metrics.csv").read_bytes() == (RELEASE / study / "metrics.csv").read_bytes()

    longer = RELEASE / study / "results_with_another_seed.json"
    extended = repeat(longer, folder)
    assert before.items() < saved(folder).items()
    for row, expected in values(longer).items():
        if "accuracy" in row:  # another CPU may round an example the other way
            assert extended[row] == pytest.approx(expected, abs=0.02), row


@pytest.mark.parametrize(("name", "expected"), read(RELEASE / "predictions.json").items())
def test_a_stored_model_gives_the_same_answers(name, expected, tmp_path):
    study, arm = name.split("/")
    source = load_sources(["color_mnist"]).sources["color_mnist"]
    data = source.dataset(0)
    images = np.asarray(data.images(source.pool, data.test.take(slice(len(expected)))))
    model = load_model(shutil.copytree(RELEASE / study, tmp_path / study), arm=arm, seed=1)
    assert "".join(map(str, model.predict(images))) == expected


@pytest.mark.parametrize("config", sorted(RELEASE.glob("configs/*.py")), ids=lambda p: p.stem)
def test_a_copied_config_still_names_its_study_and_has_every_field(config):
    copied, shipped = (settings.load_config(f"{name}:smoke") for name in (config, config.stem))
    assert set(settings.flatten(copied.to_dict())) == set(settings.flatten(shipped.to_dict()))
    assert runner.load_study(copied).cells()


def test_a_copied_config_trains_what_it_did(tmp_path):
    stored = RELEASE / "audit" / "results.json"
    trained = repeat(stored, tmp_path, f"--config={RELEASE / 'configs' / 'audit.py'}:smoke")
    for row, expected in values(stored).items():
        if {"accuracy", "group_mean_accuracy"} & set(row):
            assert trained[row] == pytest.approx(expected, abs=0.02), row
    assert read(tmp_path / "results.json")["data"] == read(stored)["data"]


@pytest.mark.parametrize(("name", "released"), API.items(), ids=list(API))
def test_a_public_name_imports_and_takes_the_same_arguments(name, released):
    module, _, path = name.partition(":")
    thing = functools.reduce(getattr, path.split("."), importlib.import_module(module))
    if not released:
        return
    now = inspect.signature(thing).parameters
    if thing is load_sources:  # it passes its keywords on
        now = {**now, **inspect.signature(Choices).parameters}
        released = [[p, "POSITIONAL_OR_KEYWORD", default] for p, _, default in released]
        del now["fields"]
    positional = [name for name, kind, _ in released if kind == "POSITIONAL_OR_KEYWORD"]
    assert list(now)[: len(positional)] == positional
    for parameter, kind, default in released:
        assert now[parameter].kind.name == kind
        if default is not None:
            assert now[parameter].default is not inspect.Parameter.empty
            assert default in ("...", repr(now[parameter].default))
    added = (now[name] for name in now.keys() - {parameter for parameter, *_ in released})
    assert all(p.default is not p.empty or p.kind.name.startswith("VAR_") for p in added)
