"""An audit of the user's model, and the workdirs that hold one."""

import json
from pathlib import Path

import numpy as np
import pytest

import sbias
from sbias import main
from sbias.runs import outputs, repeating
from sbias.tools.audit import claims
from tests.classifiers.samples import biased, fair, frame

FILE = """
from pathlib import Path
from tests.classifiers import samples

predict = getattr(samples, Path(__file__).with_name("weights").read_text())
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def without_pages(monkeypatch):
    """Figures take most of a run's time."""

    def write(report, settings, workdir):
        (workdir / "figures").mkdir(exist_ok=True)
        (workdir / "report.html").touch()
        (workdir / "results.json").write_text(report.results.to_json())

    monkeypatch.setattr(outputs, "write_report", write)


@pytest.fixture(scope="module")
def data():
    return sbias.from_frame(frame(400))


def audit(data, model, **more):
    return sbias.audit(data, model=model, copies="none", **more)


def answers(results):
    return {claim.id: claim.answer for claim in results.claims}


def test_a_model_that_reads_the_mark_is_found_without_a_test_split(data):
    results = audit(data, biased)
    assert answers(results) == {"shortcut": "Shortcut found", "model_relies": "Model relies on it"}
    assert claims.judge_again(results) == results.claims
    assert "Evaluating your function `biased` on all 400 images." in results.notes
    assert "repeat the call there" in results.report.read_text(encoding="utf-8")


def test_a_fair_model_is_cleared_only_on_unseen_images(data, without_pages):
    results = audit(data, fair, workdir="run")
    assert set(answers(results).values()) == {"Not settled"}
    assert "model.unseen=true" in results.summary
    stored = [path.stat().st_mtime_ns for path in Path("run").rglob("values")]
    cleared = {"shortcut": "No shortcut found", "model_relies": "Model does not rely on it"}
    assert answers(audit(data, fair, workdir="run", overrides={"model.unseen": True})) == cleared
    assert stored == [path.stat().st_mtime_ns for path in Path("run").rglob("values")] != []
    assert answers(audit(frame(404, split=["train"] * 4 + ["test"] * 400), fair)) == cleared


def test_a_changed_function_never_gets_the_earlier_verdict(data, without_pages):
    def predict(images):
        return network(images)

    network = biased
    first = audit(data, predict)
    network = fair
    second = audit(data, predict)
    assert second.workdir.name == "audit-quick-2" and answers(second) != answers(first)
    with pytest.raises(sbias.UserError, match="holds a run of another model"):
        audit(data, predict, workdir=first.workdir)
    with pytest.raises(sbias.UserError, match="your model: your function `predict` there, None"):
        audit(data, None, workdir=first.workdir)
    renamed = audit(data, lambda images: biased(images))
    assert renamed.workdir == first.workdir and "`lambda`" in " ".join(renamed.notes)


def test_the_predictions_of_a_stopped_run_serve_no_other_model(data, without_pages):
    def stopping(images):
        if next(calls) > 8:
            raise KeyboardInterrupt
        return biased(images)

    calls = iter(range(100))
    with pytest.raises(KeyboardInterrupt):
        audit(data, stopping, workdir="run")
    with pytest.raises(sbias.UserError, match="holds a run of another model"):
        audit(data, fair, workdir="run")
    assert sbias.find(audit(data, biased, workdir="run").rows).mean == 0.5


def test_a_function_in_a_file_repeats_from_any_folder(data, without_pages, tmp_path, monkeypatch):
    Path("net.py").write_text(FILE)
    Path("weights").write_text("biased")
    flags = ["--config.model.path=net.py:predict", "--config.model.unseen", "--workdir=run"]
    main.main(["audit", data, "--config.data.copies=none", *flags])
    monkeypatch.chdir(tmp_path / "run")
    with pytest.raises(SystemExit, match=r"net\.py:predict.*\n.*--trust_code"):
        main.main(["--workdir=."])
    main.main(["--workdir=.", "--trust_code"])

    with pytest.raises(sbias.UserError, match="--trust_code"):
        repeating.same_data("audit", Path(), {}, False)
    carried = repeating.same_data("audit", Path(), {}, True).config.model
    assert (carried.path, carried.unseen) == (f"{tmp_path / 'net.py'}:predict", True)
    assert not repeating.same_data(
        "audit", Path(), {"model.path": "b.onnx"}, False
    ).config.model.unseen
    assert "path" not in repeating.same_data("compare", Path(), {}, False).config.model

    (tmp_path / "weights").write_text("fair")
    with pytest.raises(SystemExit, match="holds a run of another model"):
        main.main(["--workdir=.", "--trust_code"])

    manifest = json.loads(Path("config.json").read_text())
    manifest["settings"]["model"]["path"] = "predict@0123456789abcdef"  # after a kernel's restart
    Path("config.json").write_text(json.dumps(manifest))
    with pytest.raises(SystemExit, match="Repeat the call there, with model="):
        main.main(["--workdir=."])


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"prediction": "place"}, "Both model.path and data.prediction"),
        ({"plant": "color", "attribute": "none"}, "never saw a planted bias"),
        ({"features": np.eye(120)}, "Your model reads pixels"),
        ({"overrides": {"control": True}}, "nothing is trained"),
        ({"overrides": {"model.input.resize": 256}}, "this model has its own"),
        ({"data": None}, "your own images"),
    ],
)
def test_what_cannot_go_with_a_model(more, message):
    with pytest.raises(sbias.UserError, match=message):
        sbias.audit(**{"data": frame(), "model": fair} | more)
