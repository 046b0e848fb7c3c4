import pytest

from sbias.reporting.results import Claim, Results, Row
from sbias.reporting.tables import Table


@pytest.fixture
def results():
    seeds = (0, 1, 2)
    rows = [
        Row({"arm": "erm", "alpha": 1 / 3}, "accuracy", "test", "last", seeds, (0.5, 0.6, 2 / 3)),
        Row({"group": "a"}, "accuracy", "test", "val", seeds, (1, None, 0.8), (30,) * 3, (1,)),
    ]
    return Results(
        "depth",
        "quick",
        "sbias --config=depth",
        {"source": "MNIST", "sizes": {"train": 5938, "test": 1791}},
        rows,
        [Claim("shallow", "Shallow nets keep shape.", "61.87", "58.9%", "Above 0.", "reproduced")],
        ["A smaller set."],
        tables=[Table("Accuracy", ["Arm", "last"], [["erm", rows[0].text()]])],
    )
