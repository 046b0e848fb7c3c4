"""From a config to a finished workdir."""

import copy
import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from sbias import backend, settings
from sbias.advice import choices, flags
from sbias.core.findings import Findings
from sbias.core.study import GridStudy, Study
from sbias.errors import UserError, require
from sbias.host import compute
from sbias.host.files import local_path, write_atomically
from sbias.reporting.page import Report, write_report
from sbias.reporting.paths import portable, shown_workdir
from sbias.reporting.results import Claim, Results
from sbias.runs import curves, locks, provenance, rejudging, repeating, shards, specs, stored
from sbias.runs import workdir as workdirs
from sbias.runs.progress import Progress
from sbias.runs.tasks import load_task
from sbias.training.jobs import Job, Outcome, cell_name
from sbias.training.sweep import Sweep
from sbias.training.team import Part, Team
from sbias.user_code import plugins


@compute.in_float32()
def load_study(config: ConfigDict) -> Study:
    kind = study_class(config)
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
) -> Results:
    """Trains what the workdir lacks, writes the report, and returns the results.

    With `merge`, shards must have trained it all. `team` comes from `cluster.join`.
    With `numbered`, a workdir that holds another run is passed over for WORKDIR-2 and so on.
    """
    workdir, team = local_path(workdir), team or Team()
    config = settings.checked(config)
    if not numbered:
        config = stored.continuing(config, workdir)
    backend.check_gpu(config.precision, settings.is_deterministic(config))
    part = team.part if team.part.of > 1 else None
    with team.working():
        study = load_study(config)
        manifest = _manifest(config, study, command)
        if numbered:
            workdir = workdirs.numbered(workdir, manifest)
        if merge:
            shards.check_complete(workdir, manifest)
        with workdirs.enter(workdir, manifest, study.extends_by_epochs, "process", part) as done:
            if part:
                _check_shared(workdir, team)
            if not done or tensorboard or rebuild:
                outcomes = _train(study, workdir, team, tensorboard, merge)
            if team.part.number == 0 and (not done or rebuild):
                _report(study, outcomes, workdir, manifest)
            if team.part.number == 0 and not done:
                workdirs.write_manifest(workdir, manifest | {"finished": True})
            team.meet()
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
    """Trains one part of the runs, beside any others, for `run(merge=True)` to report."""
    workdir = local_path(workdir)
    config = stored.continuing(settings.checked(config), workdir)
    backend.check_gpu(config.precision, settings.is_deterministic(config))
    # Where a run needs earlier ones, they are of its own seed, so a shard takes whole seeds.
    by_run = issubclass(study_class(config), GridStudy)
    seeds = tuple(config.seeds if by_run else shard.take(sorted(config.seeds)))
    own = copy.deepcopy(config)
    own.seeds = seeds or config.seeds
    team = Team(shard if by_run else None)
    with team.working():
        study = load_study(own)
        manifest = _manifest(config, study, command)
        with workdirs.enter(workdir, manifest, study.extends_by_epochs, "shard", shard):
            shards.mark(workdir, shard, manifest, finished=False)
            if seeds:
                _train(study, workdir, team, tensorboard)
            else:
                print(f"Shard {shard} has no work: this study splits by seed.", file=sys.stderr)
            shards.mark(workdir, shard, manifest, finished=True)


def study_class(config: ConfigDict) -> type[Study]:
    return specs.study(config.experiment)


def _manifest(config: ConfigDict, study: Study, command: str) -> dict[str, Any]:
    data = {key: value for key, value in dataclasses.asdict(study.data).items() if value}
    data.pop("notes", None)
    manifest = provenance.new_manifest(config.to_dict(), data, command)
    if plugins.is_spec(config.experiment):
        manifest["study_code"] = plugins.source_digest(config.experiment)
    require(
        isinstance(study, study_class(config)),
        f"{config.experiment} was edited while the data loaded. Repeat the command.",
    )
    return manifest | {key: value for key, value in code_record(study).items() if value}


def code_record(study: Study) -> dict[str, Any]:
    """What shapes a model, and is kept out of the fingerprint so that older workdirs open."""
    fields = settings.flatten(study.config.to_dict())
    values = [value for field, value in fields.items() if not workdirs.is_free(field)]
    return {
        "own_modules": plugins.import_digests(values),
        "backbone_reading": study.task.backbone_reading,
    }


