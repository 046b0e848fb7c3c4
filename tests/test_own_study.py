"""The study and the data set of docs/own_studies.md, run as that page says."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import sbias
from sbias import main, runner, settings
from sbias.training.sweep import Sweep

PAGE = (Path(__file__).parent.parent / "docs" / "own_studies.md").read_text(encoding="utf-8")
ON_DIGITS, ON_BARS = (shlex.split(line)[3:] for line in re.findall(r"```sh\n(.*?)```", PAGE, re.S))


@pytest.fixture(autouse=True)
def saved_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, code in re.findall(r"Save this as `(.+?)`:\s+```python\n(.*?)```", PAGE, re.S):
        Path(name).write_text(code, encoding="utf-8")


def test_the_study_trains_on_the_data_set_and_judges_its_claim():
    main.main([*ON_BARS, "--config.seeds=range(5)", "--config.widths=1,32"])
    results = sbias.Results.read("runs/bars/results.json")
    worst = [sbias.find(results.rows, "worst_group_accuracy", width=w) for w in (32, 1)]
    (claim,) = results.claims
    assert claim.measured == sbias.difference(*worst).seed_text()
    assert sbias.find(results.rows, "accuracy/upright, dark", width=32).finite
    assert claim.statement in Path("runs/bars/report.html").read_text(encoding="utf-8")


def test_the_study_plans_its_cells_on_the_built_in_digits(capsys):
    main.main([*ON_DIGITS, "--dry_run"])
    assert capsys.readouterr().out.endswith("2 cells × 2 seeds:\n  width=4\n  width=32\n")


def test_a_learner_of_ones_own_gets_its_knobs(tmp_path):
    class Scaled(sbias.Tunable):
        def loss(self, variables, batch, inputs):
            loss, updated = super().loss(variables, batch, inputs)
            return inputs.knobs["scale"] * loss, updated

    config = settings.load_config("width.py:Width:smoke", {"data.path": "bars.py:bars"})
    task = runner.load_study(config).task
    learner = task.learner(Scaled, widths=(1,))
    jobs = [task.job({"scale": scale}, 0, learner, {"scale": scale}) for scale in (1.0, 3.0)]
    once, thrice = (run.record.curves["loss"][1:] for run in Sweep(tmp_path / "c").run(jobs))
    np.testing.assert_allclose(thrice, 3 * once, rtol=1e-3)  # Adam's steps ignore the scale


def test_a_data_set_that_returns_no_path_is_refused():
    Path("broken.py").write_text("def nothing():\n    return None\n")
    with pytest.raises(SystemExit, match=r"data set broken\.py:nothing failed.*\n.*returns a path"):
        main.main([*ON_DIGITS, "--config.data.path=broken.py:nothing"])
