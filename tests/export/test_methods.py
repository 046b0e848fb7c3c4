"""Saved models of every method and kind of backbone."""

import json
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import sbias
from sbias import runner, settings
from sbias.core.backbones import Backbone
from sbias.core.features import Encoding
from sbias.core.predictor import Frozen, Predictor
from sbias.data.own.arrays import from_arrays
from sbias.errors import UserError
from sbias.export import folder
from sbias.methods import registry
from sbias.methods.needs import Reads
from sbias.methods.tuning.standardised import units
from sbias.models.network import Network
from sbias.reporting.results import Results, find
from sbias.runs import migrate, workdir
from sbias.trained import Model
from sbias.training.learner import Inputs
from sbias.training.sweep import Sweep
from tests.export.runtime import run_file
from tests.models import torch_names, transformers_names

ROOT = Path(__file__).parents[2]
# "edits" needs the regions of a search. tools/test_mitigate.py saves and exports its model.
METHODS = {name: method for name, method in registry.METHODS.items() if name != "edits"}
ONE_PER_CLASS = {method.learner: name for name, method in METHODS.items()}.values()
RANDOM = np.random.default_rng(0)
LABELS = np.arange(160) % 2
PLACES = LABELS ^ (np.arange(160) % 8 < 2)
IMAGES = RANDOM.integers(0, 128, (160, 24, 32, 3), np.uint8) + np.uint8(LABELS * 9).reshape(
    -1, 1, 1, 1
)


def untrained(learner, inputs):
    """Variables of the right shapes, without compiling anything."""
    shapes = jax.eval_shape(learner.init_variables, inputs)
    return jax.tree.map(lambda x: RANDOM.uniform(0.01, 0.2, x.shape).astype(x.dtype), shapes)


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    state = transformers_names.random_state("dinov2")
    return transformers_names.save(tmp_path_factory.mktemp("vit"), "dinov2", state)


@pytest.fixture(scope="module")
def study(vit):
    fields = {"model.backbone": vit, "model.weak_backbone": vit, "arms": list(METHODS)}
    fields["train.epochs"] = 3  # a ticket takes two to find
    fields["data.path"] = from_arrays(IMAGES, LABELS, PLACES)
    return runner.load_study(settings.load_config("compare:smoke", fields))


def untrained_model(name, study):
    """The method's model, some images, and the probabilities that the method gives them."""
    arm, source = study.arm(study.cells()[0] | {"arm": name}), study.task.source()
    job, reads = arm.job(0, 0), arm.method.reads
    inputs = Inputs(jax.random.key(0), job.pool, job.data, job.knobs)
    variables, images = untrained(job.learner, inputs), job.data.images(job.pool, job.data.val)
    expected = jax.jit(job.learner.probabilities)(variables, inputs, images)
    frozen = Frozen.of(study.task.backbone, source, reads is Reads.HEADS)
    model = Model(
        Predictor(
            *(source.class_names, source.pool.shape[1:], source.framing, arm.cell, 0),
            *(job.learner, variables, len(expected) - 1),
            frozen=None if reads is Reads.PIXELS else frozen,
            units=units(job.data.look),
        )
    )
    return model, IMAGES[job.data.val.row], expected[-1]


@pytest.mark.parametrize("name", ONE_PER_CLASS)
def test_every_method_is_saved_without_code_or_data(name, study, tmp_path):
    model, images, expected = untrained_model(name, study)
    model.save(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"model.json", "weights.safetensors"}
    found = sbias.load_model(tmp_path).predict_proba(images)
    np.testing.assert_allclose(found, expected, atol=2e-5)
    assert np.ptp(found[:, 0]) > 1e-4


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("dfr", "last_heads") else pytest.param(name, marks=pytest.mark.slow)
        for name in METHODS
    ],
)
def test_every_method_is_exported(name, study, tmp_path):
    model, images, expected = untrained_model(name, study)
    model.export(tmp_path / "model.onnx")
    np.testing.assert_allclose(run_file(tmp_path / "model.onnx", images), expected, atol=2e-5)


