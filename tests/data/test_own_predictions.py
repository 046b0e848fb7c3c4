"""Each way of saving predictions gives the same classes, or a refusal that leads to them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sbias.data.own.arrays import from_frame, from_predictions
from sbias.data.own.load import load_own
from sbias.errors import UserError
from tests.data.own_samples import load, readings, refusal

N = np.arange(240)
TRUTH = N % 3
SAID = np.where(N % 7 == 0, (TRUTH + 1) % 3, TRUTH)
SCORES = np.eye(3)[SAID] * 2 - 0.5 + N[:, None] / 1000
PETS = np.array(["cat", "cow", "dog"])
SPLIT = np.where(N < 90, "train", "test")


@pytest.fixture
def saved(tmp_path):
    def save(name="t.csv", **columns):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


def predicted(source):
    return [source.predicted_names[index].removeprefix("label ") for index in source.predictions]


@pytest.mark.parametrize(
    "cells",
    [
        PETS[SAID],
        np.char.upper(PETS[SAID]),
        SAID,
        SAID * 1.0,
        SAID + 1,
        [f"LABEL_{n}" for n in SAID],
        SCORES.tolist(),
        [str(row) for row in SCORES],
    ],
)
def test_a_column(saved, cells):
    frame = pd.DataFrame({"label": PETS[TRUTH], "said": cells})
    for path in (saved(**frame), from_frame(frame)):
        assert predicted(load(path, prediction="said")) == PETS[SAID].tolist()


@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes"), (False, True), (1, 2)])
def test_true_and_false_and_thresholds(saved, labels):
    truth, said = N % 2, (N % 2) ^ (N % 7 == 0)
    path = saved(label=np.array(labels)[truth], said=said == 1, at=said, p=0.2 + 0.6 * said)
    for asked in ("said", "at", "p>=0.5"):
        assert load(path, prediction=asked).predictions.tolist() == said.tolist()
    assert "'p>=0.5'" in refusal(path, prediction="p")
    order = list(map(str, labels))
    by_high, by_low = (load(path, prediction="p>=0.5", classes=c) for c in (order, order[::-1]))
    assert predicted(by_high) == [str(labels[n]) for n in said] != predicted(by_low)
    assert "holds in no row" in refusal(path, prediction="p>=0.9")


def test_a_score_is_of_the_class_that_its_header_names(saved):
    names, said = np.array(["normal", "abnormal"]), (N % 2) ^ (N % 7 == 0)
    path = saved(label=names[N % 2], p_abnormal=0.1 + 0.8 * said, score=0.1 + 0.8 * said)
    for asked in ("p_abnormal>=0.5", "p_abnormal<0.5"):
        assert predicted(load(path, prediction=asked)) == names[said].tolist()
    assert predicted(readings(path, prediction="score>=0.5")[0]) == names[said].tolist()


def test_a_file_or_an_array_for_all_rows_or_for_the_test_rows(saved, tmp_path):
    path, test = saved(label=PETS[TRUTH], split=SPLIT, site=N % 5), SPLIT == "test"
    np.save(tmp_path / "all.npy", SCORES)
    np.savetxt(tmp_path / "test.txt", SAID[test], "%d")
    np.savetxt(tmp_path / "scores.csv", SCORES[test], delimiter=",")
    named = pd.DataFrame(SCORES[:, ::-1], columns=PETS[::-1])
    files = ["all.npy", "test.txt", "scores.csv", str(saved("named.csv", **named))]
    for asked in (*files, *map(from_predictions, (SCORES, PETS[SAID].tolist(), named))):
        found = np.array(predicted(load(path, prediction=asked, keep="site!=0")))
        assert found[test[N % 5 > 0]].tolist() == PETS[SAID][test & (N % 5 > 0)].tolist()
    assert "each of the 240 rows" in refusal(path, prediction=from_predictions(SAID[1:]))


def test_the_order_comes_from_the_user_or_the_file_and_a_poor_guess_is_refused(saved, tmp_path):
    order = [f"kind_{c}" for c in "abdcefghijkl"]  # nearly sorted
    truth = np.arange(960) % 12
    said = np.where(np.arange(960) % 7, truth, (truth + 5) % 12)
    wanted = [order[n] for n in said]
    scores = pd.DataFrame(np.eye(12)[said], columns=[f"p_{name}" for name in order])
    path = saved(label=np.array(order)[truth], said=said, **scores)
    assert predicted(load(path, prediction="said", classes=order)) == wanted
    assert predicted(load(path, prediction=",".join(scores))) == wanted
    fitting, as_sorted = readings(path, prediction="said")
    assert predicted(fitting) == wanted and predicted(as_sorted) == [sorted(order)[n] for n in said]
    about = {"info": {"features": {"label": {"names": order, "_type": "ClassLabel"}}}}
    table = pa.table({"label": truth, "said": said}, metadata={"huggingface": json.dumps(about)})
    pq.write_table(table, tmp_path / "t.parquet")
    assert predicted(load(tmp_path / "t.parquet", prediction="said")) == wanted
    assert "lacks kind_l" in refusal(path, prediction="said", classes=order[:-1])


def test_a_model_that_knows_nothing_is_not_taken_for_one_in_another_order(saved):
    rng = np.random.default_rng(0)
    for classes in (2, 5, 40):
        label, said = rng.integers(classes, size=(2, 1000))
        assert (
            load(saved(label=label, said=said), prediction="said").predictions.tolist()
            == said.tolist()
        )


@pytest.mark.parametrize("cells", [PETS[SAID], SAID, SCORES.tolist()])
def test_a_class_that_the_rows_lack_is_an_error(saved, cells):
    catalog = load_own(saved(label=PETS[TRUTH], said=cells), prediction="said", keep="label!=cow")
    wanted = np.array(["cat", "another class", "dog"])[SAID[TRUTH != 1]]
    assert predicted(catalog.sources["own"]) == wanted.tolist()
    assert "12 are of a class that the data lacks" in " ".join(catalog.notes)


def test_another_name_for_a_class_is_asked_about(saved):
    path = saved(label=PETS[TRUTH], said=np.array(["cat", "cattle", "dog"])[SAID])
    assert readings(path, prediction="said")[0].predictions.tolist() == SAID.tolist()


def test_the_label_is_never_its_own_prediction(saved):
    said = (N % 2) ^ (N % 7 == 0)
    path, scores = (
        saved(key=N, ill=N % 2),
        saved("scores.csv", key=N, ill=0.1 + 0.8 * said + N / 1e4),
    )
    assert "its own prediction" in refusal(path, label="ill", prediction="ill>=0.5")
    fields = {"label": "ill", "prediction": "ill>=0.5", "join": str(scores)}
    assert "--config.data.label=first.ill --config.data.prediction='joined.ill>=0.5'" in refusal(
        path, **fields
    )
    source = load(path, **fields | {"label": "first.ill", "prediction": "joined.ill>=0.5"})
    assert (
        source.predictions.tolist() == said.tolist() and source.labels.tolist() == (N % 2).tolist()
    )


def test_only_training_rows_may_be_blank_and_no_images_are_needed(saved):
    said = np.where(N < 90, "", PETS[SAID])
    source = load(saved(label=PETS[TRUTH], said=said, split=SPLIT, age=N), prediction="said")
    assert predicted(source) == said.tolist() and source.pool.shape == (240, 1, 0)
    assert list(source.columns) == ["age"]
    assert "prediction is missing" in refusal(
        saved(label=PETS[TRUTH], said=said), prediction="said"
    )


ILL = (N % 2) ^ (N % 7 == 0)
NAMES = np.array(["normal", "tumor"])


@pytest.mark.parametrize("title", ["tumor_vs_normal", "p_not_normal", "model_0", "p_tumor"])
def test_a_class_word_in_a_header_does_not_invert_the_model(saved, title):
    path = saved(label=NAMES[N % 2], **{title: 0.1 + 0.8 * ILL})
    assert predicted(load(path, prediction=f"{title}>=0.5")) == NAMES[ILL].tolist()


def test_other_codes_for_two_classes(saved):
    path = saved(label=NAMES[N % 2], sign=2 * ILL - 1, some=np.where(N == 3, "unsure", ILL))
    for asked in ("sign", from_predictions(0.1 + 0.8 * ILL), from_predictions(ILL - 0.4)):
        assert predicted(load(path, prediction=asked)) == NAMES[ILL].tolist()
    assert load(path, prediction="some").predictions.tolist() == np.where(N == 3, 2, ILL).tolist()


def test_ids_are_no_scores_and_headers_may_not_contradict_the_classes(saved):
    path = saved(label=NAMES[N % 2], p_normal=1.1 - ILL, p_tumor=ILL + 0.1)
    for other in ({"id": N, "said": ILL}, {"truth": N % 2, "said": ILL}, {"said": ILL, "p": 0.9}):
        assert "data.join" in refusal(path, prediction=str(saved("other.csv", **other)))
    assert "another order" in refusal(
        path, prediction="p_normal,p_tumor", classes=NAMES[::-1].tolist()
    )


def test_a_condition_on_the_label_holds_for_named_predictions_too(saved):
    source = load(saved(pet=PETS[TRUTH], said=PETS[SAID]), label="pet=cow", prediction="said")
    assert source.predictions.tolist() == (SAID == 1).tolist()


@pytest.mark.parametrize("label", ["grade>=2", "grade:2"])
def test_classes_cut_from_grades_take_predicted_grades_or_predicted_classes(saved, label):
    grade = N % 5
    said = np.where(N % 7 == 0, (grade + 1) % 5, grade)
    source = load(saved(grade=grade, said=said), label=label, prediction="said")
    correct = (said >= 2) == (grade >= 2)
    assert (source.predictions == source.labels).tolist() == correct.tolist()
    source = load(saved(grade=grade, said=(said >= 2) * 1), label=label, prediction="said")
    assert (source.predictions == source.labels).tolist() == correct.tolist()


def test_a_joined_table_of_predictions_never_supplies_the_label_unasked(saved):
    join = str(saved("scores.csv", key=N, label=ILL, score=0.1 + 0.8 * ILL))
    fields = {"join": f"{join}:key", "prediction": "score>=0.5"}
    assert "Name the true label" in refusal(saved(key=N, dx=N % 2), **fields)
    assert "label is missing" in refusal(saved(key=N, label=np.where(N < 90, ILL, "")), **fields)


def test_a_series_in_another_order_or_of_the_labels_is_refused():
    frame = pd.DataFrame({"dx": N % 2})
    with pytest.raises(UserError, match="another order"):
        from_predictions(pd.Series(ILL), frame[::-1])
    with pytest.raises(UserError, match="its own prediction"):
        from_predictions(frame.dx, frame, "dx")
