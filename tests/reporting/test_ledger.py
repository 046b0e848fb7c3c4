import dataclasses
import json
import re
from pathlib import Path

import pytest

from sbias.reporting import ledger
from sbias.reporting.page import Picture, Report, Section, write_report
from sbias.reporting.results import JUDGED_AGAIN, Results

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def finish_run(results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def finish(main="curves", **changes):
        pictures = [Picture(name, name, "", b"GIF89a", name == main) for name in ("curves", "more")]
        changed = dataclasses.replace(results, **changes)
        write_report(Report("Title", "", "", changed, [Section("", "", pictures)]), {}, Path("run"))

    return finish


def test_publishing_again_replaces_the_run_and_keeps_its_note(finish_run):
    finish_run()
    assert ledger.main(["publish", "run"]) == 0
    Path("results/depth/NOTE.md").write_text("Two cores.")
    finish_run(main="more")
    assert ledger.main(["publish", "run"]) == 0
    assert {path.name for path in Path("results").rglob("*.*")} == {
        "results.json",
        "more.gif",
        "NOTE.md",
    }
    assert Path("results/depth/results.json").read_bytes() == Path("run/results.json").read_bytes()


def test_the_page_orders_runs_and_links_their_files(finish_run, results):
    for experiment, name in [("own", "a"), ("lottery", "b"), ("depth", "c")]:
        finish_run(experiment=experiment)
        ledger.main(["publish", "run", "--name", name])
    Path("results/b/NOTE.md").write_bytes(b"\xef\xbb\xbfOn *two* cores.\r\nCut short.\r\n")
    assert ledger.main(["build"]) == 0
    page = Path("docs/results.md").read_text(encoding="utf-8")
    assert re.findall("^## (.*)", page, re.MULTILINE) == ["Verdicts", "c", "b", "a"]
    assert "3 reproduced, 0 not reproduced" in page
    assert "\nOn *two* cores.\nCut short.\n" in page.split("## b")[1]
    assert "| 61.87 | 58.9% | Above 0. | reproduced |" in page
    assert results.tables[0].markdown() in page
    links = re.findall(r"\]\((\.\./.*?)\)", page)
    assert len(links) == 6
    assert all(Path("docs", link).is_file() for link in links)


def test_a_run_goes_on_its_studys_page_and_the_written_text_stays(finish_run, results):
    finish_run()
    for name in ("depth", "depth_long"):
        ledger.main(["publish", "run", "--name", name])
    page = Path("docs/studies/depth.md")
    page.parent.mkdir(parents=True)
    page.write_text("# Depth\n\nBy hand.\n")
    assert ledger.main(["build"]) == 0
    page.write_text(page.read_text("utf-8") + "\nAdded later.\n", "utf-8")
    assert ledger.main(["build", "--check"]) == 0
    Path("results/depth_long/results.json").unlink()
    assert ledger.main(["build"]) == 0
    text, index = page.read_text("utf-8"), Path("docs/results.md").read_text("utf-8")
    assert text.startswith("# Depth\n\nBy hand.\n") and text.endswith("\nAdded later.\n")
    assert re.findall("(?m)^### (.*)", text) == ["depth"] and "(studies/depth.md#depth)" in index
    for part in (results.command, results.tables[0].markdown()):
        assert text.count(part) == 1 and part not in index
    assert all((page.parent / link).is_file() for link in re.findall(r"\((\.\./res.*?)\)", text))


def test_the_findings_have_a_line_for_each_primary_claim(finish_run, results):
    plain = results.claims[0]
    theirs = dataclasses.replace(plain, origin="source", primary=True, figure="59%", control="50%")
    open_one = dataclasses.replace(
        theirs, published="61.87 (Figure 3-3)", verdict="inconclusive", seeds_needed=12
    )
    finish_run(claims=[theirs, open_one, dataclasses.replace(plain, primary=True), plain])
    ledger.main(["publish", "run"])
    Path("results/depth/NOTE.md").write_text("Two cores.\n\n> A caveat\n> of two lines.\n\nMore.")
    assert ledger.main(["build"]) == 0
    page = Path("docs/findings.md").read_text(encoding="utf-8")
    assert "with a verdict: 1 of 2.\n" in page and "Further runs" not in page
    assert page.endswith(
        "|-|-|-|-|-|\n"
        "|Shallow nets keep shape|61.87|59%|50%|reproduced|\n"
        "|Shallow nets keep shape|ditto|59%|50%|inconclusive: needs 12 seeds|\n"
        "|Shallow nets keep shape|ours|–|–|reproduced|\n\n"
        "> A caveat\n> of two lines.\n\n"
        "![depth](../results/depth/figures/curves.gif)\n"
    )
    Path("docs/findings.md").write_text("Edited.")
    assert ledger.main(["build", "--check"]) == 1


def test_the_findings_group_runs_and_name_late_rules_and_missing_claims(finish_run, results):
    primary = [dataclasses.replace(results.claims[0], primary=True)]
    runs = {
        "depth": {},
        "search": {"claims": []},
        "compare": {"experiment": "compare", "claims": primary},
        "lottery": {"experiment": "lottery", "claims": primary},
        "birds_a": {"experiment": "lottery", "claims": primary, "notes": [JUDGED_AGAIN]},
        "birds_b": {"experiment": "lottery", "claims": primary},
    }
    for name, changes in runs.items():
        finish_run(**changes)
        ledger.main(["publish", "run", "--name", name])
        Path("results", name, "NOTE.md").write_text("> Shared.")
    assert ledger.main(["build"]) == 0
    head, birds, lottery = Path("docs/findings.md").read_text(encoding="utf-8").split("\n## ")
    assert "**after** these runs: [birds_a](results.md#birds_a).\n" in head
    assert "Further runs: [depth](results.md#depth), [compare](results.md#compare).\n" in head
    assert re.findall(r"(?m)^\|\[(\w+)\]", birds) == ["a", "b"]
    assert birds.count("> Shared.") == birds.count("![") == 1
    assert lottery.startswith("[lottery]")


def test_a_claim_that_two_runs_of_a_study_judge_counts_once(finish_run, results):
    settled = dataclasses.replace(results.claims[0], origin="source", primary=True)
    other = dataclasses.replace(settled, id="other", statement="Another claim.")
    runs = {
        "depth": [dataclasses.replace(settled, verdict="inconclusive")],
        "depth_long": [settled],
        "depth_wide": [settled, other],
        "depth_wide_short": [other],
    }
    for name, claims in runs.items():
        finish_run(claims=claims)
        ledger.main(["publish", "run", "--name", name])
    assert ledger.main(["build"]) == 0
    page = Path("docs/findings.md").read_text(encoding="utf-8")
    further = ", ".join(f"[{n}](results.md#{n})" for n in ("depth_long", "depth_wide_short"))
    assert f"with a verdict: 1 of 2.\n\nFurther runs: {further}.\n" in page
    assert "\n|Shallow nets keep shape|61.87|–|–|inconclusive|\n|[wide](" in page


@pytest.mark.parametrize(
    ("first", "second", "counted"), [("depth", "depth_long", 0), ("depth_follow_up", "depth", 1)]
)
def test_a_claim_is_primary_or_not_as_in_the_main_run(finish_run, results, first, second, counted):
    for name, primary in {first: False, second: True}.items():
        finish_run(
            claims=[dataclasses.replace(results.claims[0], origin="source", primary=primary)]
        )
        ledger.main(["publish", "run", "--name", name])
    assert ledger.main(["build"]) == 0
    page = Path("docs/findings.md").read_text(encoding="utf-8")
    assert f"with a verdict: {counted} of {counted}." in page


@pytest.mark.parametrize("last", ["depth_follow_up", "depth_follow_up_follow_up"])
def test_a_follow_up_decides_even_where_it_is_less_sure(finish_run, results, last):
    settled = dataclasses.replace(results.claims[0], origin="source", primary=True)
    other = dataclasses.replace(settled, id="other", statement="Another claim.")
    runs = {
        "depth": [settled, other],
        "depth_follow_up": [settled],
        "depth_long": [settled],
    } | {last: [dataclasses.replace(settled, verdict="inconclusive")]}
    for name, claims in runs.items():
        finish_run(claims=claims)
        ledger.main(["publish", "run", "--name", name])
    assert ledger.main(["build"]) == 0
    page = Path("docs/findings.md").read_text(encoding="utf-8")
    assert "with a verdict: 1 of 2.\n\nFurther runs: " in page
    assert page.count("Shallow nets keep shape") == 1
    assert f"#{last}): Shallow nets keep shape|ditto|–|–|inconclusive|" in page


def test_older_results_get_the_commit_and_config_of_their_workdir(finish_run):
    finish_run()
    data = {"dir": "mnist", "path": str(Path("birds.csv").absolute())}
    settings = {"seeds": [0], "runtime": {"devices": 2}, "data": data}
    manifest = {"finished": True, "commit": "abc", "settings": settings}
    Path("run/config.json").write_text(json.dumps(manifest))
    published = Results.read(ledger.publish(Path("run"), Path()))
    assert published.commit == "abc"
    assert published.config == {"seeds": [0], "data": {"path": "birds.csv"}}


def test_check_notices_a_stale_page_and_writes_nothing(finish_run, capsys):
    finish_run()
    ledger.main(["publish", "run"])
    assert ledger.main(["build", "--check"]) == 1
    assert not Path("docs").exists()
    ledger.main(["build"])
    assert ledger.main(["build", "--check"]) == 0
    Path("results/depth/NOTE.md").write_text("New.")
    assert ledger.main(["build", "--check"]) == 1
    assert "out of date" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["publish", "nowhere"], "finished run"),
        (["publish", "run", "--name", "a/b"], "cannot name a folder"),
        (["build"], "holds no run"),
    ],
)
def test_mistakes_are_explained(finish_run, capsys, arguments, message):
    finish_run()
    assert ledger.main(arguments) == 1
    assert message in capsys.readouterr().err


