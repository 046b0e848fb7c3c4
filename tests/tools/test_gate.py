"""A release gate on the suspects of an earlier search."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import sbias
from sbias import main, runner, settings
from sbias.regions import search
from sbias.reporting import page
from sbias.runs import gate
from sbias.tools.discover import attributes, baseline, kept
from sbias.tools.discover.examples import Examples
from sbias.training.sweep import Sweep
from tests.tools import scans

N = 400
LABEL = np.arange(N) % 2
STAMPED = (LABEL == 1) ^ (np.arange(N) % 20 < 2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The search is of `scans`. `new` has other images."""
    folder = tmp_path_factory.mktemp("gate")
    for seed, name in enumerate(("scans", "new")):
        scans.write(folder / name, scans.stamped(scans.unmarked(LABEL, seed), STAMPED), LABEL)
    (folder / "net.py").write_text(scans.MODELS)
    fields = {"data.path": folder / "scans", "model.path": f"{folder / 'net.py'}:by_stamp"}
    study = runner.load_study(settings.load_config("discover:smoke", fields | {"seeds": [0]}))
    found = study.findings(study.train(Sweep(folder / "search/checkpoints")))
    (folder / "search/suspects.npz").write_bytes(found.files["suspects.npz"])
    return folder


@pytest.fixture(autouse=True)
def in_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.delattr(search, "regions")  # nothing is searched again
    monkeypatch.setattr(page, "_encode", lambda figure: b"")  # drawing takes longer than the rest


def status(model, workdir, *flags, data="scans"):
    arguments = ["audit", data, "--gate", "--config.suspect.workdir=search", "--config.seeds=0"]
    arguments += [f"--config.model.path=net.py:{model}", "--config.model.unseen"]
    try:
        main.main([*arguments, *([f"--workdir={workdir}"] if workdir else []), *flags])
    except SystemExit as stop:
        return stop.code
    return 0


def test_the_status_follows_the_effect_and_the_tolerance(tmp_path):
    assert status("partly", tmp_path) == 3
    region = sbias.Results.read(tmp_path).suspects[0]
    low, high = region["effect_interval"]
    assert 0 < low < 0.2 < high
    others = ",".join(each["id"] for each in sbias.Results.read(tmp_path).suspects[1:])
    between, above = (region["effect"] + high) / 2, high + 0.1
    flags = f"--config.suspect.reject={others}", f"--config.gate.tolerance={between}"
    assert status("partly", tmp_path, *flags) == 4
    assert status("partly", tmp_path, flags[0], f"--config.gate.tolerance={above}") == 0


def test_a_fair_model_passes_only_on_images_that_it_has_not_seen(tmp_path):
    assert status("by_subject", tmp_path) == 0
    assert status("by_subject", tmp_path, "--config.model.unseen=false") == 4


def test_the_suspects_are_found_in_new_images_and_each_model_gets_a_workdir():
    assert [status(model, "", data="new") for model in ("by_stamp", "by_subject")] == [3, 0]
    first, second = (sbias.Results.read(f"runs/audit-quick{end}") for end in ("", "-2"))
    assert first.suspects[0]["shares"] == [0.9, 0.1] and first.suspects[0]["effect"] == 1
    assert second.suspects[0]["effect"] == 0


def test_the_model_is_run_although_its_predictions_are_stored(tmp_path, monkeypatch):
    calls, scores = [], sbias.classifiers.Classifier.probabilities
    monkeypatch.setattr(
        sbias.classifiers.Classifier,
        "probabilities",
        lambda *given: calls.append(1) or scores(*given),
    )
    counts = []
    for _ in range(2):
        assert status("by_subject", tmp_path) == 0
        counts.append(len(calls))
    assert counts[1] == 2 * counts[0] > 10


def test_a_baseline_is_paired_on_the_same_edits(tmp_path):
    assert status("partly", tmp_path, "--config.model.baseline=net.py:by_stamp") == 3
    region = sbias.Results.read(tmp_path).suspects[0]
    assert region["baseline"]["effect"] == 1 and region["baseline"]["change_interval"][1] < -0.6
    assert status("partly", tmp_path, "--config.model.baseline=net.py:partly") == 3
    same = sbias.Results.read(tmp_path).suspects[0]["baseline"]
    assert (
        same["change"] == 0
        and np.ptp(same["change_interval"]) < np.ptp(same["effect_interval"]) / 2
    )


