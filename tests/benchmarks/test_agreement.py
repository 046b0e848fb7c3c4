"""The accelerator check must be able to fail."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "release_1" / "evo_heads"


@pytest.fixture
def agreement(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("agreement")


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(STORED, tmp_path / "copy")


@pytest.mark.parametrize(("change", "agrees"), [(0.01, True), (0.5, False), (None, False)])
def test_figures_may_differ_by_rounding_only(agreement, copy, change, agrees):
    results = json.loads((copy / "results.json").read_bytes())
    for row in results["rows"][::10]:
        row["values"] = [change and value + change for value in row["values"]]
    (copy / "results.json").write_text(json.dumps(results))
    assert agreement.of_workdirs(STORED, copy).agrees == agrees


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_other_first_losses_fail(agreement, copy, factor):
    for file in copy.glob("checkpoints/*/*/round-*.npz"):
        record = dict(np.load(file))
        np.savez(file, **record | {"curves/loss": record["curves/loss"] * factor})
    assert not agreement.of_workdirs(STORED, copy).agrees
