import dataclasses
import itertools
from pathlib import Path

import jax
import numpy as np
import pytest

from sbias.errors import UserError
from sbias.reporting.preconditions import NO_CONTROL, NO_SHORTCUT
from sbias.reporting.results import find
from sbias.reporting.rows import Row
from sbias.runner import load_study
from sbias.settings import load_config
from sbias.studies.poster.vit_heads import claims
from sbias.studies.poster.vit_heads import rows as vit_heads_rows
from sbias.training.checkpoints import Record
from sbias.training.jobs import Job, Outcome
from sbias.training.sweep import Sweep

JUDGED = {"correlations": [0.9], "weights": [1.0], "data": {}, "loss": {}, "train": {}, "looks": 1}


def study(**overrides):
    return load_study(load_config("vit_heads:smoke", overrides))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return study().train(Sweep(tmp_path_factory.mktemp("vit_heads")))


def test_arms_share_their_start_and_the_loss_pushes_heads_apart(outcomes):
    for plain, diverse in zip(outcomes[:2], outcomes[2:4], strict=True):
        assert (plain.cell["weight"], diverse.cell["weight"], plain.seed) == (0, 6.25, diverse.seed)
        np.testing.assert_array_equal(plain.job.data.train, diverse.job.data.train)
        for name in ("test_correct", "biased_val_correct"):
            np.testing.assert_array_equal(*(run.record.curves[name][0] for run in (plain, diverse)))
        between = [np.triu(run.record.last["similarity"], 1).sum() for run in (plain, diverse)]
        assert between[1] < between[0]


def test_recorded_counts_are_those_of_one_mask_at_a_time(outcomes):
    run = outcomes[2]
    job, curves = run.job, run.record.curves
    variables = run.checkpoint()["state"]["variables"]

    @jax.jit
    def classes(data, examples, kept):
        images = data.images(jax.numpy.asarray(job.pool), examples)
        return job.learner.model.apply(variables, images, kept[None]).argmax(-1)

    def correct(data, examples, masks):
        return [int((classes(data, examples, kept) == examples.label).sum()) for kept in masks]

    kept, subsets = curves["kept"][-1], np.float32(list(itertools.product((0, 1), repeat=4)))[1:]
    for prefix, data, subset in (("", job.data, 1), ("biased_", job.knobs["biased"], 2)):
        counts = curves[f"{prefix}val_correct"][-1].sum(-1)
        np.testing.assert_allclose(counts, correct(data, data.val, kept), atol=1)
        assert abs(counts[subset] - max(correct(data, data.val, subsets))) <= 1
    biased = job.knobs["biased"].val
    np.testing.assert_array_equal(biased.row, job.data.val.row)
    assert (biased.label == biased.attribute).mean() == pytest.approx(0.9, abs=0.01)


def made_up(weight, seed, gain=0, training="biased"):
    """Two heads over two epochs: head 0 follows the colour, and head 1 the digit."""
    colour, digit = np.array([100, 0, 0, 100]), np.full(4, 80 + gain + seed)

    def epochs(*rows):
        return np.array([np.outer(row, np.ones(4, int)) for row in rows])

    # Predictors: all, subset, biased subset, head 0, head 1.
    test = np.array([[[50] * 4] * 5, [[60] * 4, digit, colour, colour, digit], [[70] * 4] * 5])
    curves = {
        "test_correct": test,
        "val_correct": epochs([99] * 5, [60, 90, 50, 50, 90], [65, 70, 60, 60, 70]),
        "biased_val_correct": epochs([0] * 5, [91, 85, 95, 95, 85], [92, 80, 93, 93, 80]),
        "biased_test_correct": epochs(*[[90 - gain] * 5] * 3),
    }
    test[2, 3] = colour if gain else 70
    curves |= {name.replace("correct", "count"): np.full((3, 4), 100) for name in curves}
    last = {"test_flips": np.zeros(5), "train_shares": np.full(4, 0.25), "similarity": np.eye(2)}
    job = Job({"training": training, "correlation": 0.9, "weight": weight}, seed, None, 2)
    return Outcome(job, Record(curves, last, last, 1, 0), Path())


def test_each_arm_chooses_on_its_own_validation_data():
    run = made_up(1.0, 0, gain=5)
    diverged = dataclasses.replace(run, record=dataclasses.replace(run.record, diverged_round=1))
    rows = vit_heads_rows.cell_rows([run, diverged])
    expected = {
        ("all", "accuracy", "val"): 0.7,
        ("best_head", "accuracy", "val"): 0.85,
        ("best_head", "accuracy", "last"): 0.7,
        ("best_head", "accuracy", "oracle"): 0.85,
        ("best_subset", "accuracy", "val"): 0.85,
        ("random_head", "accuracy", "val"): 0.675,
        ("biased_head", "accuracy", "val"): 0.5,
        ("biased_subset", "worst_group_accuracy", "val"): 0.0,
        ("rank_1", "causal_accuracy", "last"): 0.7,
        ("rank_1", "spurious_accuracy", "last"): 0.5,
        ("rank_2", "spurious_accuracy", "last"): 1.0,
    }
    for (heads, metric, selection), value in expected.items():
        found = find(rows, metric, "test", selection, heads=heads).values
        np.testing.assert_allclose(found, [value, np.nan], err_msg=f"{heads} {metric}")


