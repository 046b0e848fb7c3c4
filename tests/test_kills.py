"""Every kind of study survives a kill at any moment.

A frozen process's folder is what a kill would leave, so one process yields several such moments
and is traced only once. test_main.py and test_cluster.py send a real SIGKILL.
"""

import concurrent.futures
import multiprocessing
import os
import random
import shutil
import signal
import time

import numpy as np
import pytest

from sbias import runner, settings
from sbias.training.parallel import Layout
from sbias.training.sweep import Listener, Sweep
from sbias.training.team import Part

# The shapes are those of other tests, whose compiled programs these share.
KINDS = {
    "plain": (
        "evo_heads:smoke",
        {"arms": "evolution", "k": "5", "data.max_train": "64", "train.epochs": "5"},
    ),
    "pruning": (
        "simplicity:smoke",
        {
            "pruning.scopes": "global",
            "pruning.levels": "1",
            "data.max_train": "128",
            "train.learning_rate": "0.01",
            "train.weight_decay": "0.01",
            "train.curve_examples": "16",
            "train.curve_test_examples": "16",
        },
    ),
    "dqn": ("cartpole:smoke", {"arms": "biased", "train.epochs": "5"}),
}
for kind in ("plain", "pruning"):
    KINDS[kind][1].update({"model.widths": "2", "data.max_test": "32"})

SAVES = {"plain": 10, "pruning": 16, "dqn": 10}


class NoWarnings(Listener):
    def warn(self, message):
        raise AssertionError(message)


def train(kind, directory, checkpoint_seconds=30):
    study = runner.load_study(settings.load_config(*KINDS[kind]))
    sweep = Sweep(directory, checkpoint_seconds=checkpoint_seconds, listener=NoWarnings())
    return [(vars(run.record), run.checkpoint()) for run in study.train(sweep)]


def train_shard(kind, directory, shard):
    runner.run_shard(settings.load_config(*KINDS[kind]), directory, shard)


def use_one_layout():
    """A kill may leave a lone run, which would be compiled anew for one device."""
    Sweep._layout = lambda *_: Layout(2, 1)


@pytest.fixture(scope="module")
def child():
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, spawn, use_one_layout) as pool:
        yield pool


@pytest.mark.parametrize("kind", ["plain", "pruning", "dqn"])
@pytest.mark.slow
def test_a_kill_at_a_random_moment_changes_nothing(kind, child, tmp_path):
    pid, chance, live = child.submit(os.getpid).result(), random.Random(kind), tmp_path / "live"
    whole, begun = child.submit(train, kind, live, 0), set()
    for moment in sorted(chance.sample(range(1, SAVES[kind] - 2), 3)):
        while len(begun) < moment and not whole.done():
            begun |= {(path.parent, path.stem) for path in live.glob("*/*/round-*.npz")}
            time.sleep(0.02)
        time.sleep(chance.uniform(0, 0.05))
        os.kill(pid, signal.SIGSTOP)
        try:
            os.waitpid(pid, os.WUNTRACED)
            shutil.copytree(live, tmp_path / f"killed-{moment:02}")
        finally:
            os.kill(pid, signal.SIGCONT)
    expected, killed = whole.result(), sorted(tmp_path.glob("killed-*"))
    saved = [{path.relative_to(f) for path in f.glob("*/*/*.npz")} for f in (killed[0], live)]
    assert saved[0] and saved[1] - saved[0]  # it was caught part of the way
    for left in killed:
        np.testing.assert_equal(child.submit(train, kind, left).result(), expected)
    if kind == "pruning":  # checked here, where it is already compiled and trained
        assert_shards_take_whole_seeds(child, tmp_path / "shards", expected)


def assert_shards_take_whole_seeds(child, workdir, expected):
    for number in range(2):
        child.submit(train_shard, "pruning", workdir, Part(number, 2)).result()
        seeds = {path.name for path in workdir.glob("checkpoints/*/*")}
        assert seeds == {f"seed-{seed}" for seed in range(number + 1)}
    merged = child.submit(train, "pruning", workdir / "checkpoints").result()
    np.testing.assert_equal(merged, expected)
