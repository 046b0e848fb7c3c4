"""`load_model` for the studies. test_contract.py opens one model of each in the default tests."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest

import sbias
from sbias import runner, settings
from sbias.data.own.arrays import from_arrays
from sbias.errors import UserError
from sbias.runs import workdir
from sbias.studies.poster.vit_heads.learner import SINGLE, SUBSET
from sbias.tools.discover import model as reference
from sbias.training.classifier import Classifier
from sbias.training.sweep import Sweep
from tests.export.runtime import run_file
from tests.models import transformers_names
from tests.studies.recorded import check_accuracy, held_out

pytestmark = pytest.mark.slow

RELEASE = Path(__file__).parents[1] / "release_1"
LABELS = np.arange(120) % 2
IMAGES = np.random.default_rng(0).integers(0, 128, (120, 20, 20, 3), np.uint8)
IMAGES[LABELS == 1, :8] += 30


def trained(spec, folder, fields=()):
    """A workdir without its report."""
    config = settings.load_config(spec, {"seeds": [1], **dict(fields)})
    study = runner.load_study(config)
    workdir.write_manifest(folder, runner._manifest(config, study, ""))
    return study, study.train(Sweep(folder / "checkpoints"))


def check_copies(model, images, folder):
    """Saved and exported, it predicts the same."""
    pixels = images[:8] if images.dtype == np.uint8 else np.uint8(np.rint(255 * images[:8]))
    model.save(folder / "model", overwrite=True)
    model.export(folder / "model.onnx", overwrite=True)
    expected, saved = model.predict_proba(pixels), sbias.load_model(folder / "model")
    np.testing.assert_allclose(saved.predict_proba(pixels), expected, atol=1e-6)
    np.testing.assert_allclose(run_file(folder / "model.onnx", pixels), expected, atol=1e-4)


def test_a_stored_study_opens_and_names_its_choices(tmp_path):
    folder = shutil.copytree(RELEASE / "lottery", tmp_path / "run")
    assert sbias.load_model(folder, arm="ticket", selection="val").class_names == ("two", "six")
    with pytest.raises(UserError, match="'oracle' in selection; choose from last, val"):
        sbias.load_model(folder, arm="ticket", selection="oracle")


@pytest.mark.parametrize(
    ("name", "fields", "copied"),
    [
        ("bias_demo", {}, "biased"),
        ("depth", {}, None),
        ("distance", {}, None),
        ("simplicity", {}, "biased"),
        ("lottery", {"questions.ticket": "1/0.8", "questions.steps": 3}, "learned_mask"),
        ("evo_heads", {}, "evolution"),
        ("few_labels", {"arms": ["distrust", "spectrum"], "labels": [48]}, "spectrum"),
        ("irm_cmnist", {}, "irm"),
    ],
)
def test_every_cell_scores_what_its_run_recorded(name, fields, copied, tmp_path):
    study, runs = trained(f"{name}:smoke", tmp_path / "run", fields)
    for run in runs:
        for selection in study.model_options["selection"]:
            found = study.model_of(run, {"selection": selection})
            check_accuracy(sbias.trained.Model(found), run, selection)
    run = [run for run in runs if run.cell.get("arm") == copied or not copied][-1]
    check_copies(sbias.load_model(tmp_path / "run", **run.cell), held_out(run)[0], tmp_path)


def test_a_vit_keeps_the_heads_that_validation_chose(tmp_path):
    _, (run, *_) = trained("vit_heads:smoke", tmp_path / "run")
    alone = run.record.curves["val_correct"][:, SINGLE].sum(-1).argmax(1) + SINGLE.start
    for heads, selection, head in (
        ("all", "last", 0),
        ("best_subset", "last", SUBSET),
        ("best_head", "last", alone[-1]),
        ("best_head", "val", alone[run.record.chosen_round]),
    ):
        model = sbias.load_model(tmp_path / "run", **run.cell, heads=heads, selection=selection)
        check_accuracy(model, run, selection, head)
    assert model.class_names == ("odd", "even")
    check_copies(model, held_out(run)[0], tmp_path)
    with pytest.raises(UserError, match="best single head"):
        sbias.load_model(tmp_path / "run", **run.cell, selection="val")


@pytest.mark.parametrize("backbone", ["cnn", "dinov2"])
def test_a_search_gives_the_mean_of_its_folds(backbone, tmp_path):
    if backbone != "cnn":
        backbone = transformers_names.save(
            tmp_path, "dinov2", transformers_names.random_state(backbone)
        )
    fields = {"data.path": from_arrays(IMAGES, LABELS), "model.backbone": backbone}
    study, runs = trained("discover:smoke", tmp_path / "run", fields | {"regions.model": "pixels"})
    data, readouts = study._seed_data[1], {run.cell["fold"]: run.record.last for run in runs}
    expected = reference.probabilities(readouts, data.features, np.full(len(data.features), -1))
    model = sbias.load_model(tmp_path / "run")
    np.testing.assert_allclose(model.predict_proba(IMAGES[data.examples.row]), expected, atol=1e-4)
    check_copies(model, IMAGES, tmp_path)


@dataclasses.dataclass(frozen=True)
class Contrary(Classifier):
    def predict(self, variables, inputs, images):
        return 1 - super().predict(variables, inputs, images)


class Mine(sbias.GridStudy):
    title = question = "Mine"

    def cells(self):
        return [{"width": 2}, {"width": 2, "contrary": 1}]

    def job(self, cell, seed):
        kind = Contrary if "contrary" in cell else Classifier
        return self.task.job(cell, seed, self.task.learner(kind, widths=(cell["width"],)))


def test_a_users_study_needs_no_code_for_its_models(tmp_path):
    _, runs = trained(f"{__file__}:Mine:smoke", tmp_path / "run")
    for run in runs:
        model = sbias.load_model(tmp_path / "run", trust_code=True, **run.cell)
        check_accuracy(model, run)
        model.export(tmp_path / "model.onnx", overwrite=True)
        model.save(tmp_path / "model", overwrite=True)
        assert (tmp_path / "model/own_code.py").exists() == ("contrary" in run.cell)
