"""From a config to a finished workdir."""

import dataclasses
import importlib
import importlib.util
import sys
from pathlib import Path

import jax
from ml_collections import ConfigDict

from sbias import curves
from sbias import workdir as workdirs
from sbias.errors import require
from sbias.experiments.study import Study
from sbias.progress import Progress
from sbias.reporting.page import Report, write_report
from sbias.reporting.results import Results
from sbias.training.jobs import Outcome, cell_name
from sbias.training.sweep import Sweep


def load_study(config: ConfigDict) -> Study:
    module = f"sbias.experiments.{config.experiment}"
    study = importlib.util.find_spec(module) and vars(importlib.import_module(module)).get("STUDY")
    require(study, f"The config names an unknown experiment, {config.experiment!r}.")
    return study(config)  # type: ignore[misc]


def run(
    config: ConfigDict,
    workdir: Path | str,
    *,
    command: str = "",
    tensorboard: bool = False,
    rebuild: bool = False,
) -> Results:
    """Trains what the workdir lacks, writes the report, and returns the results."""
    workdir = Path(workdir).expanduser()
    study = load_study(config)
    data = {key: value for key, value in dataclasses.asdict(study.data).items() if value}
    data.pop("notes", None)
    manifest = workdirs.new_manifest(config.to_dict(), data, command)
    with workdirs.claim(workdir):
        finished = workdirs.check_continues(workdir, manifest, study.extends_by_epochs)
        if not finished:
            workdirs.write_manifest(workdir, manifest)
        if not finished or tensorboard or rebuild:
            outcomes = _train(study, workdir, tensorboard)
        if not finished or rebuild:
            _report(study, outcomes, workdir, manifest)
        if not finished:
            workdirs.write_manifest(workdir, manifest | {"finished": True})
        return Results.from_json((workdir / "results.json").read_text(encoding="utf-8"))


class _Watcher(Progress):
    def __init__(self, study: Study, tensorboard: Path | None):
        super().__init__(sum(map(study.cost, study.cells())) * len(study.config.seeds), study.cost)
        self._study, self._tensorboard = study, tensorboard

    def recorded(self, outcome: Outcome) -> None:
        if self._tensorboard:
            curves.write_tensorboard(self._tensorboard, outcome, self._study.curves(outcome))


def _train(study: Study, workdir: Path, tensorboard: bool) -> list[Outcome]:
    config = study.config
    devices = min(config.runtime.devices or jax.local_device_count(), jax.local_device_count())
    print(
        f"{study.title} ({config.preset}): {len(study.cells())} cells × {len(config.seeds)} seeds "
        f"on {devices} {jax.default_backend().upper()} device(s).\nData: {study.data.source}.",
        file=sys.stderr,
    )
    watcher = _Watcher(study, workdir / "tensorboard" if tensorboard else None)
    try:
        return study.train(Sweep(workdir / "checkpoints", **config.runtime, listener=watcher))
    finally:
        watcher.close()


def _report(study: Study, outcomes: list[Outcome], workdir: Path, manifest: dict) -> None:
    findings = study.findings(outcomes)
    diverged = [
        f"Seed {outcome.seed} of {cell_name(outcome.cell)} diverged at {study.x_name} "
        f"{study.curves(outcome).x[outcome.record.diverged_round]:g}; its figures are null."
        for outcome in outcomes
        if outcome.diverged
    ]
    results = Results(
        experiment=study.config.experiment,
        preset=study.config.preset,
        command=manifest["command"],
        data=manifest["data"],
        rows=findings.rows,
        claims=findings.claims,
        notes=[*study.data.notes, *findings.notes, *diverged],
        title=study.title,
        tables=findings.tables,
    )
    curves.write_csv(workdir / "metrics.csv", study, outcomes)
    report = Report(study.title, study.question, findings.summary, results, findings.sections)
    write_report(report, manifest["settings"], workdir)
