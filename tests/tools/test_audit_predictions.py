"""Auditing the predictions of a model that was trained elsewhere."""

import numpy as np
import pandas as pd
import pytest

import sbias
from sbias import show
from sbias.data.own.load import load_own
from sbias.tools.audit import predictions, rules
from sbias.tools.gaps import FOUND, NONE_FOUND, UNSETTLED

BIASED, BALANCED = [[190, 10], [10, 190]], [[100, 100], [100, 100]]
SHORTCUT, SOUND = [[0.99, 0.7], [0.7, 0.99]], [[0.97, 0.97], [0.97, 0.97]]


def rows(split, counts, accuracy=None):
    """With exactly this share of each group right, or without predictions."""
    lines = []
    for (y, place), count in np.ndenumerate(np.broadcast_to(counts, (2, 2))):
        right = 0 if accuracy is None else round(accuracy[y][place] * count)
        said = [y] * right + [1 - y if accuracy else ""] * (count - right)
        lines += [(split, y, place, answer) for answer in said]
    return pd.DataFrame(lines, columns=["split", "y", "place", "said"])


def evidence(tmp_path, *parts, **fields):
    pd.concat(parts).to_csv(tmp_path / "answers.csv", index=False)
    source = load_own(tmp_path / "answers.csv", prediction="said", **fields).sources["own"]
    return predictions.measure(source, source.predictions)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("train", "test", "accuracy", "expected"),
    [
        (BIASED, 400, SHORTCUT, FOUND),
        (BIASED, 400, SOUND, NONE_FOUND),
        # Neither missing nor balanced training rows clear a model.
        (0, 400, SHORTCUT, FOUND),
        (0, 400, [[0.7, 0.99], [0.99, 0.7]], FOUND),
        (BALANCED, 400, SHORTCUT, FOUND),
        (0, 8, [[1, 0.75], [0.75, 1]], UNSETTLED),
        (0, 800, SOUND, NONE_FOUND),
        (0, 400, [[1, 1], [1, 1]], NONE_FOUND),
        (0, 2000, [[0.95, 0.75], [0.95, 0.75]], NONE_FOUND),  # a hard value
        (0, [[400, 0], [0, 400]], [[1, 1], [1, 1]], UNSETTLED),
    ],
)
def test_the_answer(tmp_path, train, test, accuracy, expected):
    measured = evidence(tmp_path, rows("train", train), rows("test", test, accuracy))
    assert rules.verdict(measured).answer == expected


def test_training_rows_are_scored_only_without_others_and_then_clear_nothing(tmp_path):
    train = rows("train", 10 * np.array(BIASED), [[1, 1], [1, 1]])
    answer, reason = rules.verdict(evidence(tmp_path, train))
    assert answer == UNSETTLED and "only training rows" in reason
    measured = evidence(tmp_path, train, rows("val", 100, SHORTCUT))
    assert measured.scored == "val" and measured.row("accuracy").mean == pytest.approx(0.845)


def test_the_half_that_measures_shares_no_subject_with_the_other(tmp_path):
    table = rows("test", 200, SHORTCUT).assign(patient=np.arange(800) // 10)
    half = evidence(tmp_path, table, subject="patient").held_back.sample
    assert half.subjects.sum() == 40 and half.counts.sum() == 400


def test_a_table_of_predictions_alone_makes_a_whole_workdir(tmp_path):
    table = rows("test", 400, SHORTCUT).drop(columns="split")
    results = sbias.audit(table, "y", "place", prediction="said", workdir=tmp_path)
    assert results.claims[0].answer == FOUND and "seed" not in str(results)
    assert sbias.find(results.rows).mean == pytest.approx(0.845)
    assert not list(tmp_path.glob("checkpoints/*"))
    assert "checkpoints" not in list(show.describe(tmp_path))[-1]
    with pytest.raises(sbias.UserError, match="holds no model"):
        sbias.load_model(tmp_path)