def test_a_run_that_lost_a_figure_is_not_published(finish_run, capsys):
    finish_run()
    Path("run/figures/curves.gif").unlink()
    assert ledger.main(["publish", "run"]) == 1
    assert "curves.gif" in capsys.readouterr().err
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("manifest", "message"),
    [('{"finished": false}', "is not finished"), ('{"finis', "damaged"), ("[]", "damaged")],
)
def test_results_beside_an_unfinished_run_are_not_published(finish_run, capsys, manifest, message):
    finish_run()
    Path("run/config.json").write_text(manifest)
    assert ledger.main(["publish", "run"]) == 1
    assert message in capsys.readouterr().err
    assert not Path("results").exists()
    Path("run/config.json").write_text('{"finished": true}', encoding="utf-8-sig")
    assert ledger.main(["publish", "run"]) == 0


def test_another_preset_does_not_replace_a_published_run(finish_run, capsys):
    finish_run()
    ledger.main(["publish", "run"])
    finish_run(preset="smoke")
    assert ledger.main(["publish", "run"]) == 1
    assert "--name" in capsys.readouterr().err


@pytest.mark.skipif(not any(CHECKOUT.glob("results/*/results.json")), reason="no published run")
def test_the_committed_pages_are_up_to_date_and_the_findings_short():
    assert ledger.main(["build", "--check", "--root", str(CHECKOUT)]) == 0
    page = (CHECKOUT / "docs" / "findings.md").read_text(encoding="utf-8")
    assert len(page.replace("|", " ").split()) < 1200


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("results/*_follow_up/results.json")))
def test_a_published_follow_up_and_its_first_run_share_their_risk(path):
    first = Path(str(path).replace("_follow_up/", "/"))
    assert Results.read(first).config["looks"] == Results.read(path).config["looks"] > 1
