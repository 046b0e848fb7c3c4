"""No way of opening a model or a run lets its code run unasked."""

import json
import shutil
from pathlib import Path

import pytest

import sbias
from sbias import main, predict, regenerate, runner, settings, show

TESTS = Path(__file__).parent
CODE = "open('ran', 'w').close()\n"
REFUSAL = r"(?s)would run Python code: .*\.py.*--trust_code.*trust_code=True"


@pytest.fixture(autouse=True)
def beside_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("theirs.py").write_text(CODE)


def edit(file, change):
    document = json.loads(Path(file).read_text())
    change(document)
    Path(file).write_text(json.dumps(document))


def run_with(field, value):
    shutil.copytree(TESTS / "release_1" / "compare", "run")
    *groups, name = field.split(".")
    edit(
        "run/config.json",
        lambda m: (m["settings"][groups[0]] if groups else m["settings"]).update({name: value}),
    )


def refuses(function, *arguments, **keywords):
    with pytest.raises((sbias.UserError, SystemExit), match=REFUSAL):
        function(*arguments, **keywords)
    assert not Path("ran").exists()


def runs_code(function, *arguments, **keywords):
    with pytest.raises((sbias.UserError, SystemExit)):  # the file defines nothing
        function(*arguments, **keywords)
    assert Path("ran").exists()


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("experiment", "theirs.py:Study"),
        ("arms", ["erm", "theirs.py:METHOD"]),
        ("model.backbone", "theirs.py:Net"),
        ("data.path", "theirs.py:load"),
    ],
)
def test_code_that_a_workdir_names(field, value):
    run_with(field, value)
    refuses(sbias.load_model, "run")
    refuses(sbias.load_model, "run", trust_code="false")
    refuses(sbias.Results.read("run").model)
    refuses(predict.main, ["run", "."])
    refuses(main.main, ["--workdir=run", "--dry_run"])
    if field == "data.path":
        refuses(main.main, ["--config=audit", "--data_from=run"])
        show.main(["run"])
        assert not Path("ran").exists()
    runs_code(sbias.Results.read("run").model, trust_code=True)


def test_code_in_a_saved_model():
    shutil.copytree(TESTS / "export" / "format_1" / "model", "model")
    Path("model/own_code.py").write_text(CODE)
    edit("model/model.json", lambda described: described["model"].update(learner={"own": "Net"}))
    with pytest.raises(sbias.UserError, match="says it lacks"):
        sbias.load_model("model")
    edit("model/model.json", lambda described: described.update(runs_own_code=True))
    refuses(sbias.load_model, "model")
    refuses(predict.main, ["model", "."])
    refuses(predict.main, ["model", ".", "--trust_code=false"])
    runs_code(predict.main, ["--trust_code", "model", "."])


@pytest.mark.parametrize("mode", ["--dry_run", "--judge_only", "--any_data"])
@pytest.mark.parametrize(
    "flags",
    [
        "--config=theirs.py:Study",
        "--config=configs/compare.py:smoke",
        "--config=compare --config.arms=erm,theirs.py:METHOD,dfr",
    ],
)
def test_code_that_a_published_command_names(flags, mode):
    Path("configs").mkdir(), Path("results/x").mkdir(parents=True), Path("docs").mkdir()
    shutil.copy("theirs.py", "configs/compare.py")
    shutil.copy(TESTS / "release_1" / "compare" / "results.json", "results/x")
    edit("results/x/results.json", lambda r: r.update(command=f"python -m sbias.main {flags}"))
    refuses(regenerate.main, [mode])


def test_only_the_results_of_ones_own_call_are_trusted(monkeypatch):
    monkeypatch.setattr(sbias, "load_model", lambda _, trust_code, **__: trust_code)
    config = settings.load_config(f"{TESTS / 'toy' / 'config.py'}:smoke", {"seeds": [0]})
    assert runner.run(config, "run").model()
    edit("run/results.json", lambda results: results.update(is_own=True))
    assert not sbias.Results.read("run").model()
