"""The time left, on a made-up clock."""

import contextlib
import re
import types

import jax
import numpy as np

from sbias.runs import progress
from sbias.training.jobs import Job


def test_the_time_left_leaves_out_starting_and_compiling(monkeypatch, capsys):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    job = Job({"arm": "erm"}, 0, None, rounds=10)
    with contextlib.closing(progress.Progress(1.0, lambda _: 1.0)) as watcher:
        for finished, seconds in enumerate([500, 10, 300, 20], 1):
            clock.now += seconds
            if finished == 3:
                jax.jit(lambda x: x + 1)(0)
            watcher.trained([job], finished, np.ones(1))
    assert re.findall(r"% \| (.*?) \|", capsys.readouterr().err) == [
        "08:20 gone",
        "08:30 gone, 01:20 left",  # 8 rounds of 10 s
        "13:30 gone, 01:10 left",
        "13:50 gone, 01:30 left",  # 6 of 15 s
    ]


def test_the_time_left_expects_later_runs_to_settle_as_early(monkeypatch, capsys):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    record = types.SimpleNamespace(settled=True)
    with contextlib.closing(progress.Progress(100.0, lambda _: 1.0)) as watcher:
        for seed in range(50):
            job = Job({}, seed, None, rounds=100)
            clock.now += 10
            watcher.trained([job], 1, np.ones(1))
            watcher.recorded(types.SimpleNamespace(job=job, record=record))
    assert " 49% | 08:20 gone, 08:29 left" in capsys.readouterr().err.splitlines()[-1]  # 51 × 10 s
