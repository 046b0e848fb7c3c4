"""The comparison on a user's features: what reads the attribute, and what it may conclude."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import sbias
from sbias import runner, settings
from sbias.errors import UserError
from sbias.methods.needs import Method
from sbias.methods.tunable import Tunable
from sbias.reporting.results import find
from sbias.tools.compare.ranking import edges
from sbias.training.checkpoints import Record
from sbias.training.jobs import Outcome
from sbias.training.learner import Inputs
from sbias.training.sweep import Sweep

BIASED, EVEN, ALIGNED = [[90, 6], [4, 40]], [[200, 200], [200, 200]], [[30, 0], [0, 30]]
GROUP_FREE = [
    "erm",
    "class_balanced",
    "jtt",
    "lff",
    "afr",
    "spectral_decoupling",
    "divdis",
    "evolution",
    "xrm",
]
BLIND = {"tuning.rule": "worst_class_accuracy"}


def table(train=BIASED, val=EVEN, test=EVEN):
    """From each split's counts by class and attribute."""
    splits = {"train": train, "val": val, "test": test}
    rows = [
        (f"bird{y}", f"place{a}", split)
        for split, counts in splits.items()
        for (y, a), n in np.ndenumerate(counts)
        for _ in range(n)
    ]
    return pd.DataFrame(rows, columns=["bird", "place", "split"])


def study(frame, arms, fields=()):
    features = np.random.RandomState(0).randn(len(frame), 5).astype(np.float32)
    data = {"path": sbias.from_frame(frame, features), "label": "bird", "attribute": "place"}
    overrides = {f"data.{name}": value for name, value in data.items()}
    overrides |= {"arms": arms, "data.max_train": 0, "data.max_test": 0, "seeds": range(5)}
    return runner.load_study(settings.load_config("compare:smoke", overrides | dict(fields)))


def findings(planned, **scores):
    """With made-up runs, in which an arm has the accuracies (val, test) in every group."""

    def outcome(job):
        counts = {}
        for split, share in zip(
            ("train", "val", "test"), (1, *scores[job.cell["arm"]]), strict=True
        ):
            groups = job.data.group(getattr(job.data, split))
            counts[f"{split}_count"] = np.bincount(groups, minlength=job.data.num_groups)
            counts[f"{split}_correct"] = np.round(share * counts[f"{split}_count"])[None]
        counts["val_scores"] = np.array(scores[job.cell["arm"]][:1])
        curves = {name: np.stack([value] * 3) for name, value in counts.items()}
        return Outcome(job, Record(curves | {"loss": np.ones(3)}, counts, counts, 2, 0), Path())

    return planned.findings([outcome(planned.job(c, s)) for c in planned.cells() for s in range(5)])


def real_and_scrambled():
    """Validation is cut from training. With the real attribute, most methods would decline."""
    frame = table([[90, 0], [0, 40]], [[9, 0], [0, 9]], [[10, 10], [10, 10]])
    shuffled = frame.assign(place=np.random.RandomState(0).permutation(frame.place))
    fields = BLIND | {"tuning.validation": "from_train", "data.val_share": 0.3}
    return [study(each, GROUP_FREE, fields) for each in (frame, shuffled)]


def test_scrambled_attributes_change_nothing_that_a_group_free_method_is_given():
    def given(planned, cell):
        job = planned.job(cell, 1)
        leaves = jax.tree.leaves_with_path((job.data, job.knobs))
        return [leaf for path, leaf in leaves if "attribute" not in str(path)]

    real, scrambled = real_and_scrambled()
    assert real.cells() == scrambled.cells() and len(real.cells()) == 2 * len(GROUP_FREE)
    for cell in real.cells():
        jax.tree.map(np.testing.assert_array_equal, given(real, cell), given(scrambled, cell))
    data, other = (each.job(real.cells()[0], 1).data for each in (real, scrambled))
    assert (data.train.attribute != other.train.attribute).any()
    assert list(np.bincount(data.val.label)) == [27, 12]


def test_the_worst_class_rule_pools_each_classs_groups():
    job = study(table(val=[[6, 2], [1, 3]]), ["erm"], BLIND).job(
        {"dataset": "own", "arm": "erm", "trial": 0}, 0
    )
    val = job.data.val
    answers = np.stack([val.attribute, np.zeros(val.size, int)])
    inputs = Inputs(None, job.pool, job.data, job.knobs)
    metrics = jax.jit(lambda: job.learner._tally(inputs, {"val": val}, {"val": answers}))()
    np.testing.assert_allclose(job.learner.val_scores(metrics), [0.75, 0])


