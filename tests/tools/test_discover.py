"""The search from a user's files to its report, and on into the commands that it prints."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import sbias
from sbias import main, runner, settings
from sbias.runs import provenance, workdir
from sbias.training.sweep import Sweep
from tests.models import tiny_siglip

N = 400
RANDOM = np.random.default_rng(0)
LABEL = np.arange(N) % 2
PLACE = LABEL ^ (RANDOM.random(N) < 0.15)
NAMES = np.array(["=ant", "<b>ee"])[LABEL]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study_of(step):
    values, overrides = main.parse(shlex.split(step.command)[3:])
    overrides.pop("model.backbone", None)  # which would be downloaded
    return runner.load_study(main.plan(values, overrides).config)


def test_a_hidden_background_is_found_and_its_groups_go_into_the_next_steps(
    tmp_path, tmp_path_factory
):
    images = (
        RANDOM.integers(40, size=(N, 16, 16, 3))
        + np.array([[160, 0, 0], [0, 0, 160]])[PLACE, None, None]
    )
    images[LABEL == 0, 5:11, 8, 1] = images[LABEL == 1, 8, 5:11, 1] = 110
    files = [f"{index}.png" for index in range(N)]
    for file, image in zip(files, images, strict=True):
        Image.fromarray(image.astype(np.uint8)).save(file)
    table = {"file": files, "label": NAMES, "<i>day": RANDOM.integers(3, size=N)}
    pd.DataFrame(table).to_csv("labels.csv", index=False)

    reader = {
        "words.model": str(
            tiny_siglip.save(tmp_path_factory.mktemp("siglip"), words=("red", "blue"))
        )
    }
    results = sbias.discover(
        "labels.csv", preset="smoke", seeds=[0], workdir="found", overrides=reader
    )
    first, claim = results.suspects[0], results.claims[0]
    assert (first["kind"], first["verdict"]) == ("slice", "found")
    assert first["examples"] == (PLACE != LABEL).sum() and first["class"] in NAMES
    assert first["words"] and first["words"][0] in results.summary
    assert (claim.id, claim.verdict) == ("shortcut", "reproduced")
    by_name = {suspect["name"]: suspect for suspect in results.suspects}
    assert by_name["<i>day"]["verdict"] == "cleared"
    assert "data.attribute" not in " ".join(results.notes)
    assert first["model_relies"] == "found" and first["effect"] == first["gap"]

    written = pd.read_csv("found/examples.csv").set_index("file").loc[files]
    assert written.conflict[PLACE != LABEL].min() > written.conflict[PLACE == LABEL].max()
    assert set(written.label) == {"'=ant", "<b>ee"}
    page = (tmp_path / "found" / "report.html").read_text(encoding="utf-8")
    assert "<b>ee" not in page and "<i>day" not in page and ".png; " in page
    assert [figure["file"] for figure in results.figures] == ["figures/suspects.png"]

    source = study_of(results.steps[-1]).task.source()
    places = PLACE[[files.index(file) for file in source.files]]
    assert len(set(zip(source.attributes, places, strict=True))) == 2


def test_a_table_of_predictions_is_enough_and_trains_nothing(tmp_path):
    answer = np.array(["=ant", "<b>ee"])[np.where(RANDOM.random(N) < 0.6, PLACE, LABEL)]
    table = pd.DataFrame(
        {"label": NAMES, "scanner": PLACE, "age": RANDOM.normal(50, 9, N), "said": answer}
    )
    results = sbias.discover(table, prediction="said", workdir="judged")
    assert [(s["name"], s["verdict"]) for s in results.suspects] == [
        ("scanner", "found"),
        ("age", "cleared"),
    ]
    assert "the column “scanner” is" in results.summary and "your model relies" in results.summary
    assert not list(tmp_path.glob("judged/checkpoints/*"))
    assert study_of(results.steps[0]).task.source().attribute_title == "scanner"


def searched(table, **fields):
    """The findings on given predictions, without drawing a page."""
    fields = {f"data.{field}": value for field, value in fields.items()}
    table.to_csv("table.csv", index=False)
    fields |= {"data.path": "table.csv", "seeds": [0]}
    config = settings.load_config("discover", fields)
    study = runner.load_study(config)
    findings = study.findings(study.train(Sweep(Path("checkpoints"))))
    workdir.write_manifest(Path(), provenance.new_manifest(config, study, ""))
    Path("examples.csv").write_text(findings.files["examples.csv"], encoding="utf-8")
    return findings


def test_the_next_steps_get_a_numbers_ranges_and_splits_to_train_on():
    age = np.where(RANDOM.random(N) < 0.05, np.nan, RANDOM.normal(-3 + 6 * PLACE, 1))
    table = pd.DataFrame({"y": LABEL, "age": age, "suspect": "", "said": PLACE})
    table["a"], table["split"] = np.arange(N) // 2 % 2, "test"
    np.save("features.npy", RANDOM.normal(size=(N, 3)))
    findings = searched(table, prediction="said", features="features.npy", names="y 0=ant,a 0=no")
    assert findings.suspects[0]["name"] == "age" and len(findings.steps) == 3
    sources = [study_of(step).task.source() for step in findings.steps[::2]]  # audit and compare
    assert sources[0].predictions is not None and sources[1].sizes["train"] > N / 2
    for source in sources:
        assert source.class_names[0] == "ant"
        assert len(source.attribute_names) == 5
        assert (np.isnan(age) == (source.attributes == source.attribute_names.index("blank"))).all()


def test_a_doubtful_gap_on_a_balanced_test_set_clears_no_model():
    site, row = np.arange(400) // 2 % 2, np.arange(400) // 4
    said = LABEL ^ (row % 20 < np.where(site == LABEL, 3, 5))
    found = searched(pd.DataFrame({"y": LABEL, "site": site, "said": said}), prediction="said")
    assert [claim.answer for claim in found.claims] == ["No shortcut found", "Not settled"]


def test_predictions_of_training_rows_alone_clear_nothing():
    table = pd.DataFrame(
        {"y": LABEL, "site": LABEL ^ (np.arange(N) % 10 < 3), "said": LABEL, "split": "test"}
    )
    answers = [claim.answer for claim in searched(table, prediction="said").claims]
    assert answers == ["Shortcut found", "Model does not rely on it"]
    claim = searched(table.assign(split="train"), prediction="said").claims[1]
    assert claim.answer == "Not settled" and "Only training rows" in claim.measured


@pytest.mark.parametrize("rare", [("7", "8"), ("cow", "a, b")])
def test_tiny_classes_are_judged_or_come_with_a_flag_that_leaves_them_out(rare):
    table = pd.DataFrame({"Dx": [*rare * 3, *map(str, LABEL[6:])], "site": PLACE})
    judged = searched(table.assign(said=PLACE), label="dx", prediction="said")
    assert judged.suspects[0]["verdict"] == judged.suspects[0]["model_relies"] == "found"
    np.save("features.npy", RANDOM.normal(size=(N, 3)))
    fields = {"data.path": "table.csv", "data.label": "dx", "data.features": "features.npy"}
    with pytest.raises(sbias.UserError, match="These have fewer") as error:
        runner.load_study(settings.load_config("discover", fields))
    _, flag = main.parse(shlex.split(str(error.value).partition("leave them out: ")[2]))
    study = runner.load_study(settings.load_config("discover", fields | flag))
    assert len(study.task.source().class_names) == 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"folds": 1}, "between 2 and 20"),
        ({"probe_l2": 0}, "above 0"),
        ({"data.max_train": 8}, "6 training images"),
    ],
)
def test_mistakes_end_before_training(fields, message):
    with pytest.raises(sbias.UserError, match=message):
        runner.load_study(settings.load_config("discover:smoke", fields))
