"""Saved models outlive renames and moves inside sbias.

format_1/fields.txt lists each name that a release could store, with its fields. Only add to it.
The second release saved the model in format_1/own_code, whose code imports modules that moved.
"""

import dataclasses
import importlib
import pkgutil
from pathlib import Path

import flax.linen as nn
import numpy as np
import pytest

import sbias
from sbias import methods, models
from sbias.export import classes
from sbias.methods.tuning import knobs
from sbias.user_code import code_digest, moved

FIXTURE = Path(__file__).parent / "format_1"
LINES = map(str.split, (FIXTURE / "fields.txt").read_text().splitlines())
STORED = {name: fields for name, *fields in LINES}
IMAGES = np.random.RandomState(0).randint(256, size=(4, 4, 4, 3)).astype(np.uint8)


def test_every_stored_name_has_its_class_and_its_fields():
    assert {*classes.CLASSES, *classes.RETIRED} == set(STORED)
    for name, stored in STORED.items():
        kind = classes.named(name)
        fields = getattr(kind, "_fields", None) or [f.name for f in dataclasses.fields(kind)]
        assert set(stored) <= set(fields), name
        assert classes.name_of(kind) == classes.RETIRED.get(name, name)


@pytest.mark.parametrize("package", [methods, models])
def test_every_method_and_network_is_in_the_table(package):
    for entry in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        for name, kind in vars(importlib.import_module(entry.name)).items():
            is_model = isinstance(kind, type) and issubclass(kind, sbias.Tunable | nn.Module)
            if is_model and kind.__module__ == entry.name and not name.startswith("_"):
                assert classes.name_of(kind), f"Add {entry.name}.{name} to CLASSES"


def test_a_users_class_does_not_pass_for_a_built_in_one():
    for name in ("CNN", "UnevenIrm"):
        assert classes.name_of(type(name, (), {})) is None


def test_stored_code_that_names_moved_modules_predicts_as_it_did(tmp_path):
    model = sbias.load_model(FIXTURE / "own_code", trust_code=True)
    model.save(tmp_path)
    expected = [0.161973, 0.166089, 0.139185, 0.165039]
    for each in (model, sbias.load_model(tmp_path, trust_code=True)):
        np.testing.assert_allclose(each.predict_proba(IMAGES)[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("pickled", "expected"),
    [
        (b"csbias.methods.knobs\nKnobs\n.", knobs.Knobs),
        (b"ccloudpickle.cloudpickle\nsubimport\n(Vsbias.methods.knobs\ntR.", knobs),
    ],
)
def test_pickled_code_finds_what_has_moved(pickled, expected):
    exec(moved.with_current_paths(f"found = pickle.loads({pickled!r})"), names := {})
    assert names["found"] is expected


def test_every_move_leads_somewhere():
    for path in moved.MOVED.values():
        pkgutil.resolve_name(path)


@pytest.mark.parametrize(
    "path",
    [
        "sbias.methods.needs.Method",
        "sbias.methods.tunable.Tunable",
        "sbias.protocol.findings.Findings",
        "sbias.protocol.study.GridStudy",
        "sbias.protocol.study.Study",
        "sbias.reporting.results.Claim",
        "sbias.reporting.rows.difference",
        "sbias.reporting.rows.find",
        "sbias.data.own.arrays.from_arrays",
        "sbias.data.own.frames.from_frame",
        "sbias.runs.trained.load_model",
    ],
)
def test_a_digest_knows_public_names_by_their_released_paths(path):
    assert code_digest._installed_name(getattr(sbias, path.rpartition(".")[2])) == path