@pytest.mark.parametrize(("fields", "select"), [({}, "groups"), (BLIND, "classes")])
def test_each_row_says_which_labels_it_used(fields, select):
    train = {
        "erm": "classes",
        "vrex": "groups",
        "dfr": "classes, validation groups",
        "evolution": "classes, validation classes",
    }
    found = findings(study(table(), list(train), fields), **dict.fromkeys(train, (0.9, 0.9)))
    for row in found.rows:
        assert row.labels == {"train": train[row.cell["arm"]], "select": select}
    ranking = found.tables[0]
    assert [line[1:3] for line in ranking.body] == [[each, select] for each in train.values()]
    assert "Worst group|Weighted by training shares" in "|".join(ranking.header)


def test_environments_come_from_a_column():
    frame = table().assign(site=lambda rows: np.array(list("abc"))[rows.index % 3])
    planned = study(frame, ["irm"], {"data.environment": "site"})
    job = planned.job(planned.cells()[0], 0)
    train = job.data.train
    np.testing.assert_array_equal(job.knobs.environments(train), train.row % 3)
    assert planned.arm(job.cell).labels["train"] == "classes, environments"


@pytest.mark.parametrize(
    ("test", "words"),
    [(EVEN, "is clearly ahead of every other"), ([[4, 4], [4, 4]], "not clearly ahead of ERM")],
)
def test_a_lead_on_a_few_shared_test_examples_is_not_clear(test, words):
    found = findings(study(table(test=test), ["erm", "lff"]), erm=(0.6, 0.5), lff=(0.8, 0.75))
    assert "chooses LfF" in found.summary and words in found.summary
    assert f"(n = {test[0][0]}) worst-group" in found.summary


def test_the_headline_is_chosen_on_validation_data_and_is_no_control():
    control = Method("shuffled", Tunable, control_of="lff")
    planned = study(table(), ["erm", "lff", control])
    found = findings(planned, erm=(0.6, 1), lff=(0.8, 0.9), shuffled=(0.9, 0.6))
    assert "chooses LfF" in found.summary and "clearly behind ERM." in found.summary
    assert "the highest learning rate tried" in found.summary
    assert find(found.rows, "selection_accuracy", "val", "val", arm="lff").mean == 0.8
    verdicts = [
        findings(planned, erm=(0.6, 0.6), lff=(0.8, test), shuffled=(0.9, 0.6)).claims[0].verdict
        for test in (0.62, 0.3)
    ]
    assert [found.claims[0].verdict, *verdicts] == ["reproduced", "inconclusive", "not reproduced"]
    primary = found.claims[1]
    assert primary.primary and "LfF" in primary.statement and primary.control == "ERM 100.0%"
    assert primary.verdict == "not reproduced"


@pytest.mark.parametrize(
    ("frame", "fields", "words"),
    [
        (
            table(ALIGNED, ALIGNED, ALIGNED),
            {},
            "no bias-conflicting example of bird0 or bird1. A model that uses “place”",
        ),
        (table(test=[[30, 30], [0, 30]]), {}, "no bias-conflicting example of bird1."),
        (table(), {"data.attribute": "none"}, "has no attribute"),
    ],
)
def test_nothing_is_recommended_where_the_test_set_cannot_show_the_shortcut(frame, fields, words):
    planned = study(frame, ["class_balanced", "erm"], fields)
    found = findings(planned, erm=(1, 1), class_balanced=(0.5, 0.5))
    assert "not settled" in found.summary and words in found.summary and "ERM" not in found.summary
    assert [claim.label for claim in found.claims] == ["not settled"]
    assert "not ranked" in found.tables[0].title and found.tables[0].body[1][0] == "ERM"


@pytest.mark.parametrize(("val", "warns"), [(BIASED, True), ([[40, 40], [20, 20]], False)])
def test_it_says_when_dfr_ran_on_biased_validation_data(val, warns):
    found = findings(study(table(val=val), ["erm", "dfr"]), erm=(0.9, 0.9), dfr=(0.8, 0.8))
    for text in (found.summary, found.tables[0].caption):
        assert ("about as biased as training" in text and text.endswith("data: DFR.")) == warns


def test_only_tuned_knobs_can_be_at_an_edge():
    tried = [{"a": a, "fixed": 1, "decay": d} for a, d in ((1, 0), (2, 0.1), (3, 1))]
    found = [edges(setting, tried) for setting in tried]
    assert found == [{"a": "lowest"}, {}, {"a": "highest", "decay": "highest"}]


def test_on_features_small_data_gets_enough_steps_and_dfr_only_its_own_settings():
    planned = study(table(), ["erm", "dfr"], {"train.epoch_steps": 0, "tuning.trials": 12})
    assert [cell["arm"] for cell in planned.cells()] == ["erm"] * 12 + ["dfr"] * 7
    assert planned.job(planned.cells()[0], 0).learner.steps_per_round == 50


