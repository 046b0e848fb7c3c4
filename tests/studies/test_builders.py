"""The look-ups behind every report, and an arm that a user adds to a shipped study."""

import numpy as np
import pytest

from sbias import main
from sbias.core.builders import View, by, cross, labelled
from sbias.errors import UserError
from sbias.reporting.results import Results, Row, find

NEW_ARM = """
from configs import evo_heads
from sbias.studies.thesis.evo_heads.study import EvoHeads


class Mine(EvoHeads):
    @classmethod
    def get_config(cls, preset):
        return evo_heads.get_config(preset)

    def cells(self):
        return [*super().cells(), {"arm": "wide"}]

    def job(self, cell, seed):
        if cell["arm"] == "wide":
            return self.task.job(cell, seed, self.task.classifier(widths=(4,)))
        return super().job(cell, seed)
"""


def view_of(*cells):
    rows = [Row(c, "accuracy", "test", "last", (0,), (i / 10,)) for i, c in enumerate(cells, 1)]
    return View(rows, [], None, 0.5)


def test_a_control_without_a_key_serves_each_of_its_values_and_a_missing_entry_is_a_dash():
    view = view_of({"arm": "erm"}, {"arm": "new", "k": 1})
    table = view.table("", "", by("arm", ["erm", "new"]), by("k", [1, 2], "k={}"))
    assert table.body == [["erm", "10.0%", "10.0%"], ["new", "20.0%", "–"]]


def test_the_exact_cell_wins_and_a_tie_is_refused():
    view = view_of({"arm": "a", "k": 1}, {"arm": "a"}, {"arm": "b", "k": 1}, {"arm": "b", "k": 2})
    assert view.row({"arm": "a"}) is find(view.rows, arm="a") is view.rows[1]
    with pytest.raises(UserError, match="Several cells fit"):
        view.row({"arm": "b"})


def test_labels_rename_known_values_and_keep_others():
    cells = [{"arm": "erm", "k": 1}, {"arm": "mine", "k": 2}]
    assert list(labelled(cells, {"erm": "ERM"})) == ["ERM, k=1", "mine, k=2"]
    assert cross(labelled(cells[1:], omit=["k"]), by("split", ["val"])) == {
        "mine, val": {"arm": "mine", "split": "val"}
    }


@pytest.mark.slow
def test_an_arm_added_to_evo_heads_is_in_the_headline_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(NEW_ARM)
    small = ["--config.arms=erm,", "--config.seeds=0,", "--config.train.epochs=1"]
    main.main(["--config=mine.py:Mine:smoke", "--workdir=run", *small])
    results = Results.read("run")
    assert [line[0] for line in results.tables[0].body] == ["erm", "wide"]
    assert np.isfinite(find(results.rows, arm="wide").mean)
