"""The schedule and augmentation, alone and inside a method's steps."""

import dataclasses
import itertools

import jax
import numpy as np
import optax
import pytest

from sbias import runner, settings
from sbias.errors import UserError
from sbias.methods.needs import Method
from sbias.methods.tunable import Tunable
from sbias.training.augmentation import Augmentation
from sbias.training.learner import Inputs
from sbias.training.schedule import Schedule
from tests.methods.linear import run, set_up


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (Schedule("constant", 1.5, 1), [0.25, 0.5, 0.75, 1, 1, 1]),
        (Schedule("linear", 0, 3), [1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6]),
        (Schedule("cosine", 1.5, 3), [0.25, 0.5, 0.75, 1, 0.75, 0.25]),
    ],
)
def test_the_rate_rises_and_then_follows_its_shape(schedule, expected):
    for factors in (schedule.in_rounds_of(steps / 2).factors(steps) for steps in (1, 2, 5)):
        np.testing.assert_allclose(run(jax.vmap(factors), np.arange(6)), expected, atol=1e-6)


def test_each_image_gets_one_of_the_flips_and_crops_and_all_occur():
    image = np.arange(24.0).reshape(3, 4, 2)
    padded = [np.pad(x, [(1, 1), (1, 1), (0, 0)], "edge") for x in (image, image[:, ::-1])]
    cuts = itertools.product(padded, range(3), range(3))
    expected = {tuple(x[top : top + 3, left : left + 4].ravel()) for x, top, left in cuts}
    found = run(Augmentation(True, 1).apply, jax.random.key(0), np.stack([image] * 300))
    assert {tuple(each.ravel()) for each in found} == expected


class Counting(Tunable):
    """A user's optimiser, under which the bias sums the rates; and a loss that shows the images."""

    def transformation(self, inputs):
        return optax.scale(1.0)

    def loss(self, variables, batch, inputs):
        bias = variables["params"]["readout"]["bias"].sum()
        return batch.images[:, :, 0].sum() + bias - jax.lax.stop_gradient(bias), {}


def test_a_users_method_follows_the_schedule_and_only_its_steps_see_augmented_images():
    plain, inputs = set_up(Method("mine", Counting), steps=2)
    fields = {"rate_schedule": Schedule("linear", 0, 2), "augmentation": Augmentation(True, 1)}

    def measure(learner, inputs):
        first, plan = learner.init(inputs), learner.plan(inputs, 0)
        item = jax.tree.map(lambda steps: steps[0], plan)
        last, seen = jax.lax.scan(lambda s, _: learner.step(s, item, inputs), first, length=4)
        untouched = first.variables, plan, learner.evaluate(first, inputs)
        return untouched, last.variables["params"]["readout"]["bias"][0], seen

    before, after = (
        run(lambda inputs, learner=learner: measure(learner, inputs), inputs)
        for learner in (plain, dataclasses.replace(plain, **fields))
    )
    jax.tree.map(np.testing.assert_array_equal, before[0], after[0])
    assert (before[1], after[1]) == (4, 1 + 0.75 + 0.5 + 0.25)
    assert len({*before[2].round(2), *after[2].round(2)}) == 5


@pytest.mark.parametrize("name", ["bias_demo", "evo_heads", "few_labels", "vit_heads", "audit"])
def test_the_fields_reach_a_studys_learners_and_a_falling_rate_cannot_be_extended(name):
    fields = {"train.schedule": "cosine", "train.crop": 2, "train.optimizer": "adamw"}
    study = runner.load_study(settings.load_config(f"{name}:smoke", fields))
    for cell in study.cells():
        job = study.job(cell, 0)
        assert job.learner.rate_schedule == Schedule("cosine", 0, job.rounds)
        assert (job.learner.augmentation.crop, job.learner.optimizer.name) == (2, "adamw")
    assert type(study).extends_by_epochs and not study.extends_by_epochs


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"train.schedule": "step"}, "Unknown train.schedule"),
        ({"train.warmup_epochs": -1.0}, "0 or more"),
        ({"train.schedule": "linear", "train.warmup_epochs": 99.0}, "Lower train.warmup_epochs"),
        ({"train.crop": -1}, "number of pixels"),
        ({"train.crop": 28}, "out of view"),
    ],
)
def test_mistakes_end_before_training(fields, words):
    with pytest.raises(UserError, match=words):
        runner.load_study(settings.load_config("bias_demo:smoke", fields))


def test_a_studys_job_needs_no_knobs_for_a_methods_learner():
    task = runner.load_study(settings.load_config("bias_demo:smoke")).task
    job = task.job({}, 0, task.learner(Tunable))
    state = jax.eval_shape(
        job.learner.init, Inputs(jax.random.key(0), job.pool, job.data, job.knobs)
    )
    assert "params" in state.variables