@pytest.mark.parametrize("name", ["resnet", "vit"])
def test_networks_that_train_are_rebuilt_without_their_files(name, study, vit, tmp_path):
    save_file(torch_names.random_state(18), tmp_path / "resnet.safetensors")
    file = {"resnet": tmp_path / "resnet.safetensors", "vit": vit}[name]
    source, module = study.task.source(), Backbone(str(file), False).on_images(study.task.source())
    learner = sbias.Tunable(Network(module))
    variables = untrained(learner, Inputs(jax.random.key(0), source.pool, source.dataset(0), {}))
    given = Predictor(("a", "b"), source.pool.shape[1:], source.framing, {}, 0, learner, variables)
    Model(given).save(tmp_path / "model")
    assert str(file) not in (tmp_path / "model/model.json").read_text()
    (tmp_path / "resnet.safetensors").unlink()
    loaded = folder.load(tmp_path / "model")
    assert jax.tree.all(jax.tree.map(np.array_equal, loaded.variables, variables))


def test_a_frozen_run_opens_without_its_features_and_scores_what_it_recorded(
    vit, tmp_path, monkeypatch
):
    fields = {"model.backbone": vit, "arms": ["lff"], "seeds": [3], "tuning.trials": 1}
    fields["data.path"] = from_arrays(IMAGES, LABELS, PLACES)
    config = settings.load_config("compare:smoke", fields)
    study = runner.load_study(config)
    workdir.write_manifest(tmp_path, runner._manifest(config, study, ""))  # spares the report
    (run,) = study.train(Sweep(tmp_path / "checkpoints"))
    monkeypatch.delattr(Encoding, "_load")
    sbias.load_model(tmp_path).save(tmp_path / "model")
    data = run.job.data
    right = sbias.load_model(tmp_path / "model").predict(IMAGES[data.test.row]) == data.test.label
    recorded = run.record.chosen["test_correct"][0]
    assert np.bincount(data.group(data.test), right).tolist() == recorded.tolist()
    names = load_file(tmp_path / "model/weights.safetensors")
    assert not [name for name in names if "/biased" in name or "method" in name]


@pytest.mark.parametrize("arm", ["compare/jtt", "compare/dfr", "audit/erm", "audit/refit"])
def test_a_saved_model_scores_what_its_run_recorded(arm, tmp_path):
    name, arm = arm.split("/")
    run = shutil.copytree(ROOT / "tests/release_1" / name, tmp_path / name)
    task = runner.load_study(migrate.stored_config(workdir.require_manifest(run))).task
    data, selection = task.dataset("", 1), "val" if name == "compare" else "last"
    recorded = find(Results.read(run / "results.json").rows, selection=selection, arm=arm)
    sbias.load_model(run, arm=arm, seed=1).save(tmp_path / "model")
    shutil.rmtree(run)
    answers = sbias.load_model(tmp_path / "model").predict(
        data.images(task.source().pool, data.test)
    )
    assert (answers == data.test.label).mean() == pytest.approx(recorded.values[1], abs=1e-6)


def test_a_model_of_embeddings_takes_embeddings(tmp_path):
    learner, shape = sbias.Tunable(Network(Backbone(is_given=True).to_train(None))), (3,)
    readout = {"kernel": np.float32([[0, 1], [0, 0], [0, 0]]), "bias": np.zeros(2, np.float32)}
    look = {"feature_mean": np.float32([5, 0, 0]), "feature_scale": np.float32([2, 1, 1])}
    variables = {"params": {"readout": readout}}
    Model(Predictor(("a", "b"), shape, None, {}, 0, learner, variables, units=look)).save(tmp_path)
    model = sbias.load_model(tmp_path)
    chances = model.predict_proba([[5, 9, 9], [5 + 2 * np.log(3), -9, 0]])
    np.testing.assert_allclose(chances, [[0.5, 0.5], [0.25, 0.75]], atol=1e-6)
    for bad in ("bird.jpg", np.zeros((2, 4)), np.zeros(3), [[np.nan, 0, 0]]):
        with pytest.raises(UserError, match="mbedding"):
            model.predict(bad)


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "tests/release_1/compare", "runs/birds")
    Image.fromarray(IMAGES[0]).save("new.jpg")
    manual, names = (ROOT / "docs/models.md").read_text(encoding="utf-8"), {}
    saving, *exporting = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    exec(saving, names)
    assert names["names"] == [("two", "six")[names["probabilities"].argmax()]]
    exec("".join(exporting), names)
    assert names["classes"] == ["two", "six"]
    expected = names["model"].predict_proba(names["image"][None])
    np.testing.assert_allclose(names["probabilities"], expected, atol=1e-5)
    assert not json.loads(Path("birds-model/model.json").read_text())["runs_own_code"]