def ceiling(value):
    cell = {"training": "unbiased", "correlation": 0.5, "weight": 0.0, "heads": "all"}
    return [Row(cell, "accuracy", "test", "val", range(5), [value] * 5)]


def test_verdicts_follow_the_paired_differences():
    rows = [
        row
        for weight, gain in ((0.0, 0), (1.0, 5))
        for row in vit_heads_rows.cell_rows([made_up(weight, seed, gain) for seed in range(5)])
    ]
    for control, reason in (([], NO_CONTROL), (ceiling(0.8), NO_SHORTCUT)):
        untestable = claims.claims(rows + control, JUDGED)
        assert all(c.verdict == "inconclusive" and c.remark.startswith(reason) for c in untestable)
    rows += ceiling(0.99)
    on_400 = {claim.id: claim.verdict for claim in claims.claims(rows, JUDGED)}
    assert on_400["loss_helps_selection_at_0.9"] == "inconclusive"  # too few for its 5 points
    rows = [dataclasses.replace(row, sampling=None) for row in rows]
    verdicts = {claim.id: claim.verdict for claim in claims.claims(rows, JUDGED)}
    failed = {"in_distribution_stays_at_0.9", "loss_helps_at_0.9"}
    assert len(verdicts) == 8
    assert verdicts == {id: "not reproduced" if id in failed else "reproduced" for id in verdicts}
    unsteady = [
        dataclasses.replace(row, values=row.values + np.array([-9, 9, 0, 9, -9]) * (index + 1))
        for index, row in enumerate(rows)
    ]
    assert {claim.verdict for claim in claims.claims(unsteady, JUDGED)} == {"inconclusive"}


def test_variants_change_one_thing_and_the_poster_formula_shares_the_control():
    fields = {"loss.poster_weight": "9", "train.other_learning_rate": "1e-4", "ceiling": "False"}
    varied = study(**fields)
    jobs = {(c["training"], c["weight"]): varied.job(c, 0) for c in varied.cells()}
    main = jobs.pop(("biased", 6.25))
    slow = dataclasses.replace(main.learner.optimizer, learning_rate=1e-4)
    assert {cell: job.learner for cell, job in jobs.items()} == {
        ("biased", 0): main.learner,
        ("poster_formula", 9): dataclasses.replace(
            main.learner, normalise=False, top="probability"
        ),
        ("other_rate", 0): dataclasses.replace(main.learner, optimizer=slow),
        ("other_rate", 6.25): dataclasses.replace(main.learner, optimizer=slow),
    }
    for (_, weight), job in jobs.items():
        np.testing.assert_array_equal(job.data.train, main.data.train)
        assert job.knobs["weight"] == weight


@pytest.mark.parametrize("fields", [{}, {"model.exact_gelu": True, "loss.exact_cosine": True}])
def test_the_follow_ups_arithmetic_is_used_only_when_asked_for(fields):
    asked = study(**fields)
    learner = asked.job(asked.cells()[1], 0).learner
    assert learner.model.exact_gelu == learner.exact_cosine == bool(fields)


def test_a_gain_that_comes_from_the_rate_is_told_from_one_of_the_loss():
    accuracies = {
        ("biased", 0.0): 0.8,
        ("biased", 1.0): 0.8,
        ("other_rate", 0.0): 0.6,
        ("other_rate", 1.0): 0.6,
        ("poster_formula", 9.0): 0.9,
    }
    rows = [
        dataclasses.replace(row, values=[value] * 5, sampling=None)
        for (training, weight), value in accuracies.items()
        for row in vit_heads_rows.cell_rows([made_up(weight, s, 0, training) for s in range(5)])
    ]
    rows += ceiling(0.99)
    train = {"learning_rate": 1e-3, "other_learning_rate": 1e-4}
    judged = claims.claims(rows, JUDGED | {"train": train, "loss": {"poster_weight": 9.0}})
    assert sum(claim.primary for claim in judged) == 3
    assert {c.id for c in judged if c.verdict == "reproduced" and "stays" not in c.id} >= {
        "loss_and_rate_help_at_0.9",
        "rate_helps_at_0.9",
        "loss_helps_at_0.9_poster_formula",
    }
    failed = {claim.id for claim in judged if claim.verdict == "not reproduced"}
    assert failed >= {"loss_helps_at_0.9", "loss_helps_at_0.9_other_rate"}


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("weights", "1,-1", "λ is -1"),
        ("loss.poster_weight", "-1", "λ is -1"),
        ("train.other_learning_rate", "0.001", "not train.learning_rate"),
        ("data.cifar", "nowhere", "lacks CIFAR-10's train images"),
        ("model.width", "30", "do not divide"),
        ("model.patch", "5", "does not divide"),
        ("model.heads", "1", "2 heads or more"),
        ("heads.layer", "3", "no layer 3"),
        ("loss.top", "p", "'logit' or 'probability'"),
        ("correlations", "1.5", r"in \[0, 1\]"),
        ("data.blue_offset", "0.3", "blue background"),
    ],
)
def test_mistakes_end_before_training(field, value, message):
    with pytest.raises(UserError, match=message):
        study(**{field: value})
