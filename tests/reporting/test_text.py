import subprocess
import sys

import pytest

from sbias.errors import UserError
from sbias.reporting.tables import Table
from sbias.reporting.terminal import summary_text


def test_columns_align():
    table = Table("Title", ["Arm", "k"], [["evolution", 100], ["", "1"]], "Caption")
    assert table.text().splitlines() == [
        "Title",
        "Arm        k",
        "---------  ---",
        "evolution  100",
        "           1",
        "Caption",
    ]


def test_a_wide_table_wraps_but_keeps_intervals_whole():
    text = Table("", list("abcdef"), [["72.4% [68.1, 76.7]"] * 6]).text()
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("72.4%") == text.count("[68.1, 76.7]") == 6


def test_markdown_keeps_text_as_text():
    table = Table("", ["a|b", "top_k"], [["<b>*x*\n_y_", "[1, 2] [a](b)"]])
    assert table.markdown().splitlines() == [
        r"| a\|b | top_k |",
        "| --- | --- |",
        r"| \<b\>\*x\* \_y\_ | [1, 2] [a]\(b) |",
    ]


def test_a_ragged_table_is_refused():
    with pytest.raises(UserError, match="needs 2 cells"):
        Table("", ["a", "b"], [["1"]])


def test_summary_gives_data_tables_and_verdicts_within_100_columns(results):
    results.notes.append("word \x1b " * 60)
    text = summary_text(results)
    for part in ("MNIST", "train 5,938", "A smaller set.", results.rows[0].text(), "[REPRODUCED]"):
        assert part in text
    assert max(map(len, text.splitlines())) <= 100
    assert "\x1b" not in text


def test_text_needs_no_matplotlib_and_figures_no_pyplot_or_jax():
    program = (
        "import sys, sbias.reporting.terminal, sbias.reporting.ledger;"
        "assert 'matplotlib' not in sys.modules;"
        "import sbias.reporting.figures, sbias.reporting.page;"
        "assert not {'jax', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
