"""Publishes runs under results/, and generates docs/results.md and docs/findings.md from them.

python -m sbias.reporting.ledger publish WORKDIR [--name NAME]
python -m sbias.reporting.ledger build [--check]
"""

import argparse
import dataclasses
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sbias.errors import UserError, require
from sbias.host.files import local_path, write_atomically
from sbias.reporting.findings_page import findings_page, without_repeats
from sbias.reporting.paths import portable
from sbias.reporting.results import Claim, Results
from sbias.reporting.tables import Table, anchor, escape_markdown
from sbias.reporting.terminal import data_text
from sbias.reporting.verdicts import INCONCLUSIVE, MIN_SEEDS, NOT_REPRODUCED, REPRODUCED

_STUDIES = (
    "bias_demo",
    "depth",
    "distance",
    "simplicity",
    "lottery",
    "evo_heads",
    "vit_heads",
    "cartpole",
    "cartpole_search",
    "audit",
    "discover",
    "compare",
    "few_labels",
    "irm_cmnist",
)
_BUILD = "python -m sbias.reporting.ledger build"
_INTRODUCTION = f"""# Results

Every claim and table; [Findings](findings.md) has the primary claims on one page.
Generated from `results/` by `{_BUILD}`; do not edit by hand.
To add a run: `python -m sbias.reporting.ledger publish WORKDIR [--name NAME]`, then build again.

A figure is a mean over seeds, followed by its 95% interval; differences are paired by seed. An
interval includes the test set's sampling error where its row in results.json has `interval95`,
except where a run's notes say otherwise. `last` is the end of training, `val` is chosen on
validation data, and `oracle` is the best test result, an upper bound. A verdict is computed by the
rule beside it and [the common ones](running.md#claims-and-verdicts), and is `inconclusive` with
fewer than {MIN_SEEDS} seeds."""


def publish(workdir: Path, root: Path, name: str | None = None, replace: bool = False) -> Path:
    """Copies results.json and the main figures to `root`/results/`name`, replacing earlier ones."""
    manifest = _finished_manifest(workdir)
    results = Results.read(workdir / "results.json")
    if not results.config:  # an older sbias kept these in config.json alone
        config = portable(manifest.get("settings", {}))
        results = dataclasses.replace(results, commit=manifest.get("commit"), config=config)
    name = results.experiment if name is None else name
    require(
        re.fullmatch(r"\w[\w.-]*", name, re.ASCII),
        f"{name!r} cannot name a folder. Give --name with letters, digits, '_', '.' and '-' only.",
    )
    target = root / "results" / name
    images = {file: (workdir / file).read_bytes() for file in _figure_files(results, workdir)}
    earlier = []
    if (target / "results.json").exists():
        replaced = Results.read(target / "results.json")
        require(
            replace or _origin(replaced) == _origin(results),
            f"{target} holds the {replaced.preset} run of {replaced.experiment}, made by "
            f"`{replaced.command}`. "
            "Choose another --name, or delete its results.json to replace it.",
        )
        earlier = [target / figure["file"] for figure in replaced.figures]
    for file, image in images.items():
        write_atomically(target / file, image)
    write_atomically(target / "results.json", results.to_json())
    for path in target.glob("figures/*"):
        if path in earlier and f"figures/{path.name}" not in images:
            path.unlink()
    return target


def _origin(run: Results) -> tuple[object, ...]:
    """A command that names only a workdir can be that of any run."""
    settings = (run.config, run.data) if "--workdir=" in run.command else None
    return run.experiment, run.preset, run.command, settings


def _published(root: Path) -> list[tuple[Path, Results]]:
    runs = {path.parent: Results.read(path) for path in root.glob("results/*/results.json")}
    require(runs, f"{root / 'results'} holds no run. Publish one, or name the checkout by --root.")
    return sorted(runs.items(), key=lambda run: (_rank(run[1].experiment), run[0].name))


def _results_page(runs: list[tuple[Path, Results]]) -> str:
    blocks = [_INTRODUCTION, *_overview(runs)]
    for folder, results in runs:
        blocks += _run_blocks(folder, results)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _finished_manifest(workdir: Path) -> dict[str, Any]:
    """While a run is being extended, its workdir still holds the results of the shorter one."""
    path = workdir / "config.json"
    if not path.is_file():
        return {}  # results that were copied without their run
    try:
        manifest = json.loads(path.read_bytes())
        finished = manifest["finished"]
    except (ValueError, KeyError, TypeError):
        raise UserError(
            f"{path} is damaged, so it cannot say whether the run has finished. Restore it."
        ) from None
    require(
        finished,
        f"The run in {workdir} is not finished. Wait for it, or resume it: "
        f"`python -m sbias.show {workdir}` gives its state and command.",
    )
    return manifest


