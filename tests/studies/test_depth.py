import dataclasses
from pathlib import Path

import numpy as np
import pytest

from sbias.core.crossing import crossing
from sbias.errors import UserError
from sbias.reporting.hypotheses import judge
from sbias.reporting.results import find
from sbias.reporting.sampling import Estimate
from sbias.runner import load_study
from sbias.settings import load_config
from sbias.studies.thesis.depth import claims
from sbias.training.checkpoints import Record
from sbias.training.classifier import Classifier
from sbias.training.jobs import Outcome
from sbias.training.optimizer import Optimizer
from sbias.training.sweep import Sweep

TITLES = {"color_mnist": "Color MNIST"}


def study_with(**overrides):
    small = {"seeds": "range(5)", "data.max_train": "32", "data.max_test": "16"}
    return load_study(load_config("depth:paper", small | overrides))


def made_up(job, test_accuracy, diverged_round=0, flips=0.5, fit=1.0):
    """A run with this test accuracy before training and after each epoch."""
    correct = np.round(250 * np.array(test_accuracy))[:, None, None] * np.ones((1, 4))
    curves = {}
    for split in ("train", "val", "test"):
        curves |= {f"{split}_correct": correct, f"{split}_count": np.full((len(correct), 4), 250)}
    last = {name: curve[-1] for name, curve in curves.items()} | {
        "test_flips": np.full(1, 1000 * flips)
    }
    last["train_correct"] = np.full((1, 4), 250 * fit)
    record = Record(curves | {"loss": np.ones(len(correct))}, last, last, 1, diverged_round)
    return Outcome(job, record, Path())


@pytest.fixture(scope="module")
def study():
    return study_with()


def test_the_grid_has_the_48_published_cells_and_16_for_sensitivity(study):
    base = [cell for cell in study.cells() if cell["variant"] == "base"]
    published = [claims.published_auc(c["dataset"], c["alpha"], c["model"]) for c in base]
    assert len(published) - published.count(None) == 48
    others = [cell for cell in study.cells() if cell["variant"] != "base"]
    assert len(others) == 16
    assert {(c["dataset"], c["alpha"]) for c in others} == set(claims.JUDGED)
    assert len({study.job(cell, 0).learner for cell in study.cells()}) == 4 + 4 * 2


def test_each_variant_changes_one_factor(study):
    cell = {"dataset": "texture_mnist", "alpha": 0.05, "model": "conv-4"}
    base = study.job(cell | {"variant": "base"}, 0).learner
    assert base.model.widths == (16, 32, 64, 64)
    expected = {
        "average_pool": {"model": base.model.clone(readout="average")},
        "max_pool": {"model": base.model.clone(downsample="max_pool")},
        "batch_norm": {"model": base.model.clone(batch_norm=True)},
        "adam": {"optimizer": Optimizer("adam", 1e-3)},
    }
    for variant, change in expected.items():
        job = study.job(cell | {"variant": variant}, 0)
        assert job.learner == dataclasses.replace(base, **change) != base
        assert job.data.look["alpha"] == np.float32(0.05)


def test_a_variant_switches_away_from_the_configured_value():
    study = study_with(**{"model.readout": "average", "sensitivity.factors": "readout"})
    readouts = {c["variant"]: study.job(c, 0).learner.model.readout for c in study.cells()}
    assert readouts == {"base": "average", "flatten": "flatten"}


def test_data_sets_and_alphas_share_one_compiled_program(tmp_path, monkeypatch):
    traces, step = [], Classifier.step
    monkeypatch.setattr(Classifier, "step", lambda *args: traces.append(1) or step(*args))
    tiny = {"model.widths": "3", "models": "conv-1", "seeds": "0", "train.epochs": "1"}
    outcomes = study_with(alphas="0.5,1", **tiny).train(Sweep(tmp_path))
    assert len({float(run.record.curves["loss"][-1]) for run in outcomes}) == 6
    assert len(traces) == 1


def test_auc_is_the_trapezoid_over_the_trained_epochs(study):
    curves = [[0.1, 0.9, 0.7, 0.5, 0.5], [0.2, 1.0, 1.0, 0.8, 0.6]]
    seeds = [made_up(study.job(study.cells()[0], seed), c) for seed, c in enumerate(curves)]
    row = claims.auc_row(seeds)
    assert row.values == pytest.approx([(0.8 + 0.6 + 0.5) / 3, (1.0 + 0.9 + 0.7) / 3])
    assert row.mean == pytest.approx(np.trapezoid(np.mean(curves, 0)[1:]) / 3)


@pytest.mark.parametrize(
    ("gaps", "flips", "diverged", "verdict"),
    [
        ([0.1] * 5, 0.5, None, "reproduced"),
        ([-0.1] * 5, 0.5, None, "not reproduced"),
        ([-0.1] * 5, 0.01, None, "inconclusive"),  # no shortcut at either depth
        ([0.1, -0.1, 0.1, -0.1, 0.1], 0.5, None, "inconclusive"),
        ([0.1] * 5, 0.5, 3, "inconclusive"),
    ],
)
def test_verdicts_at_one_alpha(study, gaps, flips, diverged, verdict):
    where = {"dataset": "color_mnist", "alpha": 0.01, "variant": "base"}

    def rows(model, offsets):
        jobs = [study.job(where | {"model": model}, seed) for seed in range(5)]
        # Seeds differ by more than the gaps, so only a paired interval sees those.
        seeds = [
            made_up(job, [0.5 + 0.1 * job.seed + offset] * 3, 2 * (job.seed == diverged), flips)
            for job, offset in zip(jobs, offsets, strict=True)
        ]
        return [claims.auc_row(seeds), *study.task.rows(seeds, ["last"])]

    both = rows("conv-1", gaps) + rows("conv-4", [0] * 5)
    (claim,) = judge([claims.cell_hypothesis(both, where, TITLES)])
    assert claim.verdict == verdict
    assert claim.published == "61.87% against 50.71%"
    assert ("1 of 5 diverged" in claim.measured) == (diverged is not None)