def test_an_audit_of_a_column_is_gated_and_compared(tmp_path):
    path = sbias.from_arrays(scans.stamped(scans.unmarked(LABEL), STAMPED), LABEL, STAMPED)
    flags = "--config.suspect.workdir=", "--config.model.baseline=net.py:by_subject"
    assert status("by_stamp", tmp_path, *flags, data=str(path)) == 3
    changes = sbias.Results.read(tmp_path).tables[-1].body
    assert [line[2:4] for line in changes] == [["0.0", "100.0"], ["100.0", "90.0"]]


def test_a_column_points_the_same_way_in_data_that_leans_the_other_way(tmp_path):
    def data(stamped):
        return str(
            sbias.from_arrays(scans.stamped(scans.unmarked(LABEL, 5), stamped), LABEL, stamped)
        )

    assert (
        status("by_subject", tmp_path / "a", "--config.suspect.workdir=", data=data(STAMPED)) == 4
    )
    earlier = f"--config.suspect.workdir={tmp_path / 'a'}"
    assert status("partly", tmp_path / "b", earlier, data=data(~STAMPED)) == 3
    assert kept.read(tmp_path / "b").kept[0].is_due and not kept.read(tmp_path / "a").kept[0].is_due


@pytest.mark.parametrize(
    "values",
    [
        np.linspace(-3, 40, 60).round(2),
        [f"2020-01-{1 + d % 28:02}" for d in range(60)],
        ["a to z", "b", ""] * 20,
    ],
)
def test_other_rows_get_the_values_that_a_column_had(values):
    column = pd.Series(values).astype(str)
    codes, names = attributes.coded(column)
    np.testing.assert_array_equal(attributes.recoded(column[7:23], names), codes[7:23])
    assert names[attributes.recoded(pd.Series(["new"]), names)[0]] == "other"


def test_a_column_that_pointed_to_no_class_is_tested_in_both_directions(tmp_path):
    even = np.arange(N) // 2 % 2 == 1
    images = scans.stamped(scans.unmarked(LABEL), even)
    for number, column in enumerate((even, ~even)):
        data, first = str(sbias.from_arrays(images, LABEL, column)), tmp_path / str(number)
        status("by_subject", first, "--config.suspect.workdir=", data=data)
        earlier = f"--config.suspect.workdir={first}"
        assert status("partly", first / "next", earlier, data=data) in (3, 4)


def test_a_model_that_predicts_one_class_is_not_cleared(tmp_path, capsys):
    assert status("broken", tmp_path) == 4
    assert "better than chance" in " ".join(capsys.readouterr().out.split())


def test_the_interval_of_a_paired_gap_covers_the_truth():
    random, label, alignment = (
        np.random.default_rng(0),
        np.arange(600) % 2,
        np.tile([1, 1, 1, 1, -1, -1], 100),
    )
    rows = np.arange(600)

    def examples(correct):
        return Examples(rows, label, 0 * rows + 2, rows, 0 * rows, label ^ ~correct, 0.0 * rows, 2)

    misses = 0
    for luck in random.random((300, 600)):  # shared, as two versions share their hard images
        before, after = (examples(luck < np.where(alignment > 0, 0.9, p)) for p in (0.6, 0.7))
        value, error = baseline.of_gap("", "", alignment, before, after)[0].change
        misses += abs(value + 0.1) > 1.96 * error
        assert error < 0.035
    assert 3 <= misses <= 27


def test_a_suspect_that_is_neither_found_nor_accepted_fails_no_model(tmp_path):
    status("by_stamp", tmp_path)
    results = sbias.Results.read(tmp_path)
    for accepted, expected in ((False, 4), (True, 3)):
        suspects = [
            each | {"verdict": "cleared", "accepted": accepted} for each in results.suspects
        ]
        assert gate.outcome(dataclasses.replace(results, suspects=suspects))[0] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("audit:smoke scans --config.model.path=net.py:by_stamp", "rehearsal"),
        ("discover scans", "runs the model itself"),
        ("depth", "judges no model"),
        ("audit scans --config.model.path=net.py:by_stamp --config.gate.tolerance=5", "0.05 for 5"),
    ],
)
def test_a_gate_that_would_prove_nothing_is_refused(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main.main([*arguments.split(), "--gate"])