def _rank(experiment: str) -> tuple[int, str]:
    return _STUDIES.index(experiment) if experiment in _STUDIES else len(_STUDIES), experiment


def _figure_files(results: Results, folder: Path) -> list[str]:
    files = [figure["file"] for figure in results.figures]
    for file in files:
        require(
            re.fullmatch(r"figures/[\w.-]*\.(png|gif)", file) and (folder / file).is_file(),
            f"{folder} lacks the figure {file!r} that its results.json lists. "
            "Delete results.json and repeat the run's command.",
        )
    return files


def _overview(runs: list[tuple[Path, Results]]) -> list[str]:
    verdicts = [claim.verdict for _, results in runs for claim in results.claims]
    kinds = (REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE)
    tally = ", ".join(f"{verdicts.count(kind)} {kind}" for kind in kinds)
    lines = ["| Run | Claim | Kind | Verdict |", "| --- | --- | --- | --- |"]
    for name, run in without_repeats({folder.name: results for folder, results in runs}).items():
        link = f"[{escape_markdown(name)}](#{anchor(name)})"
        claims = [(c.statement, c.kind, c.label) for c in run.claims]
        for claim in claims or [("No claim is judged.", "", "")]:
            lines.append(f"| {link} | {' | '.join(map(escape_markdown, claim))} |")
    repeats = "A repeated claim is primary in [one run](running.md#publishing-a-run) only."
    return ["## Verdicts", f"In all: {tally}. {repeats}", "\n".join(lines)]


def _run_blocks(folder: Path, results: Results) -> list[str]:
    link = f"../results/{folder.name}".replace(" ", "%20")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", results.command))])
    title = escape_markdown(results.title or results.experiment)
    notes = [f"Data: {data_text(results.data)}", *results.notes]
    notes.append(f"Commit: {results.commit or 'not recorded'}.")
    blocks = [
        f"## {escape_markdown(folder.name)}",
        f"**{title}** ({escape_markdown(results.preset)} preset; "
        f"[all measurements]({link}/results.json))",
        _note(folder / "NOTE.md"),
        f"{fence}sh\n{results.command}\n{fence}",
        "\n".join(f"- {escape_markdown(note)}" for note in notes),
    ]
    if results.claims:
        header = ["Claim", "Published", "Measured", "Rule", "Verdict"]
        blocks.append(Table("", header, list(map(_claim_cells, results.claims))).markdown())
    blocks += [table.markdown() for table in results.tables]
    for file, figure in zip(_figure_files(results, folder), results.figures, strict=True):
        heading, caption = escape_markdown(figure["title"]), escape_markdown(figure["caption"])
        alternative = re.sub(r"[\[\]]", "", heading)
        blocks += [f"**{heading}**", f"![{alternative}]({link}/{file})", caption]
    return blocks


def _claim_cells(claim: Claim) -> list[str]:
    verdict = f"{claim.label}. {claim.remark}" if claim.remark else claim.label
    rule = claim.details.get("rule", "")
    return [claim.statement, claim.published, claim.measured, rule, verdict]


def _note(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip() if path.is_file() else ""
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _build(root: Path, check: bool) -> str:
    runs = _published(root)
    by_name = {folder.name: results for folder, results in runs}
    notes = {folder.name: _note(folder / "NOTE.md") for folder, _ in runs}
    pages = {
        root / "docs" / "results.md": _results_page(runs),
        root / "docs" / "findings.md": findings_page(by_name, notes),
    }
    for path, page in pages.items():
        if check:
            stored = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
            require(stored == page, f"{path} is out of date. Run: {_BUILD}")
        else:
            write_atomically(path, page)
    return f"{'Up to date:' if check else 'Wrote'} {' and '.join(map(str, pages))}"


def main(argv: Sequence[str] | None = None) -> int:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--root", type=Path, default=Path(), help="where results/ and docs/ are")
    parser = argparse.ArgumentParser("python -m sbias.reporting.ledger")
    commands = parser.add_subparsers(dest="command", required=True)
    publishing = commands.add_parser("publish", parents=[common], help="copy a run to results/")
    publishing.add_argument("workdir", type=Path)
    publishing.add_argument("--name", help="its folder under results/; by default the study's name")
    building = commands.add_parser("build", parents=[common], help="generate the two pages")
    building.add_argument("--check", action="store_true", help="only fail if one is out of date")
    args = parser.parse_args(argv)
    try:
        if args.command == "publish":
            target = publish(local_path(args.workdir), local_path(args.root), args.name)
            print(f"{target} now holds the run in {args.workdir}. Next: {_BUILD}")
        else:
            print(_build(local_path(args.root), args.check))
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
