"""What every shipped config promises."""

import csv
import dataclasses
import json
import math

import pytest
from matplotlib.text import Text

from sbias import load_model, main, runner, settings, show
from sbias.defaults import PRESETS
from sbias.errors import UserError
from sbias.reporting.page import Picture
from sbias.reporting.results import select
from sbias.studies.ours.architecture.networks import DEFAULT
from sbias.trained import Model
from sbias.training.jobs import by_cell, matching
from sbias.training.sweep import Sweep
from tests.studies.recorded import check_accuracy

CONFIGS = settings.shipped_configs()


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_lists_its_cells_without_training(name, preset, tmp_path, capsys):
    main.main([f"--config={name}:{preset}", "--dry_run", f"--workdir={tmp_path / 'unused'}"])
    count, _, cells = capsys.readouterr().out.rpartition(" seeds:\n")
    listed, _, seeds = count.splitlines()[-1].partition(" cells × ")
    assert len(set(cells.splitlines())) == int(listed) > 0
    assert int(seeds) >= 5 or preset == "smoke" or name.endswith("_search")
    assert not (tmp_path / "unused").exists()


# Each of these has test files of its own, and takes long to compile.
SLOW = {"vit_heads", "cartpole", "distance", "lottery", "simplicity", "mitigate", "waterbirds"}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] if name in SLOW else []) for name in CONFIGS],
)
def test_the_smoke_preset_writes_a_whole_workdir(name, tmp_path, capsys):
    main.main([f"--config=configs/{name}.py:smoke", f"--workdir={tmp_path}"])
    printed = capsys.readouterr().out
    results = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    manifest = json.loads((tmp_path / "config.json").read_text())
    assert (results["format"], results["preset"]) == (1, "smoke")
    assert results["data"]["source"] in " ".join(printed.split())
    assert manifest["versions"]["jax"]
    assert manifest["data"].get("fingerprint") or "simulated" in manifest["data"]["source"]
    assert results["rows"]
    for row in results["rows"]:
        assert row["selection"] in ("last", "val", "oracle")
        assert row["seeds"] == manifest["settings"]["seeds"]
        values = [value for value in row["values"] if value is not None]
        assert row["mean"] == (
            pytest.approx(sum(values) / len(values), 1e-4, 1e-6) if values else None
        )
    if len(manifest["settings"]["seeds"]) < 5:  # which can settle nothing
        assert {claim["verdict"] for claim in results["claims"]} <= {"inconclusive"}

    with (tmp_path / "metrics.csv").open(encoding="utf-8") as file:
        curves = [float(line["value"]) for line in csv.DictReader(file)]
    assert curves and all(map(math.isfinite, curves))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    png, gif, pdf = (
        {f.stem for f in tmp_path.glob(f"figures/*.{e}")} for e in ("png", "gif", "pdf")
    )
    assert page.count('src="data:image/') == len(png | gif) > 0 and pdf == png
    assert "http://" not in page and 'src="http' not in page

    show.main([str(tmp_path)])
    shown = capsys.readouterr().out
    assert "finished" in shown and "chosen_round" in shown

    study = runner.load_study(settings.load_config(f"{name}:smoke"))
    if name == "architecture":  # its search chooses the cells, so none can be added
        runs = study.train(Sweep(tmp_path / "checkpoints"))
        run = matching(runs, network=DEFAULT.name, measured_on="test")[-1]
        where = {key: run.cell[key] for key in ("dataset", "alpha")}
        check_accuracy(load_model(tmp_path, seed=1, arm="default", **where), run)
    elif type(study).__module__.startswith("sbias.studies."):
        outcomes = study.train(sweep := Sweep(tmp_path / "checkpoints"))
        check_that_added_arms_are_reported(study, outcomes)
        check_that_a_model_opens(study, sweep, outcomes[-1])


def check_that_a_model_opens(study, sweep, run):
    if study.config.experiment.startswith("cartpole"):
        with pytest.raises(UserError, match="trains an agent"):
            study.predictor(sweep, run.seed, run.cell)
    else:
        check_accuracy(Model(study.predictor(sweep, run.seed, run.cell)), run)


def check_that_added_arms_are_reported(study, outcomes):
    """Finished runs stand in for two added cells: a new arm, and a known one with a new key."""
    seeds = by_cell(outcomes)[-1]
    added = [
        dataclasses.replace(run, job=dataclasses.replace(run.job, cell=run.cell | change))
        for change in ({"arm": "my_arm"}, {"option": "my_option"})
        for run in seeds
    ]
    found = study.findings(outcomes + added)
    pictures = [i for section in found.sections for i in section.items if isinstance(i, Picture)]
    figures = [p.figure for p in pictures if not isinstance(p.figure, bytes)]
    drawn = " ".join(t.get_text() for f in figures for t in f.findobj(Text))
    assert select(found.rows, arm="my_arm") and select(found.rows, option="my_option")
    for word in ("my_arm", "my_option"):
        assert word in str(found.tables) and word in drawn
    finding = found.summary.partition("\n\n")[0]
    assert finding.endswith(".") and ". " not in finding
