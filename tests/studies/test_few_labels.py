import dataclasses

import jax
import numpy as np
import pytest

from sbias.reporting.rows import Row
from sbias.runner import load_study
from sbias.settings import load_config
from sbias.studies.ours.few_labels.claims import claims
from sbias.training.sweep import Sweep

BUDGET = 24


@pytest.fixture(scope="module")
def study():
    return load_study(load_config("few_labels:smoke"))


def spoiled(job, start, stop):
    """With other images, labels and attributes at these places of the validation set."""
    val = job.data.val
    hit = (start <= np.arange(val.size)) & (np.arange(val.size) < stop)
    others = val._replace(row=val.row[::-1], label=1 - val.label, attribute=0 * val.attribute)
    val = jax.tree.map(lambda old, new: np.where(hit, new, old), val, others)
    cell = job.cell | {"spoiled": start}
    return dataclasses.replace(job, cell=cell, data=job.data.replace(val=val))


def weights(outcome):
    return np.concatenate(jax.tree.leaves(outcome.checkpoint()["state"]["variables"]), axis=None)


def test_no_arm_sees_more_labels_than_its_budget(study, tmp_path):
    arms = ("distrust", "spectrum", "val_only", "both_sets", "random_inputs")
    jobs = [study.job({"dataset": "color_mnist", "arm": a, "labels": BUDGET}, 0) for a in arms]
    beyond = [spoiled(job, BUDGET, 199) for job in jobs]
    within = [spoiled(job, BUDGET - 4, BUDGET) for job in jobs]
    trained = list(map(weights, Sweep(tmp_path).run([*jobs, *beyond, *within])))
    for index in range(len(arms)):
        plain, changed_beyond, changed_within = trained[index :: len(arms)]
        np.testing.assert_array_equal(plain, changed_beyond)
        assert not np.allclose(plain, changed_within)


def test_on_a_test_set_as_biased_as_training_the_shortcut_does_not_win():
    accuracies = {"distrust": (0.85, 0.85), "val_only": (0.95, 0.6)}
    rows = [
        Row({"dataset": "own", "arm": arm, "labels": 50}, metric, "test", "last", range(5), [v] * 5)
        for arm, values in accuracies.items()
        for metric, v in zip(("accuracy", "group_mean_accuracy"), values, strict=True)
    ]
    primary = claims(rows, {"own": "Mine"}, list(accuracies), 50)[0]
    assert primary.primary and primary.verdict == "reproduced"
