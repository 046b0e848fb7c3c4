"""Writing a finished run's results.json, metrics.csv and report."""

from pathlib import Path
from typing import Any

from sbias import settings
from sbias.core.findings import Findings
from sbias.core.study import Study
from sbias.errors import UserError
from sbias.host.files import write_atomically
from sbias.reporting.page import Report, write_report
from sbias.reporting.paths import portable, shown_workdir
from sbias.reporting.results import Claim, Results
from sbias.runs import curves, rejudging, repeating
from sbias.runs import workdir as workdirs
from sbias.training.jobs import Outcome, cell_name


def write(
    study: Study,
    outcomes: list[Outcome],
    findings: Findings,
    workdir: Path,
    manifest: dict[str, Any],
) -> None:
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


def _late_rules(workdir: Path, claims: list[Claim]) -> list[str]:
    try:
        return rejudging.late_rules(Results.read(workdir), claims)
    except UserError:  # a new run has none, and damaged ones are about to be replaced
        return []
