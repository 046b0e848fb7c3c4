"""What the terminal, the page and a notebook show of the same results."""

import dataclasses
import json

import pytest

from sbias.reporting import rehearsal
from sbias.reporting.figures import INTERVAL, interval_plot, new_figure
from sbias.reporting.page import Picture, Report, Section, write_report
from sbias.reporting.results import Claim, Results, Row, Step
from sbias.reporting.tables import Table
from sbias.reporting.terminal import brief_text

GIF = b"GIF89a"


def written(results, folder, *items, images=True):
    report = Report("T", "", results.summary, results, [Section("S", "", items)], images=images)
    write_report(report, {}, folder)
    return Results.read(folder), (folder / "report.html").read_text(encoding="utf-8")


def test_a_command_ends_with_the_finding_one_table_and_the_next_step(results):
    long = Table("Long", list("abcdef"), [["72.4% [68.1, 76.7]"] * 6] * 40)
    results = dataclasses.replace(
        results,
        summary="Depth matters. " + "So does this. " * 99 + "\n\nA detail.",
        tables=[long, *results.tables],
        steps=[Step("Mitigate it.", "sbias compare")],
    )
    text = brief_text(results)
    assert text.startswith("Depth matters.") and text.endswith("  sbias compare")
    assert len(text.splitlines()) <= 25 and "29 more rows" in text
    assert not any(part in text for part in ("A detail.", "Accuracy", results.claims[0].rule))


@pytest.mark.parametrize("path", ["photos", ""])
def test_notes_on_own_data_and_warnings_reach_the_terminal(results, path):
    notes = ["patient is taken as the subject.", "Images by y: a (3).", "Seed 0 of erm diverged."]
    text = brief_text(dataclasses.replace(results, notes=notes, config={"data": {"path": path}}))
    assert [note in text for note in notes] == [bool(path), False, True]


def test_a_smoke_run_shows_no_verdict_and_stores_its_claims(results, tmp_path):
    row = Row({}, "accuracy", "test", "last", (0, 1), (0.4, 0.9))
    verdict = f"Not settled. The gap is {row.text()}."
    table = Table("Answer: not settled", ["a", "b", "Verdict"], [["x", row.text(), "not settled"]])
    claim = Claim("shortcut", "Is there one?", "", verdict, "", "inconclusive", "Not settled")
    smoke = dataclasses.replace(
        results, preset="smoke", rows=[row], claims=[claim], tables=[table], summary=verdict
    )
    figure = interval_plot({"": {"erm": {"": row}}}, "")
    read, page = written(smoke, tmp_path, Picture("p", "Not settled: x", verdict, figure), table)
    for view in (page, brief_text(read), str(read), repr(read), read._repr_html_()):
        assert "only a rehearsal" in view
        assert "not settled" not in view.lower() and "[0.0, 100.0]" not in view
    assert "65.0%" in brief_text(read)
    (bar,) = figure.findobj(lambda artist: artist.get_gid() == INTERVAL)
    assert not bar.get_visible()
    assert read.claims == [claim] and read.tables == [table]
    assert rehearsal.NOTICE in json.loads((tmp_path / "results.json").read_text())["notes"]


def test_the_page_opens_with_the_main_picture(results, tmp_path):
    pictures = Picture("a", "Minor", "", GIF), Picture("b", "Major", "", GIF, main=True)
    _, page = written(results, tmp_path, *pictures)
    parts = ['alt="Major"', "<table", 'alt="Minor"', results.claims[0].rule]
    assert sorted(parts, key=page.index) == parts and page.count("<img") == 2


@pytest.mark.parametrize(("images", "shown"), [(True, 2), (False, 1)])
def test_a_notebook_shows_the_main_figures(results, tmp_path, images, shown):
    plot = Picture("plot", "", "", new_figure(1, 1, 2, 2)[0], main=True)
    examples, minor = Picture("examples", "", "", GIF, main=True), Picture("minor", "", "", GIF)
    read, _ = written(results, tmp_path, plot, examples, minor, images=images)
    assert read._repr_html_().count('src="data:image/') == shown
    (tmp_path / plot.file).unlink()
    assert read._repr_html_().count("<img") == shown - 1
