"""Training a study's runs into a workdir, on the devices and at the precision of its config."""

import sys
from pathlib import Path

import jax

from sbias import settings
from sbias.core.study import Study
from sbias.errors import require
from sbias.host import compute
from sbias.runs import curves
from sbias.runs.progress import Progress
from sbias.training.jobs import Job, Outcome, cell_name
from sbias.training.sweep import Sweep
from sbias.training.team import Team


def train(
    study: Study, workdir: Path, team: Team, tensorboard: bool, merge: bool = False
) -> list[Outcome]:
    """Trains what has no checkpoint yet. With `merge`, that is an error instead."""
    config, runtime = study.config, study.config.runtime
    devices = min(runtime.devices or jax.local_device_count(), jax.local_device_count())
    share = f", part {team.part}" if team.part.of > 1 else ""
    work = "nothing to train"
    if cells := study.cells():
        where = f"{devices} {jax.default_backend().upper()} device(s)"
        work = f"{len(cells)} cells × {len(config.seeds)} seeds{share} on {where}"
    print(f"{study.title} ({config.preset}): {work}.\nData: {study.data.source}.", file=sys.stderr)
    watcher = _Watcher(study, team.part.of, workdir / "tensorboard" if tensorboard else None, merge)
    sweep = Sweep(
        workdir / "checkpoints",
        runtime.devices,
        runtime.runs_per_device,
        runtime.checkpoint_seconds,
        watcher,
        runtime.device_memory_gb,
        team,
        settings.is_deterministic(config),
        runtime.get("convolution", "auto"),  # a config that was written by hand may lack it
    )
    try:
        with compute.using(runtime.path, config.precision):
            if config.precision == "bfloat16" and jax.default_backend() == "cpu":
                watcher.warn("On a CPU, bfloat16 rounds native convolutions only.")
            return study.train(sweep)
    finally:
        watcher.close()


class _Watcher(Progress):
    def __init__(self, study: Study, parts: int, tensorboard: Path | None, merge: bool):
        work = sum(map(study.cost, study.cells())) * len(study.config.seeds)
        super().__init__(work / parts, study.cost)
        self._study, self._tensorboard, self._merge = study, tensorboard, merge

    def skipped(self, job: Job, rounds: int) -> None:
        require(
            rounds == job.rounds or not self._merge,
            f"Cannot merge: seed {job.seed} of {cell_name(job.cell)} has no finished checkpoint. "
            "Copy in every shard's checkpoints, or leave out --merge to train the rest here.",
        )
        super().skipped(job, rounds)

    def recorded(self, outcome: Outcome) -> None:
        super().recorded(outcome)
        if self._tensorboard:
            curves.write_tensorboard(self._tensorboard, outcome, self._study.curves(outcome))
