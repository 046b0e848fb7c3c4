"""Every kind of study survives a kill at any moment.

A frozen process's folder is what a kill would leave, so one process yields several such moments.
"""

import os
import random
import shutil
import signal
import subprocess
import sys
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

_TRAIN = """
import pathlib, sys
from sbias import runner, settings
from sbias.training.sweep import Sweep

study = runner.load_study(settings.load_config(*{!r}))
study.train(Sweep(pathlib.Path(sys.argv[1]), checkpoint_seconds=0))
input()
"""


class NoWarnings(Listener):
    warn = staticmethod(pytest.fail)


def train(kind, directory):
    study = runner.load_study(settings.load_config(*KINDS[kind]))
    outcomes = study.train(Sweep(directory, listener=NoWarnings()))
    return [(vars(run.record), run.checkpoint()) for run in outcomes]


@pytest.fixture(autouse=True)
def one_layout(monkeypatch):
    """A kill may leave a lone run, which would be compiled anew for one device."""
    monkeypatch.setattr(Sweep, "_layout", lambda *_: Layout(2, 1))


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    known = {}
    return lambda kind: (
        known.get(kind) or known.setdefault(kind, train(kind, tmp_path_factory.mktemp(kind)))
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_kill_at_a_random_moment_changes_nothing(kind, uninterrupted, tmp_path):
    expected, chance, live = uninterrupted(kind), random.Random(kind), tmp_path / "live"
    saves = sum(len(record["curves"]["loss"]) - 1 for record, _ in expected)
    moments, begun = sorted(chance.sample(range(1, saves - 1), 3)), set()
    command = [sys.executable, "-c", _TRAIN.format(KINDS[kind]), live]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        try:
            for moment in moments:
                process.send_signal(signal.SIGCONT)
                while len(begun) < moment:
                    assert process.poll() is None
                    begun |= {(path.parent, path.stem) for path in live.glob("*/*/round-*")}
                    time.sleep(0.01)
                time.sleep(chance.uniform(0, 0.05))
                process.send_signal(signal.SIGSTOP)
                os.waitpid(process.pid, os.WUNTRACED)
                if moment != moments[-1]:
                    shutil.copytree(live, tmp_path / f"killed-{moment}")
        finally:
            process.kill()
    for left in tmp_path.iterdir():
        np.testing.assert_equal(train(kind, left), expected)


def test_pruning_in_shards_equals_one_run(uninterrupted, tmp_path):
    for number in range(2):
        runner.run_shard(settings.load_config(*KINDS["pruning"]), tmp_path, Part(number, 2))
        seeds = {path.name for path in tmp_path.glob("checkpoints/*/*")}
        assert seeds == {f"seed-{seed}" for seed in range(number + 1)}
    np.testing.assert_equal(train("pruning", tmp_path / "checkpoints"), uninterrupted("pruning"))