def _check_shared(workdir: Path, team: Team) -> None:
    team.meet()
    require(
        locks.see_each_other(workdir, "process", team.part.of),
        f"The processes do not all see the same {workdir}. "
        "Put --workdir on a file system that all hosts share.",
    )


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


def _train(
    study: Study, workdir: Path, team: Team, tensorboard: bool, merge: bool = False
) -> list[Outcome]:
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
    )
    try:
        with compute.using(runtime.path, config.precision):
            if config.precision == "bfloat16" and jax.default_backend() == "cpu":
                watcher.warn("On a CPU, bfloat16 rounds native convolutions only.")
            return study.train(sweep)
    finally:
        watcher.close()


def _late_rules(workdir: Path, claims: list[Claim]) -> list[str]:
    try:
        return rejudging.late_rules(Results.read(workdir), claims)
    except UserError:  # a new run has none, and damaged ones are about to be replaced
        return []


def _either_way(findings: Findings, column: str, config: ConfigDict, workdir: Path) -> Findings:
    """A column that only looks like a subject is one only if no verdict depends on that."""

    def verdicts(claims: Sequence[Claim]) -> list[tuple[str, str]]:
        return [(each.statement, each.answer or each.verdict) for each in claims if each.primary]

    if not (ours := verdicts(findings.claims)):
        return findings
    print(f"{column} may be a subject. Checking the verdict if it is none.", file=sys.stderr)
    without = settings.with_overrides(config, {"data.subject": "none"})
    theirs = verdicts(run(without, workdir / "without_subject", numbered=True).claims)
    said = ["; ".join(" ".join(pair) for pair in each) or "no verdict" for each in (ours, theirs)]
    require(
        ours == theirs,
        f"The rows that share a value of {column} nearly all share their class. It may name "
        "subjects, such as patients, or it may be a shortcut, such as a camera. The result depends "
        f"on which.\n  As a subject: {said[0]}\n  Otherwise: {said[1]}\nChoose:"
        + choices(
            [
                ("it names subjects", flags(subject=column)),
                ("it does not (give another workdir too)", flags(subject="none")),
            ]
        ),
    )
    note = f"The verdict is the same if {column} is no subject."
    return dataclasses.replace(findings, notes=[*findings.notes, note])


@compute.in_float32()
def _report(study: Study, outcomes: list[Outcome], workdir: Path, manifest: dict) -> None:
    findings = study.findings(outcomes)
    if guessed := next((each.guessed_subject for each in study.task.sources.values()), ""):
        findings = _either_way(findings, guessed, study.config, workdir)
    late = _late_rules(workdir, findings.claims)
    diverged = [
        f"Seed {outcome.seed} of {cell_name(outcome.cell)} diverged at {study.x_name} "
        f"{study.curves(outcome).x[outcome.record.diverged_round]:g}; its figures are null."
        for outcome in outcomes
        if outcome.diverged
    ]
    command, repeat = repeating.public_commands(manifest, workdir)
    results = Results(
        experiment=study.config.experiment,
        preset=study.config.preset,
        command=command,
        data=manifest["data"],
        rows=findings.rows,
        claims=findings.claims,
        notes=[*study.data.notes, *findings.notes, *diverged, *late],
        title=study.title,
        tables=findings.tables,
        summary=findings.summary,
        suspects=findings.suspects,
        steps=findings.steps,
        edition=manifest["edition"],
        # A rebuild leaves config.json as it is, with the commit that trained the run.
        commit=workdirs.require_manifest(workdir).get("commit"),
        config=portable(manifest["settings"]),
    )
    for name, text in findings.files.items():
        write_atomically(workdir / name, text)
    curves.write_csv(workdir / "metrics.csv", study, outcomes)
    report = Report(
        study.title,
        study.question,
        findings.summary,
        repeating.placed(results, shown_workdir(workdir)),
        findings.sections,
        repeat,
        settings.shows_images(manifest["settings"]),
    )
    write_report(report, manifest["settings"], workdir)
