import math
from pathlib import Path

import numpy as np
import pytest

from sbias.core.accuracy import accuracy_rows, rows_on_test
from sbias.core.curves import choose
from sbias.data.dataset import Dataset, Split
from sbias.reporting.results import find
from sbias.reporting.statistics import binomial_interval
from sbias.training.checkpoints import Record
from sbias.training.jobs import Job, Outcome

SIZES = np.array([40, 10, 10, 40])


def outcome(seed=0, diverged_round=0):
    """Validation likes (round 1, predictor 1); the test set likes (round 2, predictor 0)."""
    val = np.array([[10, 10], [3, 9], [5, 9], [6, 4]])[..., None] * np.ones(4, int)
    test = np.zeros((4, 2, 4), int)
    test[0], test[1, 1], test[2, 0], test[3, 0] = (
        SIZES,
        (40, 2, 6, 20),
        (40, 9, 9, 40),
        (8, 1, 1, 8),
    )
    curves = {"loss": np.zeros(4), "test_correct": test, "test_count": np.tile(SIZES, (4, 1))}
    curves |= {"val_correct": val, "val_count": np.full((4, 4), 10)}
    curves |= {"train_correct": 0 * val, "train_count": np.tile([30, 0, 0, 10], (4, 1))}
    last, chosen = (
        {name: curve[index] for name, curve in curves.items()} | {"test_flips": np.array([7, 11])}
        for index in (3, 1)
    )
    record = Record(curves, last, chosen, 1, diverged_round)
    return Outcome(Job({"arm": "a"}, seed, None, 3), record, Path())


def test_only_the_oracle_looks_at_test_data():
    choices = [choose(outcome().record, rule) for rule in ("last", "val", "oracle")]
    assert choices == [(3, 0), (1, 1), (2, 0)]
    assert choose(outcome().record, "oracle", among=slice(1, 2)) == (1, 1)


@pytest.mark.parametrize(
    ("metric", "selection", "expected"),
    [
        ("accuracy", "val", 68 / 100),
        ("group_mean_accuracy", "val", (1 + 0.2 + 0.6 + 0.5) / 4),
        ("train_weighted_accuracy", "val", 0.75 * 1 + 0.25 * 0.5),
        ("worst_group_accuracy", "val", 0.2),
        ("accuracy/c", "val", 0.6),
        ("flip_rate", "val", 0.11),
        ("flip_rate", "last", 0.07),
        ("accuracy", "last", 0.18),
        ("accuracy", "oracle", 0.98),
    ],
)
def test_each_average_is_what_its_name_says(metric, selection, expected):
    rows = accuracy_rows([outcome()], group_names="abcd")
    assert find(rows, metric, "test", selection).mean == pytest.approx(expected)


def test_a_diverged_seed_keeps_its_place_without_a_value():
    for row in accuracy_rows([outcome(0), outcome(5, diverged_round=2)]):
        assert (row.seeds, row.diverged) == ((0, 5), (5,))
        assert math.isnan(row.values[1]) and row.mean == row.values[0]


def test_the_worst_group_has_its_size_and_the_interval_of_that_size():
    worst = find(accuracy_rows([outcome(0), outcome(1)]), "worst_group_accuracy", "test", "val")
    assert worst.ci95 == (0.2, 0.2) and worst.counts == (10, 10)
    assert worst.text().startswith("20.0% [5.7, ") and worst.text().endswith("(n = 10)")


def test_intervals_count_subjects():
    group = np.repeat(np.arange(4), SIZES)
    examples = Split(np.arange(100), group // 2, group % 2)
    data, run = Dataset(examples, examples, examples, None, None), outcome()
    run = Outcome(Job(run.cell, 0, None, 3, data=data), run.record, Path())
    rows = accuracy_rows([run], "abcd", subjects=np.arange(100) // 10)
    assert find(rows, "accuracy", "test", "val").interval == pytest.approx(
        binomial_interval(6.8, 10)
    )
    last = find(rows, "accuracy/d", "test", "val")
    assert (last.counts, last.subjects) == ((40,), (4,))
    assert last.interval == last.binomial95 == pytest.approx(binomial_interval(2, 4))


def test_a_group_that_the_test_set_lacks_is_left_out_of_every_average():
    reading = {"test_correct": np.array([0, 5, 9, 30]), "test_count": np.array([0, 10, 10, 40])}
    rows = rows_on_test([outcome()], [reading], "last", "abcd")
    assert find(rows, "train_weighted_accuracy").mean == 0.75
    assert find(rows, "group_mean_accuracy").mean == pytest.approx((0.5 + 0.9 + 0.75) / 3)
    assert find(rows, "worst_group_accuracy").mean == 0.5
    assert find(rows, "accuracy/a").text() == "n/a"