@pytest.mark.parametrize(
    ("arms", "fields", "words"),
    [
        (["vit_head_selection"], {}, "The method reads pixels, and the data are features"),
        (
            ["weak_groups"],
            {},
            "The method reads pixels",
        ),  # so it asks for no backbone that is refused
        (["erm"], {"train.flip": True}, "trains on frozen features"),
    ],
)
def test_what_needs_pixels_is_refused_on_features(arms, fields, words):
    with pytest.raises(UserError, match=words):
        study(table(), arms, fields)


class Idle(Sweep):
    def run(self, jobs):
        return []


THREE = [[60, 4, 3], [4, 60, 3], [3, 3, 60]]
SPARSE = [[60, 4, 0], [0, 60, 3], [3, 1, 60]]
POOLED = {"tuning.rule": "pooled_group_mean_accuracy"}


@pytest.mark.filterwarnings("ignore:invalid value")  # the made-up runs are in NumPy
@pytest.mark.parametrize(
    ("frame", "fields", "words"),
    [
        (table(val=[[30, 30], [0, 30]]), {}, "validation set has no example of 'bird1, place0'"),
        (table(val=[[30, 30], [3, 30]]), {}, "fewer than 4 independent examples of 'bird1, pl"),
        (table(val=[[30, 30], [0, 0]]), BLIND, "no example of 'bird1', so its worst-class"),
        (table(THREE, SPARSE, THREE), {}, "rule=pooled_group_mean_accuracy"),
        (
            table(THREE, [[9, 9, 9], [0, 9, 0], [9, 9, 9]], THREE),
            POOLED,
            "no example of 'bird1, bias-conflicting'",
        ),
        (
            table().assign(
                patient=lambda rows: np.where(rows.index.isin(range(340, 540)), 340, rows.index)
            ),
            {"data.subject": "patient"},
            "fewer than 4 independent examples of 'bird0, place1'",
        ),
    ],
)
def test_nothing_is_recommended_by_a_figure_that_cannot_be_measured(frame, fields, words):
    planned = study(frame, ["erm", "group_dro"], fields)
    found = findings(planned, erm=(0.9, 0.4), group_dro=(0.8, 0.6))
    assert "not settled" in found.summary and words in found.summary and "ERM" not in found.summary
    assert [claim.label for claim in found.claims] == ["not settled"]
    with pytest.raises(UserError, match="2 cells match"):
        planned.predictor(Sweep(Path("none")), 0, {})


def test_a_half_that_lacks_a_group_settles_nothing_and_says_so_before_training(capsys, tmp_path):
    """Each group of one is in one half. With 25 groups, the whole set measures the mean."""
    frame = table(1 + 30 * np.eye(5, dtype=int), 1 + 4 * np.eye(5, dtype=int), np.full((5, 5), 4))
    scores = {"erm": (0.9, 0.4), "group_dro": (0.8, 0.6), "dfr": (1, 0.6)}
    assert "chooses ERM" in findings(study(frame, ["erm", "group_dro"]), **scores).summary
    planned = study(frame, list(scores))
    planned.train(Idle(tmp_path))
    for text in (capsys.readouterr().err, findings(planned, **scores).summary):
        assert "half of the validation set that scores dfr has no example of" in text
        assert "leave dfr out of --config.arms" in text


def test_groups_that_are_not_tested_need_no_validation_examples_and_stop_no_method():
    held_out = 5 * np.array([[4, 4, 0], [0, 4, 4], [4, 0, 4]])
    planned = study(table(SPARSE, held_out, held_out), ["erm", "group_dro", "xrm"])
    found = findings(planned, erm=(0.6, 0.4), group_dro=(0.8, 0.6), xrm=(0.9, 0.7))
    assert "chooses XRM" in found.summary and "Cannot run" not in found.tables[0].caption


def test_pooled_groups_settle_sparse_data():
    planned = study(table(THREE, SPARSE, THREE), ["erm", "group_dro"], POOLED)
    assert "chooses GroupDRO" in findings(planned, erm=(0.6, 0.4), group_dro=(0.8, 0.6)).summary
    job = planned.job(planned.cells()[0], 0)
    inputs, val = Inputs(None, job.pool, job.data, job.knobs), job.data.val
    answers = np.where(val.label == 0, 0, val.attribute)[None]
    metrics = jax.jit(lambda: job.learner._tally(inputs, {"val": val}, {"val": answers}))()
    np.testing.assert_allclose(job.learner.val_scores(metrics), [4 / 6])


def test_the_halves_of_a_comparison_share_no_patient():
    frame = table(train=[[88, 8], [8, 40]]).assign(patient=lambda rows: rows.index // 8)
    planned = study(frame, ["validation_only"], {"data.subject": "patient"})
    for seed in range(3):
        job = planned.job(planned.cells()[0], seed)
        assert not set(job.knobs.unbiased.row // 8) & set(job.data.val.row // 8)
        selecting = planned.arm(job.cell).condition.selecting(
            planned.methods["validation_only"], seed
        )
        np.testing.assert_array_equal(selecting.row, job.data.val.row)
