"""Showing how far a study has got, and how long it will take."""

import sys
import time
from collections.abc import Callable, Sequence

import jax
import numpy as np
from tqdm import tqdm

from sbias.training.jobs import Cell, Job, Outcome, cell_name
from sbias.training.sweep import Listener

_SECONDS_BETWEEN_LINES = 10.0
_COMPILED = "/jax/core/compile/backend_compile_duration"


class Progress(Listener):
    """A bar on a terminal; a line every few seconds in a log. `cost` weighs one seed of a cell."""

    def __init__(self, total: float, cost: Callable[[Cell], float]):
        self._total, self._cost = total, cost
        self._skipped = self._trained = 0.0
        self._began, self._printed_at = time.monotonic(), -_SECONDS_BETWEEN_LINES
        self._pace = _Pace()
        self._to_come: dict[Job, float] = {}  # the work left of each job that is training
        self._bar = tqdm(
            total=1.0, bar_format="{percentage:3.0f}% |{bar:16}| {desc}", disable=None, leave=False
        )

    def skipped(self, job: Job, rounds: int) -> None:
        self._skipped += self._cost(job.cell) * rounds / job.rounds

    def trained(self, jobs: Sequence[Job], finished_rounds: int, losses: np.ndarray) -> None:
        if self._skipped and not self._trained:
            self.warn(f"Resuming with {self._skipped / self._total:.0%} already done.")
        work = 0.0
        for job in jobs:
            to_come = self._cost(job.cell) * (1 - finished_rounds / job.rounds)
            before = self._to_come.get(job, to_come + self._cost(job.cell) / job.rounds)
            self._to_come[job] = min(before, to_come)
            work += before - self._to_come[job]
        self._trained += work
        self._pace.add(work)
        done = min(self._skipped + self._trained, self._total)
        elapsed = time.monotonic() - self._began
        seconds = self._pace.seconds_for(self._total - done)
        left = "" if seconds is None else f", {tqdm.format_interval(seconds)} left"
        first = jobs[0]
        status = (
            f"{tqdm.format_interval(elapsed)} gone{left} | "
            f"{cell_name(first.cell)} seed {first.seed} | "
            f"{finished_rounds}/{first.rounds} loss {losses[0]:.3g}"
        )
        if not self._bar.disable:
            self._bar.set_description_str(status, refresh=False)
            self._bar.update(done / self._total - self._bar.n)
        elif elapsed - self._printed_at >= _SECONDS_BETWEEN_LINES:
            self._printed_at = elapsed
            self.warn(f"{done / self._total:4.0%} | {status}")

    def recorded(self, outcome: Outcome) -> None:
        """Counts the rounds that an early stop saved as done, since later runs may stop too."""
        if outcome.record.settled and outcome.job in self._to_come:
            self._trained += self._to_come[outcome.job]
            self._pace.add(self._to_come[outcome.job])
            self._to_come[outcome.job] = 0.0

    def close(self) -> None:
        self._bar.close()
        self._pace.close()

    def warn(self, message: str) -> None:
        tqdm.write(message, file=sys.stderr)


class _Pace:
    """The speed of training. It leaves out the first round, and any round that compiled."""

    def __init__(self) -> None:
        self._work = self._seconds = 0.0
        self._since: float | None = None
        jax.monitoring.register_event_duration_secs_listener(self._on_event)

    def add(self, work: float) -> None:
        now = time.monotonic()
        if self._since is not None:
            self._work += work
            self._seconds += now - self._since
        self._since = now

    def seconds_for(self, work: float) -> float | None:
        return work * self._seconds / self._work if self._work else None

    def close(self) -> None:
        jax.monitoring.unregister_event_duration_listener(self._on_event)

    def _on_event(self, event: str, duration_secs: float, **_: object) -> None:
        if event == _COMPILED:
            self._since = None
