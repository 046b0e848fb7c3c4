"""From a config to a finished workdir."""

import contextlib
import copy
import dataclasses
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sbias import backend, classifiers, settings
from sbias.configuration import specs
from sbias.core.study import GridStudy, Study
from sbias.errors import require
from sbias.host import compute, relay
from sbias.host.files import local_path
from sbias.reporting.results import Results
from sbias.runs import locks, outputs, provenance, repeating, shards, subjects, sweeping
from sbias.runs import workdir as workdirs
from sbias.runs.tasks import load_task
from sbias.training.jobs import Outcome
from sbias.training.team import Part, Team

_RELAY = "shared-features"  # in a workdir, while several processes compute them


@compute.in_float32()
def load_study(config: ConfigDict, kind: type[Study] | None = None) -> Study:
    """The study with its data. `kind` takes the place of the class that the config names."""
    kind = kind or study_class(config)
    return kind(config, load_task(config, kind.request(config)))


def run(
    config: ConfigDict,
    workdir: Path | str,
    *,
    command: str = "",
    tensorboard: bool = False,
    rebuild: bool = False,
    merge: bool = False,
    team: Team | None = None,
    numbered: bool = False,
    runs_model: bool = False,
) -> Results:
    """Trains what the workdir lacks, writes the report, and returns the results.

    With `merge`, nothing is trained: the shards must have finished. `team` comes from
    `cluster.join`. With `numbered`, if the workdir holds another run, WORKDIR-2 is tried next, and
    so on. With `runs_model`, no stored prediction of the user's model is trusted.
    """
    workdir, team = local_path(workdir), team or Team()
    config = settings.checked(config)
    backend.check_gpu(config.precision, settings.is_deterministic(config))
    part = team.part if team.part.of > 1 else None
    with team.working():
        study = load_study(config)
        manifest = _manifest(config, study, command)
        if numbered:
            workdir = workdirs.numbered(workdir, manifest, study)
        if merge:
            shards.check_complete(workdir, manifest)
        rebuild |= runs_model
        again = rebuild or tensorboard
        with (
            workdirs.enter(workdir, manifest, study, "process", part, again) as done,
            _backbone_passes(config, workdir, is_divided=bool(part)),
        ):
            if (
                runs_model
                and team.part.number == 0
                and (stored := workdir / "checkpoints" / classifiers.MODEL).exists()
            ):
                shutil.rmtree(stored)
            if part:
                _check_shared(workdir, team)
            if not done or again:
                outcomes = sweeping.train(study, workdir, team, tensorboard, merge)
            if team.part.number == 0 and (not done or rebuild):
                _report(study, outcomes, workdir, manifest)
            if team.part.number == 0 and not done:
                workdirs.write_manifest(workdir, manifest | {"finished": True})
            team.meet()
            if team.part.number == 0:
                shutil.rmtree(workdir / _RELAY, ignore_errors=True)  # the hosts' caches have them
            results = repeating.placed(Results.read(workdir / "results.json"), workdir)
            return dataclasses.replace(results, is_own=True)


def run_shard(
    config: ConfigDict,
    workdir: Path | str,
    shard: Part,
    *,
    command: str = "",
    tensorboard: bool = False,
) -> None:
    """Trains one part of the runs. Once all parts are done, `run(merge=True)` reports them."""
    workdir = local_path(workdir)
    config = settings.checked(config)
    backend.check_gpu(config.precision, settings.is_deterministic(config))
    # In a study with stages, a run builds on earlier runs of its seed. A shard takes whole seeds.
    by_run = issubclass(study_class(config), GridStudy)
    seeds = tuple(config.seeds if by_run else shard.take(sorted(config.seeds)))
    own = copy.deepcopy(config)
    own.seeds = seeds or config.seeds
    team = Team(shard if by_run else None)
    with team.working():
        study = load_study(own)
        manifest = _manifest(config, study, command)
        with (
            workdirs.enter(workdir, manifest, study, "shard", shard, again=True),
            _backbone_passes(config, workdir, is_divided=True),
        ):
            shards.mark(workdir, shard, manifest, finished=False)
            if seeds:
                sweeping.train(study, workdir, team, tensorboard)
            else:
                print(f"Shard {shard} has no work: this study splits by seed.", file=sys.stderr)
            shards.mark(workdir, shard, manifest, finished=True)


def study_class(config: ConfigDict) -> type[Study]:
    return specs.study(config.experiment).for_config(config)


def _manifest(config: ConfigDict, study: Study, command: str) -> dict[str, Any]:
    manifest = provenance.new_manifest(config, study, command)
    require(
        isinstance(study, study_class(config)),
        f"{config.experiment} was edited while the data loaded. Repeat the command.",
    )
    return manifest


@contextlib.contextmanager
def _backbone_passes(config: ConfigDict, workdir: Path, is_divided: bool) -> Iterator[None]:
    """A merge reads the features that its shards left."""
    folder = workdir / _RELAY
    with (
        compute.on_devices(config.runtime.devices),
        relay.through(folder if is_divided or folder.exists() else None),
    ):
        yield


def _check_shared(workdir: Path, team: Team) -> None:
    team.meet()
    require(
        locks.see_each_other(workdir, "process", team.part.of),
        f"The processes do not all see the same {workdir}. "
        "Put --workdir on a file system that all hosts share.",
    )


@compute.in_float32()
def _report(study: Study, outcomes: list[Outcome], workdir: Path, manifest: dict[str, Any]) -> None:
    def run_without_subject() -> Results:
        config = settings.with_overrides(study.config, {"data.subject": "none"})
        return run(config, workdir / "without_subject", numbered=True)

    findings = subjects.check_guess(study.findings(outcomes), study, run_without_subject)
    outputs.write(study, outcomes, findings, workdir, manifest)
