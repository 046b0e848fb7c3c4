"""docs/tutorial.ipynb runs as written, and its text holds for the numbers that it prints."""

import ast
import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import sbias

DOCS = Path(__file__).parent.parent / "docs"
CELLS = json.loads((DOCS / "tutorial.ipynb").read_text(encoding="utf-8"))["cells"]


def sources(kind):
    return ["".join(cell["source"]) for cell in CELLS if cell["cell_type"] == kind]


def run_cell(source, names):
    """As a kernel does, this also renders the value of a last expression."""
    statements = ast.parse(source).body
    last = statements.pop() if isinstance(statements[-1], ast.Expr) else None
    exec(compile(ast.Module(statements, []), "tutorial", "exec"), names)
    if last:
        value = eval(compile(ast.Expression(last.value), "tutorial", "eval"), names)
        if hasattr(value, "_repr_html_"):
            assert value._repr_html_()


def correct_of_ten():
    """The counts in the headings of the pictures of predictions, in the order drawn."""
    headings = " ".join(plt.figure(number).get_suptitle() for number in plt.get_fignums())
    return [int(count) for count in re.findall(r"(\d+) of 10 correct", headings)]


@pytest.mark.slow
def test_the_tutorial_runs_and_its_text_is_true(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {"__name__": "__main__"}
    try:
        for source in sources("code"):
            run_cell(source, names)
        erm_aligned, erm_conflicting, dro_aligned, dro_conflicting = correct_of_ten()
    finally:
        plt.close("all")

    assert erm_conflicting < 5
    assert min(erm_aligned, dro_aligned, dro_conflicting) >= 9

    assert names["audit"].claims[0].answer == "Shortcut found"
    erm, refit = names["by_arm"].loc["erm"], names["by_arm"].loc["refit"]
    assert erm.train_weighted_accuracy == pytest.approx(0.99, abs=0.01)
    assert erm.worst_group_accuracy < 0.1
    assert refit.worst_group_accuracy == pytest.approx(0.95, abs=0.03)

    comparison = names["comparison"]
    erm_worst, dro_worst = (
        sbias.find(comparison.rows, "worst_group_accuracy", selection="val", arm=arm).mean
        for arm in ("erm", "group_dro")
    )
    assert erm_worst < 0.1 and dro_worst == pytest.approx(0.9, abs=0.05)
    assert comparison.claims[0].verdict == "reproduced"
    assert (comparison.workdir / "report.html").is_file()


def test_the_tutorial_is_stored_without_outputs():
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in CELLS)


def test_the_tutorials_links_resolve():
    links = re.findall(r"\]\(([^)]+)\)", "\n".join(sources("markdown")))
    assert links and all((DOCS / link).is_file() for link in links)
