"""Running many jobs: grouping them by compiled shape, skipping finished work, and saving."""

import collections
import concurrent.futures
import dataclasses
import functools
import sys
import time
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sbias.errors import require
from sbias.host import compute
from sbias.training import checkpoints, memory, timing
from sbias.training.chunk import Chunk
from sbias.training.jobs import Job, Outcome, cell_name
from sbias.training.parallel import Layout
from sbias.training.programs import compile_all
from sbias.training.team import Team

# Training waits for earlier saves where it would leave more than this unwritten.
_UNSAVED_RUNS, _UNSAVED_BYTES = 8, 64 << 20
# NFS may take a minute to show one host what another has written.
_VISIBLE_SECONDS = 120


class Listener:
    """Hears how a sweep gets on. This one passes on warnings only."""

    def skipped(self, job: Job, rounds: int) -> None:
        """The job's first `rounds` rounds were already on disk."""

    def trained(self, jobs: Sequence[Job], finished_rounds: int, losses: np.ndarray) -> None:
        """A chunk of jobs has finished one more round."""

    def recorded(self, outcome: Outcome) -> None:
        """A job's measurements so far, at each save, or once if it had finished earlier."""

    def warn(self, message: str) -> None:
        print(message, file=sys.stderr)


@dataclasses.dataclass(frozen=True)
class Sweep:
    directory: Path
    devices: int = 0  # 0: all
    runs_per_device: int = 0  # 0: one on a CPU, else as many as fit
    checkpoint_seconds: float = 30.0
    listener: Listener = dataclasses.field(default_factory=Listener)
    device_memory_gb: float = 0.0  # 0: what the device reports
    team: Team = dataclasses.field(default_factory=Team)
    keeps_layout: bool = False  # on resuming too, since another width may round otherwise
    convolution: str = "auto"  # on an accelerator; "auto": the faster of "native" and "product"

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Trains what is not yet on disk, and returns the outcomes in the order of `jobs`.

        A shard, which cannot wait for the others, returns only those of its own part.
        """
        require(
            len({self._folder(job) for job in jobs}) == len(jobs),
            "Two runs have the same cell and seed: remove the repeated value from the config.",
        )
        outcomes: dict[Job, Outcome] = {}
        alike, finished = collections.defaultdict(list), collections.Counter[Hashable]()
        for job in self.team.part.take(jobs):
            require(job.rounds >= 1, "A run needs at least one epoch.")
            folder = self._folder(job)
            done = checkpoints.newest_sound_round(folder, self.listener.warn)
            require(done <= job.rounds, f"{folder} has trained for longer than is asked now.")
            done = job.rounds if done < job.rounds and _settled(folder) else done
            self.listener.skipped(job, done)
            if done < job.rounds:
                alike[signature_of(job)].append(job)
            else:
                outcomes[job] = Outcome(job, checkpoints.load_record(folder), folder)
                self.listener.recorded(outcomes[job])
                if self.keeps_layout:
                    finished[signature_of(job)] += 1
        with self.team.training(), _Saver() as saver:
            for signature, group in alike.items():
                form, layout, note = self._choice(group, len(group) + finished[signature])
                if note:
                    self.listener.warn(note)
                with compute.convolving(form):
                    outcomes |= self._train(group, layout, saver)
        if self.team.meet():
            outcomes |= {job: self._from_teammate(job) for job in jobs if job not in outcomes}
        return [outcomes[job] for job in jobs if job in outcomes]

    def _folder(self, job: Job) -> Path:
        return self.directory / cell_name(job.cell) / f"seed-{job.seed}"

    def _choice(self, group: list[Job], runs: int) -> timing.Choice:
        def layout_of() -> Layout:
            self.team.check()
            return self._layout(group[0], runs)

        # Timings vary, and so would the rounding of a run that is meant to repeat.
        if self.convolution == "auto" and not (compute.for_cpu() or self.keeps_layout):
            return timing.fastest_convolution(group, layout_of)
        with compute.convolving(form := self.convolution.replace("auto", "native")):
            return timing.Choice(form, layout_of())

    def _layout(self, job: Job, runs: int) -> Layout:
        if self.runs_per_device or compute.for_cpu():
            return Layout.for_runs(runs, self.devices, self.runs_per_device)
        return memory.widest_layout(job, runs, self.devices, self.device_memory_gb)

    def _train(self, group: list[Job], layout: Layout, saver: "_Saver") -> dict[Job, Outcome]:
        compile_all(group[0], layout)
        pool = layout.share(group[0].pool)
        by_progress = collections.defaultdict(list)
        for job in group:
            by_progress[checkpoints.newest_round(self._folder(job))].append(job)
        outcomes: dict[Job, Outcome] = {}
        for level in by_progress.values():
            for first in range(0, len(level), layout.size):
                self.team.check()
                outcomes |= self._train_chunk(level[first:][: layout.size], layout, pool, saver)
        return outcomes

    def _train_chunk(
        self, jobs: list[Job], layout: Layout, pool: Any, saver: "_Saver"
    ) -> dict[Job, Outcome]:
        folders = [self._folder(job) for job in jobs]
        on_round = functools.partial(self.listener.trained, jobs)
        chunk, outcomes = Chunk(jobs, folders, layout, pool), {}
        for runs in chunk.train(self.checkpoint_seconds, on_round, self.team.stop_reason):
            saver.save(folders, runs)
            for job, folder, (_, record) in zip(jobs, folders, runs, strict=True):
                outcomes[job] = Outcome(job, record, folder)
                self.listener.recorded(outcomes[job])
        return outcomes

    def _from_teammate(self, job: Job) -> Outcome:
        folder, deadline = self._folder(job), time.monotonic() + _VISIBLE_SECONDS
        while checkpoints.newest_round(folder) < job.rounds and not _settled(folder):
            require(
                time.monotonic() < deadline,
                f"Another process finished {folder}, but this one cannot see it there. "
                "Put --workdir on a file system that all hosts share.",
            )
            self.team.check()
            time.sleep(1)
        return Outcome(job, checkpoints.load_record(folder), folder)


def _settled(folder: Path) -> bool:
    return checkpoints.newest_round(folder) > 0 and checkpoints.load_record(folder).settled


def signature_of(job: Job) -> Hashable:
    """Equal for jobs that train together."""
    leaves, structure = jax.tree.flatten((job.data, job.knobs, job.pool))
    shapes = tuple((np.shape(leaf), np.result_type(leaf)) for leaf in leaves)
    return job.learner, job.rounds, tuple(map(id, jax.tree.leaves(job.pool))), structure, shapes


class _Saver:
    """Writes checkpoints in order on another thread, because a save mostly waits for the disk."""

    def __enter__(self) -> "_Saver":
        self._thread = concurrent.futures.ThreadPoolExecutor(1)
        self._queue: collections.deque[tuple[concurrent.futures.Future, int]] = collections.deque()
        return self

    def save(self, folders: Sequence[Path], runs: Sequence[tuple[Any, checkpoints.Record]]) -> None:
        """Never waits for these runs, however many and large. It raises an earlier save's error."""
        for folder, (carry, record) in zip(folders, runs, strict=True):
            size = sum(leaf.nbytes for leaf in jax.tree.leaves((carry, record.curves)))
            self._queue.append((self._thread.submit(checkpoints.save, folder, carry, record), size))
        while len(self._queue) > len(runs) and (
            self._queue[0][0].done()
            or len(self._queue) > _UNSAVED_RUNS
            or sum(size for _, size in self._queue) > _UNSAVED_BYTES
        ):
            self._queue.popleft()[0].result()

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        for saving, _size in self._queue:
            saving.result()
