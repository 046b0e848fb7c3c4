"""What a report gives away, and the commands on it."""

import html
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import sbias
from sbias import main, runner
from sbias.reporting import figures, page
from tests.toy import FOLDER

N = 200
LABEL = np.arange(N) % 2
SITE = LABEL ^ (np.arange(N) % 7 < 2)


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Images, a table with a model's predictions, and a second table with a measure."""
    folder = tmp_path / "Jane Doe" / "study"
    (folder / "scans").mkdir(parents=True)
    random = np.random.default_rng(0)
    files = [str(folder / "scans" / f"{row}.png") for row in range(N)]
    for file in files:
        Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(file)
    table = pd.DataFrame({"file": files, "label": LABEL, "said": SITE})
    table.to_csv(folder / "labels.csv", index=False)
    more = {"file": files, "age": random.normal(40 + 30 * SITE), "site": SITE}
    pd.DataFrame(more).to_csv(folder / "more.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return folder


def shared(workdir):
    text = html.unescape((workdir / "report.html").read_text(encoding="utf-8"))
    return re.sub(r'src="data:[^"]*"', "", text), (workdir / "results.json").read_text()


def pasted(workdir):
    commands = re.findall(r"<pre><code>(.*)</code></pre>", shared(workdir)[0])
    return [shlex.split(command)[3:] for command in commands]


def test_a_search_names_no_folder_and_its_commands_run_from_its_workdir(
    data, tmp_path_factory, monkeypatch
):
    workdir = tmp_path_factory.mktemp("private") / "run"
    pd.read_csv(data / "more.csv").drop(columns="site").to_csv(data / "more.csv", index=False)
    results = sbias.discover(
        data / "labels.csv",
        join=(data / "more.csv").relative_to(Path.cwd()),
        prediction="said",
        preset="smoke",
        seeds=[0],
        workdir=workdir,
        overrides={"report.images": False},
    )
    report, stored = shared(workdir)
    assert "Jane" not in report and ".png" in report
    assert not re.search(r"private|pytest", report + stored)
    assert [path.stem for path in workdir.glob("figures/*.png")] == ["suspects"]
    assert f"--data_from={workdir}" in results.steps[0].command  # to run from here

    monkeypatch.chdir(workdir)
    *steps, again = pasted(workdir)
    assert again == ["--workdir=."] and len(steps) == 3
    main.main(again)
    for step in steps:
        values, overrides = main.parse(step)
        overrides.pop("model.backbone", None)  # which would be downloaded
        config = main.plan(values, overrides).config
        assert not config.report.images
        study = runner.load_study(config)
        if config.experiment == "mitigate":
            assert study.suspects_digest
        else:
            assert config.data.join.count("|") == 1
            assert study.task.source().attribute_title == "suspect"


def test_pictures_go_and_come_back_without_training(data):
    workdir = Path("run")
    flags = {"path": data / "labels.csv", "join": data / "more.csv", "attribute": "site"}
    flags = [f"--config.data.{field}={value}" for field, value in flags.items()]
    main.main(["--config=audit:smoke", "--workdir=run", "--config.data.prediction=said", *flags])
    assert not re.search("Jane|pytest", "".join(shared(workdir)))
    assert pasted(workdir)[1:] == [["--workdir=run"]]  # after the command that mitigates

    def drawn():
        return {path.name for path in workdir.glob("figures/*")}

    before = drawn()
    for name in ("older.png", "older.pdf", "mine.png"):
        (workdir / "figures" / name).touch()
    main.main(["--workdir=run", "--config.report.images=false"])
    assert drawn() == {"groups.png", "groups.pdf", "mine.png"}
    assert (workdir / "report.html").read_text(encoding="utf-8").count("<img") == 1
    main.main(["--workdir=run"])
    assert "samples.png" not in drawn()
    main.main(["--workdir=run", "--config.report.images=true"])
    assert drawn() == before | {"mine.png"}


def test_any_drawn_image_counts_as_an_example_and_a_heatmap_does_not():
    own, axes = figures.new_figure(1, 1, 2, 2)
    assert not page.Picture("", "", "", own).shows_images
    axes[0, 0].imshow(np.eye(2))
    assert page.Picture("", "", "", own).shows_images
    matrix = figures.heatmap({"": np.eye(2)}, "ab", "ab")
    assert not page.Picture("", "", "", matrix).shows_images


def test_a_run_with_relative_code_is_extended_from_another_folder(tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path / "project" / "toy")
    config = tmp_path / "project" / "toy" / "config.py"
    config.write_text(config.read_text().replace("{file}", "toy/{file.name}"))
    workdir = tmp_path / "run"
    monkeypatch.chdir(tmp_path / "project")
    main.main(["--config=toy/config.py:smoke", f"--workdir={workdir}", "--config.seeds=0"])
    monkeypatch.chdir(workdir)
    main.main(["--workdir=.", "--trust_code", "--config.seeds=0,1"])
    results = sbias.Results.read(".")
    assert results.rows[0].seeds == (0, 1) and Path.cwd() == workdir
    assert results.command.endswith("--config=toy/config.py:smoke --config.seeds=0,1")


def test_an_old_workdir_takes_the_field_and_keeps_its_checkpoints(tmp_path):
    workdir = shutil.copytree(FOLDER.parent / "release_1" / "evo_heads", tmp_path / "run")
    saved = {path: path.stat().st_mtime_ns for path in workdir.rglob("*.npz")}
    main.main([f"--workdir={workdir}", "--config.report.images=false"])
    assert saved == {path: path.stat().st_mtime_ns for path in workdir.rglob("*.npz")}
    assert "is left out" in shared(workdir)[0] and not list(workdir.glob("figures/samples*"))
    assert json.loads(shared(workdir)[1])["config"]["report"] == {"images": False}
