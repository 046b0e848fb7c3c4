"""What the second release stored, on data that is read otherwise today. Never regenerate it.

scans.npz has a patient column, copies, a hot pixel, and the labels cat and Cat.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sbias
from sbias import main, show

RELEASE = Path(__file__).parent / "release_2"
PREDICTIONS = json.loads((RELEASE / "predictions.json").read_text())
IMAGES = np.load(RELEASE / "scans.npz")["images"][:4]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))


@pytest.mark.parametrize("stored", PREDICTIONS.values(), ids=list(PREDICTIONS))
def test_a_workdirs_model_predicts_as_it_did(stored):
    model = sbias.load_model(stored["workdir"], **stored["cell"])
    assert list(model.class_names) == stored["classes"]
    np.testing.assert_allclose(model.predict_proba(IMAGES), stored["probabilities"], atol=2e-3)


def test_a_saved_model_predicts_as_it_did():
    found = sbias.load_model("model").predict_proba(IMAGES)
    np.testing.assert_allclose(found, PREDICTIONS["audit"]["probabilities"], atol=1e-4)


@pytest.mark.parametrize("workdir", ["audit", "compare"])
def test_a_run_with_other_units_opens_and_does_not_go_on(workdir):
    before = Path(workdir, "results.json").read_bytes()
    assert sbias.Results.read(workdir).rows and "finished" in next(show.describe(Path(workdir)))
    with pytest.raises(SystemExit, match="subjects and copies"):
        main.main([f"--workdir={workdir}", "--config.seeds=0,1"])
    assert Path(workdir, "results.json").read_bytes() == before
