"""A stamp in most images of one class: found, edited, asked about, and audited as a hypothesis."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sbias
from sbias import main, runner, settings
from sbias.models.pretrained import extraction, onnx_networks
from sbias.regions import edits, search
from sbias.tools.discover import model as linear
from sbias.tools.discover import naming, thresholds
from sbias.training.learner import Inputs
from sbias.training.sweep import Sweep
from sbias.training.team import Part
from tests.models import tiny_siglip, transformers_names
from tests.tools import scans

N = 400
LABEL = np.arange(N) % 2
STAMPED = (LABEL == 1) ^ (np.arange(N) % 20 < 2)
FILES = [f"{'ill' if ill else 'fit'}/{row}.png" for row, ill in enumerate(LABEL)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stamps")
    scans.write(folder / "scans", scans.stamped(scans.unmarked(LABEL), STAMPED), LABEL)
    (folder / "net.py").write_text(scans.MODELS)
    return folder


@pytest.fixture(autouse=True)
def in_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def findings(study, workdir, model="", **fields):
    """Without drawing a page."""
    fields = {name.replace("__", "."): value for name, value in fields.items()}
    fields = {"data.path": "scans", "seeds": [0], "regions.edits": 100} | fields
    config = settings.load_config(
        f"{study}:smoke", fields | {"model.path": model and f"net.py:{model}"}
    )
    loaded = runner.load_study(config)
    return loaded.findings(loaded.train(Sweep(Path(workdir) / "checkpoints")))


def answers(found):
    return [claim.answer for claim in found.claims]


def test_the_stamp_is_shown_and_a_question_is_answered_without_computing_again(monkeypatch):
    monkeypatch.setattr(thresholds, "PINNED", 2)  # so that the evidence does not decide
    monkeypatch.setattr(thresholds, "MAYBE_FOREIGN", 0)
    fields = {"preset": "smoke", "seeds": [0], "workdir": "asked"}
    asked = sbias.discover("scans", model="net.py:by_stamp", **fields)
    first = asked.suspects[0]
    assert (first["kind"], first["class"], first["verdict"]) == ("region", "ill", "not settled")
    assert answers(asked) == ["Not settled"] * 2 and first["model_relies"] == "found"

    boxes = pd.read_csv("asked/regions.csv").query("suspect == @first['id']").set_index("file")
    assert (boxes.present[FILES] == STAMPED).all() and boxes.left.isna().sum() == N - STAMPED.sum()
    sides = boxes[["left", "top", "right", "bottom"]].median()
    np.testing.assert_allclose(sides, [0.75, 0.875, 1, 1], atol=0.07)
    pictures = {path.stem.partition("_")[2] for path in Path("asked/figures").glob("region-1*.png")}
    assert pictures == {"outlined", "crops", "spread", "paste", "erase"}

    monkeypatch.delattr(search, "regions")
    pastes = []
    monkeypatch.setattr(edits, "pasted", lambda image, *_: pastes.append(1) or (image, image))
    main.main(shlex.split(asked.steps[-2].command)[3:])
    accepted = sbias.Results.read("asked")
    assert answers(accepted) == ["Shortcut found", "Model relies on it"]
    assert accepted.suspects[0]["effect"] == first["effect"] == 1
    assert len(pastes) < 5  # for the pictures alone
    assert "bottom right is in 90% of the “ill” images and 10% of the others" in accepted.summary
    rejected = findings(
        "discover", "asked", "by_stamp", suspect__reject=first["id"], regions__edits=50
    )
    assert next(s for s in rejected.suspects if s["id"] == first["id"])["verdict"] == "cleared"
    with pytest.raises(sbias.UserError, match=r"No suspect has the id region-77.*region-1"):
        findings("discover", "asked", "by_stamp", suspect__accept="region-77")


def test_a_fair_model_is_cleared_only_if_it_has_not_seen_the_images():
    seen = findings("discover", "fair", "by_subject")
    assert answers(seen) == ["Shortcut found", "Not settled"]
    assert seen.steps[0].command.endswith("--config.model.unseen=True --trust_code")
    unseen = findings("discover", "fair", "by_subject", model__unseen=True)
    assert answers(unseen) == ["Shortcut found", "Model does not rely on it"]
    low, high = unseen.suspects[0]["effect_interval"]
    assert low < 0 == unseen.suspects[0]["effect"] < high


def test_without_a_model_the_reference_is_edited_and_said_not_to_be_the_users():
    found = findings("discover", "reference", regions__edits=20)
    assert found.suspects[0]["verdict"] == "found" and found.suspects[0]["measured_by"] != "gap"
    assert "(not yours)" in found.summary and "model.path" in found.steps[0].text


def test_with_predictions_alone_the_gap_is_used_and_edits_are_said_to_need_the_model():
    table = {"file": FILES, "label": LABEL, "said": STAMPED * 1}
    pd.DataFrame(table).to_csv("said.csv", index=False)
    fields = {"data__path": "said.csv", "data__image_dir": "scans", "data__prediction": "said"}
    found = findings("discover", "said", **fields)
    assert [found.suspects[0][key] for key in ("kind", "measured_by")] == ["region", "gap"]
    assert answers(found)[1] == "Model relies on it" and "need the model" in found.steps[0].text


@pytest.mark.slow
def test_stripes_behind_a_whole_digit_are_not_cleared_by_editing_a_part_of_them(tmp_path):
    fields = {"data__path": "", "dataset": "texture_mnist", "data__correlation": 1.0}
    assert answers(findings("discover", tmp_path, **fields)) == [
        "Shortcut found",
        "Model relies on it",
    ]


BOX, EXAMPLES = {"suspect__box": (0.7, 0.85, 1, 1)}, {"suspect__examples": FILES[3:13:2]}


@pytest.mark.parametrize(
    ("hypothesis", "model", "answer"),
    [
        (BOX, "by_stamp", "Model relies on it"),
        ({"suspect__box": (0, 0, 0.25, 0.25)}, "by_stamp", "Model does not rely on it"),
        (EXAMPLES, "by_stamp", "Model relies on it"),
        (EXAMPLES, "by_subject", "Model does not rely on it"),
        ({"suspect__examples": FILES[1:100:20]}, "by_stamp", "Not settled"),  # they have no stamp
    ],
)
def test_an_audit_tests_a_box_or_what_examples_share(hypothesis, model, answer, tmp_path):
    found = findings("audit", tmp_path, model, model__unseen=True, regions__edits=200, **hypothesis)
    assert answers(found)[1] == answer and [s["id"] for s in found.suspects] == ["region-1"]
    assert (answers(found)[0] == "Shortcut found") == (answer == "Model relies on it")


@pytest.mark.parametrize(("sign", "answer"), [(1, "Model relies on it"), (-1, "Not settled")])
@pytest.mark.slow
def test_an_audit_tests_the_region_that_fits_a_phrase(sign, answer, tmp_path, monkeypatch):
    def scorer(name, phrases):  # the first phrase describes orange, or its opposite
        weights = np.r_[sign, np.linspace(0, 0.5, len(phrases) - 1)]
        return lambda crops: np.outer(
            [np.mean(np.asarray(c)[..., 0] > 200) for c in crops], weights
        )

    monkeypatch.setattr(naming, "scorer", scorer)
    found = findings("audit", tmp_path, "by_stamp", suspect__words="a stamp", words__model="any")
    assert answers(found)[1] == answer


def test_a_vits_tokens_are_searched_and_a_region_gets_names(
    tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr(naming, "LEAST_FIT", 0)  # random weights fit no phrase well
    state = transformers_names.random_state("dinov2")
    vit = transformers_names.save(tmp_path_factory.mktemp("vit"), "dinov2", state)
    reader = tiny_siglip.save(
        tmp_path_factory.mktemp("siglip"), words=("text", "numbers", "a", "logo", "dots")
    )
    fields = {"regions__model": vit, "words__model": reader, "regions__edits": 20}
    first = findings("discover", tmp_path, "by_stamp", **fields).suspects[0]
    assert (first["kind"], first["verdict"], first["model_relies"]) == ("region", "found", "found")
    assert first["words"] and first["overlay_score"] != 0


def test_shards_divide_one_pass_that_gives_features_and_regions(tmp_path, monkeypatch):
    state = transformers_names.random_state("dinov2")
    vit, seen = transformers_names.save(tmp_path, "dinov2", state), []
    make = extraction.token_extractor

    def counting(weights):
        extract = make(weights)
        return lambda images: seen.extend(each.tobytes() for each in images) or extract(images)

    def on_host(name, action, *arguments, **options):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / name))
        seen.clear()
        return action(config, tmp_path / "run", *arguments, **options), len(seen)

    monkeypatch.setattr(extraction, "token_extractor", counting)
    monkeypatch.setattr(onnx_networks, "transformer", None)  # the pass in float32
    fields = {"data.path": "scans", "data.image_size": 64, "seeds": [0], "regions.edits": 20}
    fields |= {"regions.model": vit, "model.backbone": "regions", "model.path": "net.py:by_stamp"}
    fields |= {"report.images": False}
    config = settings.load_config("discover:smoke", fields)
    assert on_host("a", runner.run_shard, Part(0, 2))[1] == N + 32  # with the overlaid ones
    assert (tmp_path / "run/shared-features").exists()
    assert on_host("b", runner.run_shard, Part(1, 2))[1] == 0
    results, passed = on_host("c", runner.run, merge=True)
    first = results.suspects[0]
    assert (passed, first["kind"], first["verdict"]) == (0, "region", "found")
    assert not (tmp_path / "run/shared-features").exists()


def test_a_host_locates_first_in_the_images_whose_tokens_it_holds(tmp_path, monkeypatch):
    vit = transformers_names.save(tmp_path, "dinov2", transformers_names.random_state("dinov2"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "host"))
    fields = {"data.path": "scans", "data.image_size": 64, "regions.model": vit}
    config = settings.load_config("discover:smoke", fields | {"model.backbone": "regions"})
    data = runner.load_study(config)._seed_data[0]
    data._tokens.features(data.task.source().pool[data.examples.row[[3, 70]]], keeps=True)
    assert data.with_tokens.tolist() == [3, 70]


def test_the_reference_model_holds_where_another_machine_finds_other_axes():
    random = np.random.default_rng(0)
    features, label = random.normal(size=(50, 6)).astype("f") + 3, np.arange(50) % 2
    then = linear.Components.of(features, 0)
    now = linear.Components(then.mean + 1, then.axes @ np.linalg.qr(random.normal(size=(6, 6)))[0])
    readout = {"kernel": random.normal(size=(6, 2)), "bias": random.normal(size=2)}
    fold = linear.Fold.of(then(features), label, label >= 0, label >= 0, then)
    recorded = linear.LinearModel(2, 1.0).examine(readout, Inputs(None, None, fold, None))
    again = now.readout(recorded)
    expected = then(features) @ readout["kernel"] + readout["bias"]
    np.testing.assert_allclose(now(features) @ again["kernel"] + again["bias"], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"suspect__box": (10, 20, 30, 40)}, "shares of the image"),
        ({"suspect__box": (0, 0, 1, 0.5)}, "no room for a control"),
        (BOX | EXAMPLES, "one hypothesis"),
        ({"suspect__examples": FILES[:2]}, "3 files or more"),
        ({"suspect__examples": [*FILES[:3], "nowhere.png"]}, "nowhere.png, which fits 0 images"),
        ({"suspect__words": "a ruler"}, "words.model"),
        (BOX | {"regions__model": "net.py"}, "regions.model"),
    ],
)
def test_a_hypothesis_that_cannot_be_tested_is_refused(fields, message, tmp_path):
    with pytest.raises(sbias.UserError, match=message):
        findings("audit", tmp_path, **fields)
