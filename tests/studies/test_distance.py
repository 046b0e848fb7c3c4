import jax
import numpy as np
import pytest

from sbias.errors import UserError
from sbias.reporting.hypotheses import judge
from sbias.reporting.results import Row, find
from sbias.runner import load_study
from sbias.settings import load_config
from sbias.studies.thesis.distance import claims
from sbias.studies.thesis.distance.learner import weight_distance
from sbias.training.learner import stream
from sbias.training.sweep import Sweep


def study_with(**overrides):
    return load_study(load_config("distance:smoke", {"datasets": "color_mnist"} | overrides))


def test_distance_is_one_root_over_all_kernels_and_nothing_else():
    start = {
        "block": {"conv": {"kernel": np.ones((1, 1, 3, 3))}, "norm": {"scale": np.ones(3)}},
        "readout": {"kernel": np.ones((2, 2)), "bias": np.ones(2)},
    }
    moved = jax.tree.map(lambda leaf: leaf + 100, start)
    moved["block"]["conv"]["kernel"] = np.zeros((1, 1, 3, 3))
    moved["readout"]["kernel"] = np.full((2, 2), 3.0)
    # The two matrices move by 3 and 4: a sum of their distances would give 7.
    assert weight_distance(moved, start) == pytest.approx(5)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    tiny = {"models": "conv-1", "model.widths": "2", "data.max_train": "96", "data.max_test": "16"}
    study = study_with(**tiny)
    return study, study.train(Sweep(tmp_path_factory.mktemp("distance")))


def test_both_arms_start_from_the_seeds_own_weights(trained):
    _, outcomes = trained
    starts = {}
    for run in outcomes:
        start = run.checkpoint()["state"]["variables"]["start"]
        starts[run.seed, run.cell["arm"]] = np.concatenate(jax.tree.leaves(start), axis=None)
        assert run.record.curves["distance"][0] == 0
    for seed in (0, 1):
        np.testing.assert_array_equal(starts[seed, "biased"], starts[seed, "unbiased"])
    assert not np.allclose(starts[0, "biased"], starts[1, "biased"])


def test_the_reported_distance_matches_numpy_on_freshly_drawn_weights(trained):
    study, outcomes = trained
    rows = study.findings(outcomes).rows
    init = jax.jit(outcomes[0].job.learner.model.init)
    for run in outcomes:
        key = stream(jax.random.key(run.seed), "weights")
        first = init(key, np.zeros((1, 28, 28, 3), np.float32))["params"]
        last = run.checkpoint()["state"]["variables"]["params"]
        changes = [last[layer]["kernel"] - first[layer]["kernel"] for layer in ("conv1", "readout")]
        expected = np.linalg.norm(np.concatenate(changes, axis=None))
        reported = find(rows, "distance", "train", **run.cell).values[run.seed]
        assert reported == pytest.approx(expected, rel=1e-4) and reported > 0.01


def test_resnets_train_briefly_on_twin_prefixes_and_say_so():
    caps = {"resnet.max_train": "64", "resnet.max_val": "16", "resnet.max_test": "32"}
    study = study_with(models="conv-1,resnet-34", **caps, **{"resnet.steps": "7"})
    cnn, _, biased, unbiased = (study.job(cell, 0) for cell in study.cells())
    assert (cnn.rounds, cnn.data.train.size) == (2, 512)
    assert biased.learner == unbiased.learner and biased.learner.model.depth == 34
    assert (biased.rounds, biased.learner.steps_per_round) == (1, 7)
    assert [s.size for s in (biased.data.train, biased.data.val, biased.data.test)] == [64, 16, 32]
    np.testing.assert_array_equal(biased.data.train.row, unbiased.data.train.row)
    groups = [
        np.bincount(job.data.group(job.data.train), minlength=4) for job in (biased, unbiased)
    ]
    np.testing.assert_array_equal(groups, [[32, 0, 0, 32], [16, 16, 16, 16]])
    assert "briefly (7 steps, at most 64 train examples" in study._resnet_notes()[0]


