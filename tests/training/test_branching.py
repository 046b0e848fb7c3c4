"""Runs under one `vmap` take their own branches, and share one pool."""

import dataclasses

import jax
import numpy as np
import pytest

from sbias import runner, settings
from sbias.host import compute
from sbias.methods import jtt
from sbias.methods.needs import Need, Reads
from sbias.methods.registry import METHODS
from sbias.methods.tuning.supplies import Supplies
from sbias.training import loop
from sbias.training.branching import TOGETHER, either
from sbias.training.jobs import Job
from sbias.training.optimizer import Optimizer
from sbias.training.parallel import Layout, over_runs
from tests.methods import linear

RUNS, POOL_BYTES = 4, 1 << 34
# Of training and validation examples: outside a loop, XLA can fold a copy away.
SEVERAL_BATCHES = [[90, 6], [5, 80]], [[40, 40], [40, 40]]
# These read the pool between rounds. The others take too long to compile at every change.
ALWAYS = ("jtt", "evolution")


@pytest.mark.parametrize(
    ("conditions", "computed"),
    [([1, 0, 1], {"true", "false"}), ([1, 1, 1], {"true"}), ([0, 0, 0], {"false"})],
)
def test_a_branch_is_computed_only_if_some_run_takes_it(conditions, computed):
    heard = set()

    def branch(name, value):
        jax.debug.callback(lambda: heard.add(name))
        return value

    def one_run(condition, x):
        return either(condition, lambda: branch("true", 2 * x), lambda: branch("false", -x))

    conditions, x = np.array(conditions, bool), np.arange(1.0, 4.0)
    found = jax.jit(jax.vmap(one_run, axis_name=TOGETHER))(conditions, x)
    np.testing.assert_array_equal(found, np.where(conditions, 2 * x, -x))
    jax.effects_barrier()
    assert heard == computed


def one_round(learner, inputs, carry, metrics):
    carry, _ = loop.train_round(learner, inputs, carry, metrics)
    return loop.assess(learner, inputs, carry), loop.examine(learner, inputs, carry.chosen)


def pools_held(job):
    """By XLA's account of the compiled program, with a pool so large that nothing else counts."""
    layout = Layout(1, RUNS)
    shape = (POOL_BYTES // job.pool[0].nbytes, *job.pool.shape[1:])
    own = layout.stack([(np.uint32(job.seed), job.data, job.knobs)])
    inputs = jax.ShapeDtypeStruct(shape, job.pool.dtype), own
    with compute.using("accelerator"):
        carry = over_runs(loop.start, job.learner, layout).eval_shape(*inputs)
        assessed = over_runs(loop.assess, job.learner, layout).eval_shape(*inputs, carry)
        lowered = over_runs(one_round, job.learner, layout).lower(*inputs, *assessed)
    use = lowered.compile({"xla_backend_optimization_level": 0}).memory_analysis()
    return round((use.argument_size_in_bytes + use.temp_size_in_bytes) / POOL_BYTES)


def method_job(name):
    method, problem = METHODS[name], linear.problem(*SEVERAL_BATCHES, size=(16, 16))
    pool = np.tile(linear.POOL, (1, 4, 4, 1))  # so that LfF's numbers for each row count little
    if method.reads is Reads.HEADS:
        pool = pool[..., 0]  # (rows, masks, width)
    elif Need.FEATURES in method.needs:
        pool = pool.reshape(len(pool), -1)
    learner = method.learner.build(linear.Flatten(), problem, optimizer=Optimizer("sgd", 0.1, 0))
    given = Supplies(
        problem.data, pool, 0, patch_columns=slice(8), other_version=np.arange(400) ^ 1
    )
    data, knobs = method.supply(dataclasses.replace(given, weak=given.features))
    knobs |= {knob: np.float32(value) for knob, value in method.settings[0].items()}
    return Job({}, 0, learner, 1, pool, data, knobs)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in ALWAYS else pytest.mark.slow) for n in METHODS]
)
@pytest.mark.slow
def test_a_method_holds_the_pool_once(name):
    assert pools_held(method_job(name)) == 1


def test_a_plain_branch_would_be_caught(monkeypatch):
    monkeypatch.setattr(jtt, "either", jax.lax.cond)
    job = method_job("jtt")
    untraced = dataclasses.replace(job.learner, batch_size=8)
    assert pools_held(dataclasses.replace(job, learner=untraced)) > RUNS


class Caught(Exception):
    pass


class FirstJobs:
    """Stands for a sweep."""

    def run(self, jobs):
        raise Caught(jobs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "fields"),
    [
        ("evo_heads", {}),
        ("simplicity", {}),
        ("vit_heads", {}),
        ("few_labels", {}),
        ("distance", {}),
        ("irm_cmnist", {}),
        ("cartpole", {"arms": "diversity"}),
    ],
)
def test_a_studys_own_learners_hold_the_pool_once(config, fields):
    study = runner.load_study(settings.load_config(f"{config}:smoke", fields))
    with pytest.raises(Caught) as caught:
        study.train(FirstJobs())
    for job in {type(job.learner): job for job in caught.value.args[0]}.values():
        assert pools_held(job) == 1
