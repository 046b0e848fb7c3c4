"""Stored runs of earlier releases: what opens, what continues, and what is refused."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import sbias
from sbias import main, runner, settings, show
from sbias.data.own.load import load_own
from sbias.runs import migrate, provenance
from sbias.runs import workdir as workdirs
from tests.toy import GRID, error_of, run

TESTS = Path(__file__).parent
FIRST_EDITIONS = TESTS / "release_2" / "first_editions"


def stored(study="compare", **changes):
    """A config.json of the first release, with other values for these groups' fields."""
    manifest = workdirs.require_manifest(TESTS / "release_1" / study)
    for group, fields in changes.items():
        manifest["settings"][group] |= fields
    return manifest


def files(folder):
    return {file: file.read_bytes() for kind in ("*.json", "*.npz") for file in folder.rglob(kind)}


def test_a_field_that_a_run_lacks_has_the_value_that_behaves_as_it_did(tmp_path, monkeypatch):
    run(GRID, tmp_path, "--config.precision=bfloat16", "--config.seeds=0")
    manifest = workdirs.require_manifest(tmp_path)
    del manifest["settings"]["precision"]
    workdirs.write_manifest(tmp_path, manifest)
    assert migrate.stored_config(manifest).precision == "float32"

    key = manifest["settings"]["experiment"], "smoke"
    monkeypatch.setitem(migrate._ABSENT, key, {"precision": "bfloat16"})
    assert "precision: bfloat16 there, float32 here" in error_of(GRID, tmp_path, "--config.seeds=0")
    run(GRID, tmp_path, "--config.precision=bfloat16", "--config.seeds=0,1")
    assert migrate.stored_config(workdirs.require_manifest(tmp_path)).seeds == (0, 1)


def test_the_absent_fields_are_fields_whose_default_differs():
    for (study, preset), fields in migrate._ABSENT.items():
        defaults = settings.default_fields(study, preset)
        assert all(defaults[field] != value for field, value in fields.items())


@pytest.mark.parametrize(("backbone", "framing"), [("cnn", "auto"), ("timm/resnet18", "stretch")])
def test_the_first_release_stretched_images_for_pretrained_weights(backbone, framing):
    assert migrate.stored_config(stored(model={"backbone": backbone})).data.framing == framing


@pytest.mark.parametrize("recorded", [{}, {"levels": -1.0}], ids=["first", "second"])
def test_the_first_scale_of_16_bit_images_is_only_for_opening(recorded):
    images = np.random.RandomState(0).randint(0, 1000, (40, 8, 8)).astype(np.uint16)
    path = str(sbias.from_arrays(images, np.arange(40) % 2))
    manifest = stored("audit", data={"path": path, **recorded})
    config = migrate.stored_config(manifest)
    as_trained = migrate.as_trained(config, manifest)
    whites = [
        runner.load_study(c).task.source().framing.white.integer for c in (config, as_trained)
    ]
    assert whites == [1023, 65535]
    with pytest.raises(sbias.UserError, match="levels must be 0 or more"):
        load_own(path=path, levels=-1)


@pytest.mark.parametrize(
    ("group", "field", "value", "message"),
    [
        ("data", "levels", -1.0, "cannot be negative"),
        ("data", "legacy", True, "reserved"),
        ("model", "legacy", True, "reserved"),
        ("tuning", "edition", 1, "was removed"),
    ],
)
def test_a_config_cannot_ask_for_earlier_behaviour(group, field, value, message):
    config = settings.load_config("compare:smoke").unlock()
    config[group][field] = value
    with pytest.raises(sbias.UserError, match=message):
        settings.checked(config)


def test_a_copied_config_gets_todays_defaults_for_the_fields_that_it_lacks():
    copied = settings.load_config(f"{TESTS}/release_1/configs/lottery.py:paper")
    assert copied.questions.ticket == settings.load_config("lottery:paper").questions.ticket