def test_the_crossing_is_the_first_and_is_interpolated_in_log_alpha():
    def at(*flips):
        return crossing([0.01, 0.1, 1.0, 2.0], [Estimate(flip, 0.04, 0.04) for flip in flips])

    middle, step = 10**-1.5, 10**0.1  # 0.4 of flip rate to a decade
    assert at(0.3, 0.7, 0.4, 1) == pytest.approx(
        (middle, middle - middle / step, middle * (step - 1))
    )
    assert np.isnan(at(0, 0, 0.1, 0.4).value) and np.isnan(at(0.6, 0.4, 1, 1).value)


@pytest.mark.parametrize(
    ("shallow", "deep", "unfitted", "verdict"),
    [
        (0.1, 0.4, None, "reproduced"),
        (0.4, 0.1, None, "not reproduced"),
        (0.4, 0.4, 0.1, "not reproduced"),
        (0.1, 0.4, 0.2, "inconclusive"),
    ],
)
def test_depth_is_judged_where_fitted_networks_cross(shallow, deep, unfitted, verdict):
    grid = {"datasets": "color_mnist", "alphas": "0.2,0.05,0.1", "models": "conv-1,conv-4"}
    study = study_with(**grid)

    def run(cell, seed):
        flips = {0.05: 0, 0.1: shallow if cell["model"] == "conv-1" else deep, 0.2: 1}
        fails = cell["alpha"] == unfitted and cell["model"] == "conv-1"
        fit = 0.9 if fails else 1
        return made_up(study.job(cell, seed), [0.9] * 2, flips=flips[cell["alpha"]], fit=fit)

    findings = study.findings([run(cell, seed) for cell in study.cells() for seed in range(5)])
    by_crossing, by_area = findings.claims
    assert (by_crossing.verdict, by_crossing.primary) == (verdict, True)
    assert "α = 0.1," in by_area.statement


def test_findings_judge_each_variant_apart():
    grid = {"datasets": "color_mnist", "alphas": "0.01", "models": "conv-1,conv-4"}
    study = study_with(**grid, **{"sensitivity.factors": "optimizer"})
    ahead = {("base", "conv-4"), ("adam", "conv-1")}
    outcomes = [
        made_up(study.job(c, seed), [0.9 if (c["variant"], c["model"]) in ahead else 0.6] * 3)
        for c in study.cells()
        for seed in range(5)
    ]
    findings = study.findings(outcomes)
    assert {claim.id: claim.verdict for claim in findings.claims} == {
        "color_mnist_base": "not reproduced",
        "color_mnist_adam": "reproduced",
    }
    assert find(findings.rows, "auc_difference", variant="adam").mean == pytest.approx(0.3)
    assert findings.tables[0].body[0][1:] == [
        "60.0% [56.9, 63.0] / 61.87",
        "90.0% [88.0, 91.7] / 50.71",
    ]


def test_a_grid_without_the_judged_cells_says_so():
    study = study_with(datasets="shape_mnist", alphas="0.3", models="conv-1")
    (cell,) = study.cells()
    findings = study.findings([made_up(study.job(cell, 0), [0.5, 0.9])])
    assert not findings.claims and "this grid lacks" in findings.notes[0]
    assert findings.tables[0].body[0][1] == "90.0% [88.0, 91.7] (one seed) / –"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"alphas": "0.5,1.5"}, r"alphas must lie in \[0, 1\], not 1.5"),
        ({"alphas": "-0.1"}, r"alphas must lie in \[0, 1\]"),
        ({"fitted": "99"}, r"fitted must lie in \[0, 1\]"),
        ({"alphas": "()"}, "alphas is empty"),
        ({"data.alpha": "0.5"}, "Unknown field 'data.alpha'"),
        ({"data.correlation": "2"}, r"correlation must lie in \[0, 1\]"),
        ({"models": "conv-5"}, "'conv-5' in models; choose from conv-1, conv-2, conv-3, conv-4"),
        ({"datasets": "cats_and_dogs"}, "'cats_and_dogs' in datasets"),
        ({"sensitivity.factors": "width"}, "'width' in sensitivity.factors"),
        (
            {"model.widths": "2,2,2,2,2", "models": "conv-5", "model.downsample": "max_pool"},
            "too small for 5 max-pools",
        ),
    ],
)
def test_mistakes_end_before_training(overrides, message):
    with pytest.raises(UserError, match=message):
        study_with(**overrides)


def test_the_variant_of_adamw_is_sgd():
    study = study_with(**{"train.optimizer": "adamw", "sensitivity.factors": "optimizer"})
    assert {cell["variant"] for cell in study.cells()} == {"base", "sgd"}
