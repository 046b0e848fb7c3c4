import contextlib
import dataclasses
import json
import shutil
from pathlib import Path

import pytest

from sbias import backend, regenerate, runner
from sbias.reporting import ledger
from sbias.reporting.hypotheses import HOLM
from sbias.reporting.results import JUDGED_AGAIN, Results
from sbias.runs.rejudging import judged_again, late_rules
from sbias.training.team import Stopped
from tests.toy import run

CHECKOUT = Path(__file__).parent.parent
RELEASE = CHECKOUT / "tests" / "release_1"


@pytest.fixture(autouse=True)
def keep_compiled_programs(monkeypatch):
    monkeypatch.setattr(regenerate.jax, "clear_caches", lambda: None)
    monkeypatch.setattr(backend, "configure", lambda *_, **__: None)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    root = tmp_path_factory.mktemp("published")
    for name, preset in (("first", "smoke"), ("second", "quick")):
        with contextlib.chdir(CHECKOUT):  # a command with an absolute path is not recorded
            run(f"--config=tests/toy/config.py:{preset}", root / name, "--config.seeds=3,4")
        ledger.publish(root / name, root / "checkout", name)
    return root / "checkout"


@pytest.fixture
def root(published, tmp_path, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    return shutil.copytree(published, tmp_path / "checkout")


def results(root):
    return [json.loads(path.read_text()) for path in sorted(root.glob("results/*/results.json"))]


def edit(root, name, **changes):
    path = root / "results" / name / "results.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_it_restores_every_result_and_resumes_after_a_stop(root, published, monkeypatch):
    for name in ("first", "second"):
        edit(root, name, rows=[])

    def stop_the_second(config, workdir, original=runner.run, **options):
        if workdir.name == "second":
            raise Stopped("SIGTERM")
        return original(config, workdir, **options)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(runner, "run", stop_the_second)
        regenerate.main([f"--root={root}", "--trust_code"])
    saved = {path: path.stat().st_mtime_ns for path in root.glob("runs/*/*/checkpoints/*/*/*")}
    regenerate.main([f"--root={root}", "--trust_code", "--config.runtime.checkpoint_seconds=9"])
    assert saved and all(path.stat().st_mtime_ns == time for path, time in saved.items())
    assert results(root) == results(published)
    assert "## second" in (root / "docs" / "results.md").read_text()


def test_other_data_and_foreign_commands_replace_nothing(root, published):
    edit(root, "first", data={"source": "photographs", "sizes": {}, "fingerprint": "other"})
    edit(root, "second", command="echo hello")
    before = results(root)
    with pytest.raises(SystemExit, match=r"(?s)first: .*other data.*second: .*not one of sbias"):
        regenerate.main([f"--root={root}", "--trust_code"])
    assert results(root) == before
    regenerate.main(["first", f"--root={root}", "--trust_code", "--any_data"])
    assert results(root)[0] == results(published)[0]
    with pytest.raises(SystemExit, match="would change the results"):
        regenerate.main([f"--root={root}", "--trust_code", "--config.seeds=1"])


def test_every_published_command_is_still_valid(capsys, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    regenerate.main(["--dry_run"])
    assert len(capsys.readouterr().out.splitlines()) == len(results(Path())) > 0


def test_judging_trains_nothing_and_invents_no_commit(root, published):
    shutil.copytree(RELEASE / "lottery", root / "results" / "old")
    edit(root, "old", figures=[])
    regenerate.main([f"--root={root}", "--trust_code", "--judge_only"])
    first, old, second = once = results(root)
    assert [first, second] == results(published) and not (root / "runs").exists()
    assert first["config"]["seeds"] == [3, 4] and "runtime" not in first["config"]
    assert old["commit"] is None and old["config"]["tickets"] and JUDGED_AGAIN in old["notes"]
    assert any(claim["primary"] for claim in old["claims"])
    regenerate.main([f"--root={root}", "--trust_code", "--judge_only"])
    assert results(root) == once


@pytest.mark.parametrize(
    "path",
    [file.parent for file in sorted(CHECKOUT.glob("results/*/results.json"))],
    ids=lambda path: path.name,
)
def test_a_published_run_has_todays_verdicts(path):
    def verdicts(run):
        return [(claim.id, claim.verdict, claim.origin, claim.primary) for claim in run.claims]

    stored = Results.read(path)
    if judged := judged_again(stored):
        assert verdicts(judged) == verdicts(stored), "Run: python -m sbias.regenerate --judge_only"
        assert (JUDGED_AGAIN in judged.notes) == (JUDGED_AGAIN in stored.notes)
    assert sum(claim.primary for claim in stored.claims) <= 3


def test_rules_are_late_if_they_changed_and_not_if_only_their_level_did():
    published = Results.read(CHECKOUT / "results" / "irm_cmnist")
    claim = dataclasses.replace(published.claims[0], rule="Above 0.")
    stored = dataclasses.replace(published, claims=[claim], notes=[])
    assert not late_rules(stored, [dataclasses.replace(claim, rule=f"Above 0.{HOLM} 97.5% ones.")])
    assert late_rules(stored, [dataclasses.replace(claim, smallest_effect="+9 points")])
    assert late_rules(dataclasses.replace(stored, notes=[JUDGED_AGAIN]), [claim])