def test_a_comparison_of_first_editions_reprints_and_is_never_changed(tmp_path, capsys):
    folder = shutil.copytree(TESTS / "release_1" / "compare", tmp_path / "run")
    (folder / "figures").mkdir(exist_ok=True)
    (folder / "report.html").touch()
    before = files(folder)
    assert "finished" in next(show.describe(folder)) and sbias.Results.read(folder).rows
    main.main([f"--workdir={folder}"])
    assert "from an earlier release" in capsys.readouterr().err
    for flag in ("--config.seeds=0,1,2", "--rebuild", "--shard=0/2"):
        with pytest.raises(SystemExit, match="DivDis, IRM, V-REx, DFR and the"):
            main.main([f"--workdir={folder}", flag])
    assert files(folder) == before


@pytest.mark.parametrize(
    ("classes", "edition", "has_changed"),
    [(3, 2, True), (2, 2, False), (3, migrate.EDITION, False)],
)
def test_xrm_has_changed_only_for_more_than_two_classes(classes, edition, has_changed, tmp_path):
    images = np.random.RandomState(0).randint(0, 256, (60, 8, 8)).astype(np.uint8)
    path = sbias.from_arrays(images, np.arange(60) % classes)
    config = settings.load_config("compare:smoke", {"data.path": path, "arms": ["erm", "xrm"]})
    study, folder = runner.load_study(config), tmp_path / "run"
    asked = provenance.new_manifest(config, study, "")
    (folder / "checkpoints" / "dataset=own,arm=xrm,trial=0").mkdir(parents=True)
    workdirs.write_manifest(folder, asked | {"edition": edition})
    assert (
        "XRM" in migrate.changed_method(folder, asked | {"edition": edition}, study)
    ) == has_changed
    assert (workdirs.numbered(folder, asked, study) != folder) == has_changed


def test_a_first_edition_has_the_trials_that_it_had():
    manifest = stored(tuning={"trials": 100, "rule": "accuracy"})
    config = migrate.as_trained(migrate.stored_config(manifest), manifest)
    kind = migrate.study_as_trained(runner.study_class(config), manifest)
    assert len(runner.load_study(config, kind).cells()) == 2 * 3 * len(config.tuning.rate_factors)
    tuning, own = kind.tuning_class.of(config), [{"a": 1}, {"a": 2, "rate_factor": 0.5}]
    trials = tuning.settings(sbias.Method("jtt", sbias.Tunable, settings=own), True)[:4]
    assert [(t["a"], t["rate_factor"]) for t in trials] == [(1, 1), (2, 0.5), (1, 0.3), (2, 0.15)]
    assert not tuning.standardises and not tuning.group_free


@pytest.mark.parametrize("arm", ["dfr", "divdis", "irm", "vrex"])
def test_a_saved_first_edition_predicts_as_it_did(arm):
    """The second release saved these, with tuning.edition=1. Never regenerate them."""
    expected = np.load(FIRST_EDITIONS / "predictions.npz")
    found = sbias.load_model(FIRST_EDITIONS / arm).predict_proba(expected["images"])
    np.testing.assert_allclose(found, expected[arm], atol=1e-4)


@pytest.mark.parametrize(
    "path", sorted(TESTS.parent.glob("results/*/results.json")), ids=lambda p: p.parent.name
)
def test_a_published_command_still_gives_the_published_settings(path, monkeypatch):
    """If a default changes, the commands that relied on it must state its earlier value."""
    monkeypatch.chdir(TESTS.parent)
    published = json.loads(path.read_text(encoding="utf-8"))
    flags, overrides = main.parse(shlex.split(published["command"])[3:])
    today = json.loads(json.dumps(settings.load_config(flags.config, overrides).to_dict()))
    then = migrate.stored_fields({"settings": published["config"], "edition": published["edition"]})
    for field, value in settings.flatten(today).items():
        assert workdirs.is_free(field) or then[field] == value, field
