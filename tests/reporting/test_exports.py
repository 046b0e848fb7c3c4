import dataclasses
import math
import time

import pytest

from sbias.errors import UserError
from sbias.reporting import style
from sbias.reporting.page import Picture, Report, Section, write_report
from sbias.reporting.results import Claim, Results, Row
from sbias.reporting.tables import Table

TEXT = r"<b>50% & $a_b$ #1 \x{y}~^ α ≥"
ROWS = [
    Row({"arm": "a"}, "accuracy", "test", "val", (0, 1), (0.5, 0.7), sampling=((0.1, 0.1),) * 2),
    Row({"arm": "b", "split": 3}, "loss", "train", "last", (0,), (math.nan,)),
]
RESULTS = Results(
    "study",
    "quick",
    "",
    {},
    ROWS,
    [Claim("id", TEXT, "", TEXT, "", "inconclusive")],
    [TEXT],
    TEXT,
    [Table(TEXT, ["Arm", TEXT], [["[x]", "1"]], TEXT)],
    summary=TEXT,
)


def test_the_frame_has_a_line_for_each_row():
    frame = RESULTS.to_frame()
    assert list(frame.columns[:5]) == ["arm", "cell_split", "metric", "split", "selection"]
    first = frame.iloc[0]
    assert (first["mean"], first["values"], first.seeds) == (0.6, (0.5, 0.7), (0, 1))
    assert (first.low, first.high) == ROWS[0].interval
    assert list(frame.split) == ["test", "train"] and math.isnan(frame["mean"][1])
    assert dataclasses.replace(RESULTS, rows=[]).to_frame().empty


def test_users_text_stays_text():
    escaped = (
        r"\textless{}b\textgreater{}50\% \& \$a\_b\$ \#1 \textbackslash{}x\{y\}"
        r"\textasciitilde{}\textasciicircum{} $\alpha$ $\geq$"
    )
    assert RESULTS.to_latex().count(escaped) == 3 and "\n{}[x] & 1 \\\\\n" in RESULTS.to_latex()
    page = RESULTS._repr_html_()
    assert "<b>50" not in page and page.count("&lt;b&gt;50% &amp;") == 8
    with pytest.raises(UserError, match="this run has 1"):
        RESULTS.to_latex(1)


def test_the_repr_stays_short():
    many = dataclasses.replace(
        RESULTS, rows=ROWS * 999, claims=RESULTS.claims * 99, summary="a " * 999
    )
    assert len(repr(many)) < 2000 and "1,998 rows" in repr(many)
    assert TEXT in repr(RESULTS) and "[x]" in str(RESULTS)


def test_figures_are_also_pdfs_with_truetype_fonts_and_the_same_bytes(
    tmp_path, monkeypatch, draw_pdf
):
    monkeypatch.setattr("sbias.reporting.page._pdf", draw_pdf)

    def write(name):
        figure, axes = style.new_figure()
        axes[0, 0].set_title(TEXT)
        sections = [Section("", "", [Picture("a.b", "", "", figure)])]
        write_report(Report("", "", "", RESULTS, sections), {}, tmp_path / name)
        return (tmp_path / name / "figures" / "a.b.pdf").read_bytes()

    pdf = write("now")
    later = time.time() + 999
    monkeypatch.setattr(time, "time", lambda: later)
    assert write("later") == pdf
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"Date" not in pdf
    assert Results.read(tmp_path / "now").summary == TEXT