def test_the_paper_preset_trains_every_published_cell_in_full():
    study = load_study(load_config("distance:paper"))
    assert {(c["dataset"], c["model"]) for c in study.cells()} == set(claims.PUBLISHED)
    jobs = [study.job(cell, 0) for cell in study.cells()]
    assert {(job.rounds, job.data.train.size) for job in jobs} == {
        (study.config.train.epochs, 5938)
    }
    assert not study._resnet_notes()


FIT, FURTHER = [1.0] * 5, [0.5, 0.6, 0.5, 0.4, 0.5]
BIASED = np.array([2.0, 4, 6, 8, 10])  # so spread out that only a paired interval decides


def made_up(model, further, biased_fit=FIT, unbiased_fit=FIT):
    cell = {"dataset": "shape_mnist", "model": model}
    return [
        Row(cell | {"arm": arm}, metric, "train", "last", range(5), values)
        for arm, metric, values in (
            ("biased", "distance", BIASED),
            ("unbiased", "distance", BIASED + further),
            ("biased", "accuracy", biased_fit),
            ("unbiased", "accuracy", unbiased_fit),
        )
    ]


@pytest.mark.parametrize(
    ("excess", "resnet_fit", "verdicts"),
    [
        (0.5, FIT, ["reproduced", "not reproduced"]),
        (0.05, FIT, ["not reproduced", "reproduced"]),
        (0.5, [0.9] * 5, ["reproduced", "inconclusive"]),
    ],
)
def test_the_primary_claims_ask_for_a_tenth_in_most_cells(excess, resnet_fit, verdicts):
    excesses = {"conv-1": -0.5, "conv-2": excess, "conv-3": excess}
    rows = [row for model, share in excesses.items() for row in made_up(model, share * BIASED)]
    rows += made_up("resnet-18", excess * BIASED, unbiased_fit=resnet_fit)
    cells = [("shape_mnist", model) for model in (*excesses, "resnet-18")]
    assert [claim.verdict for claim in judge(claims.primary_hypotheses(rows, cells))] == verdicts


@pytest.mark.parametrize(
    ("further", "biased_fit", "unbiased_fit", "verdict"),
    [
        (FURTHER, FIT, FIT, "reproduced"),
        ([-gap for gap in FURTHER], FIT, FIT, "not reproduced"),
        ([1, -1, 1, -1, 1], FIT, FIT, "inconclusive"),
        (FURTHER, [0.9] * 5, FIT, "inconclusive"),
        (FURTHER, FIT, [1, 1, 1, 1, 0.97], "inconclusive"),
        ([-gap for gap in FURTHER], FIT, [0.9] * 5, "inconclusive"),
        ([*FURTHER[:4], np.nan], FIT, FIT, "inconclusive"),
    ],
)
def test_verdicts(further, biased_fit, unbiased_fit, verdict):
    rows = made_up("conv-1", further, biased_fit, unbiased_fit)
    (claim,) = judge([claims.cell_hypothesis(rows, "shape_mnist", "conv-1", "Shape MNIST")])
    assert claim.verdict == verdict
    assert ("training accuracy" in claim.remark) == (biased_fit + unbiased_fit != FIT + FIT)
    assert claim.published == "9.21 against 8.49 (an exception to the claim)"


@pytest.mark.parametrize(("model", "origin"), [("conv-1", "ours"), ("conv-2", "source")])
def test_a_cell_is_the_sources_claim_only_where_its_figures_support_it(model, origin):
    rows = made_up(model, FURTHER)
    assert claims.cell_hypothesis(rows, "shape_mnist", model, "Shape MNIST").origin == origin


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"models": "resnet-50"}, "'resnet-50' in models; choose from conv-1, .*resnet-34"),
        ({"models": "conv-1,conv-1"}, "models repeats a value"),
        ({"data.alpha": "1.5"}, r"alpha must lie in \[0, 1\]"),
        ({"resnet.steps": "-1"}, "resnet.steps must be"),
        ({"resnet.max_train": "2"}, "resnet.max_train must be 0"),
        ({"models": "resnet-18", "resnet.learning_rate": "0"}, "learning_rate must be above 0"),
    ],
)
def test_mistakes_end_before_training(overrides, message):
    with pytest.raises(UserError, match=message):
        study_with(**overrides)
