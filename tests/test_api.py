"""The calls for notebooks. The example of docs/api.md, in test_docs.py, trains real models."""

import asyncio
import concurrent.futures
import dataclasses
import json
import shlex
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import sbias
from sbias import backend, main, regenerate, runner, settings, show
from sbias.reporting import ledger
from sbias.runs import migrate
from sbias.runs.workdir import require_manifest
from tests.toy import FOLDER, GRID, error_of

ROOT = Path(__file__).parent.parent
TOY = GRID.removeprefix("--config=")
STUDY = """
from tests.toy.descent import Descent
from tests.toy.toy_grid import STUDY, Job, np

RATE = {rate}

class Scaled(Descent):
    def step(self, *arguments):
        return Descent.step(Descent(RATE), *arguments)

class Mine(STUDY):
    def job(self, cell, seed):
        return Job(cell, seed, Scaled(0), self.config.train.epochs, None, *np.float32([1, 0.25]))
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def notebook(rate):
    exec(STUDY.format(rate=rate), names := {})
    return names


def test_importing_and_reading_results_need_no_jax():
    code = (
        "import sys, sbias; assert 'numpy' not in sys.modules;"
        "results = sbias.Results.read('tests/release_1/compare'); repr(results); str(results);"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
    assert all(getattr(sbias, name).__name__.endswith(name) for name in sbias.__all__)


def test_a_call_equals_the_command_that_it_records():
    results = sbias.run(TOY, seeds=np.arange(2), overrides={"train": {"epochs": 3}})
    assert results.workdir == Path("runs/config-smoke").absolute()
    recorded = json.loads((results.workdir / "config.json").read_text())["command"]
    main.main([*shlex.split(recorded)[3:], "--workdir=other"])
    other = sbias.Results.read("other")
    assert dataclasses.replace(other, command=results.command).to_json() == results.to_json()
    assert results.rows[0].seeds == (0, 1)


def test_the_default_workdir_resumes_its_own_run_and_leaves_others_alone():
    def folder(seeds, epochs=2):
        return sbias.run(TOY, seeds=seeds, overrides={"train.epochs": epochs}).workdir.name

    assert [folder([0]), folder([0], 3), folder([0, 1], 3), folder([0]), folder([1])] == [
        f"config-smoke{number}" for number in ("", "-2", "-2", "", "-3")
    ]


def test_it_runs_once_jax_has_started_in_an_event_loop_and_in_threads():
    devices = jax.devices()
    backend.configure(len(devices) + 1)
    assert jax.devices() == devices

    async def cell():
        return sbias.run(TOY, seeds=[0])

    expected = asyncio.run(cell()).rows
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        runs = threads.map(lambda name: sbias.run(TOY, seeds=[0], workdir=name), "ab")
    assert [results.rows for results in runs] == [expected] * 2


@pytest.mark.slow
def test_a_notebooks_study_resumes_until_its_code_changes():
    def result(names, **options):
        return sbias.run(names["Mine"], preset="smoke", seeds=[0], **options)

    names = notebook(0.3)
    first = result(names)
    assert first.workdir.name == "Mine-smoke" and result(notebook(0.3)).workdir == first.workdir
    assert result(notebook(0.2)).workdir != first.workdir
    with pytest.raises(sbias.UserError, match="Choose another --workdir"):
        result(notebook(0.2), workdir=first.workdir)


def test_a_study_in_a_file_is_guarded_by_its_hash():
    Path("mine.py").write_text(STUDY.format(rate=0.3))
    main.main(["--config=mine.py:Mine:smoke", "--config.seeds=0"])
    results = sbias.run("mine.py:Mine", preset="smoke", seeds=[0])
    assert (results.workdir.name, results.experiment) == ("Mine-smoke", "mine.py:Mine")
    assert settings.load_config("mine.py:Mine").preset == "quick"
    Path("mine.py").write_text(STUDY.format(rate=0.2))
    assert "the study's code" in error_of("--config=mine.py:Mine:smoke", results.workdir)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sbias.run(f"{FOLDER}/toy_grid.py"), "toy_grid.py:Name"),
        (lambda: sbias.run(f"{FOLDER}/toy_grid.py:Row"), "is not a study"),
        (lambda: sbias.run(f"{FOLDER}/toy_grid.py:Toy"), "must define train"),
        (lambda: sbias.run(f"{FOLDER}/toy_grid.py:Typo"), "has no 'Typo'"),
        (lambda: sbias.run(dict), "is not a study"),
        (lambda: sbias.run("audit:smoke", preset="paper"), "Leave out preset"),
        (lambda: sbias.run("audit", seeds=5), r"range\(5\)"),
        (lambda: sbias.run("audit", seeds=[1], overrides={"seeds": [2]}), "Leave one out"),
        (lambda: sbias.run("audit", workdir=Path("gs://bucket/run")), "Mount the bucket"),
        (lambda: sbias.audit("birds.csv", atribute="place"), "Did you mean data.attribute"),
        (lambda: sbias.audit(np.zeros((4, 8, 8))), "label= an array"),
        (lambda: sbias.compare(methods=[len], preset="smoke"), "is not a Method"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(call, cause):
    with pytest.raises(sbias.UserError, match=cause):
        call()
    assert not list(Path().iterdir())


def test_assigned_fields_are_checked_when_the_config_is_run():
    config = settings.load_config(TOY)
    config.seeds = (1, 1)
    for start in (sbias.run, lambda config: runner.run(config, "run")):
        with pytest.raises(sbias.UserError, match="repeated ids"):
            start(config)


def test_other_names_for_coded_values_write_the_report_again():
    config = settings.load_config(TOY, {"seeds": [0]}).unlock()
    config.data = {"names": ""}
    folder = sbias.run(config).workdir
    renamed = sbias.run(config, overrides={"data.names": "y 0=landbird"})
    assert renamed.workdir == folder and "landbird" in renamed.report.read_text(encoding="utf-8")


def test_a_finished_run_remembers_where_its_data_has_moved():
    config = settings.load_config(TOY, {"seeds": [0]}).unlock()
    config.data = {"path": "here.csv"}
    sbias.run(config)
    moved = sbias.run(config, overrides={"data.path": "there.csv"})
    assert moved.workdir.name.endswith("-smoke")
    assert migrate.stored_config(require_manifest(moved.workdir)).data.path == "there.csv"


def test_every_command_refuses_a_url(capsys):
    for command, argument in ((show, "gs://b/run"), (regenerate, "--root=gs://b")):
        with pytest.raises(SystemExit, match="Mount the bucket"):
            command.main([argument])
    assert ledger.main(["publish", "gs://b/run"]) and "Mount" in capsys.readouterr().err


def test_paths_frames_and_arrays_become_fields(monkeypatch):
    monkeypatch.setattr(runner, "run", lambda config, *_, **__: config)
    Path("birds.csv").touch()
    config = sbias.compare(Path("birds.csv"), "y", "place", split="fold", methods=["erm"])
    assert (config.data.path, config.arms) == (str(Path("birds.csv").absolute()), ("erm",))
    assert (config.data.label, config.data.split_column) == ("y", "fold")
    assert sbias.audit("tfds:beans", backbone="resnet18").data.path == "tfds:beans"

    images, labels = np.zeros((8, 4, 4), np.uint8), np.arange(8) % 2
    path = sbias.from_arrays(images, labels, 1 - labels)
    assert sbias.audit(images, pd.Series(labels), list(1 - labels)).data.path == path
    assert sbias.audit((images, labels, 1 - labels)).data.path == path

    frame = pd.DataFrame({"label": labels, "attribute": 1 - labels, "subject": range(8)})
    features = np.eye(8, dtype=np.float32)
    path = sbias.from_frame(frame, features)
    assert sbias.audit(frame, features=features).data.path == path
    data = sbias.audit(features, labels, 1 - labels, subject=range(8)).data
    assert (data.path, data.subject) == (path, "subject")
    with pytest.raises(sbias.UserError, match="one value per row"):
        sbias.audit(features, labels[:3])
