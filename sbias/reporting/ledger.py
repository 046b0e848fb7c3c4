"""Publishes runs under results/, and writes them into the docs.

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
from sbias.reporting import run_pages
from sbias.reporting.exports import FIGURE_FILE
from sbias.reporting.findings_page import FINDINGS, findings_page, without_repeats
from sbias.reporting.paths import portable
from sbias.reporting.results import Results
from sbias.reporting.run_pages import BUILD, INDEX, PublishedRun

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
    "architecture",
    "few_labels",
    "irm_cmnist",
)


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


def _published(root: Path) -> list[PublishedRun]:
    folder = root / "results"
    found = {path.parent.name: Results.read(path) for path in folder.glob("*/results.json")}
    require(found, f"{folder} holds no run. Publish one, or name the checkout with --root.")
    runs = []
    for name, results in without_repeats(found).items():
        _figure_files(results, folder / name)  # refuses a run that has lost a figure
        note = _text(folder / name / "NOTE.md").strip()
        runs.append(PublishedRun(name, results, note, _page(root, name, results)))
    return sorted(runs, key=lambda run: (_rank(run.results.experiment), run.name))


def _page(root: Path, name: str, results: Results) -> str:
    """The page of the run's topic or study. cartpole_search has none, and shares cartpole's."""
    topic, study = run_pages.topic(name, results), results.experiment
    pages = [f"docs/studies/{topic}.md", f"docs/{topic}.md"]
    pages += [f"docs/studies/{each}.md" for each in (study, study.partition("_")[0])]
    return next((page for page in pages if page != FINDINGS and (root / page).is_file()), INDEX)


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
            FIGURE_FILE.fullmatch(file) and (folder / file).is_file(),
            f"{folder} lacks the figure {file!r} that its results.json lists. "
            "Delete results.json and repeat the run's command.",
        )
    return files


def _text(path: Path) -> str:
    """Empty if there is no such file."""
    try:
        return path.read_text(encoding="utf-8-sig") if path.is_file() else ""
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _build(root: Path, check: bool) -> str:
    runs = _published(root)
    pages = {}
    for path in sorted(root.glob("docs/**/*.md")):
        page, text = path.relative_to(root).as_posix(), _text(path)
        own = [run for run in runs if run.page == page]
        if own or run_pages.has_runs(text):
            pages[page] = run_pages.with_runs(text, page, own)
    pages |= {INDEX: run_pages.index_page(runs), FINDINGS: findings_page(runs)}
    stale = [page for page, text in pages.items() if _text(root / page) != text]
    if not stale:
        return "The pages are up to date."
    require(not check, f"These pages are out of date: {', '.join(stale)}. Run: {BUILD}")
    for page in stale:
        write_atomically(root / page, pages[page])
    return f"Wrote {', '.join(stale)}."


def main(argv: Sequence[str] | None = None) -> int:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--root", type=Path, default=Path(), help="where results/ and docs/ are")
    parser = argparse.ArgumentParser("python -m sbias.reporting.ledger")
    commands = parser.add_subparsers(dest="command", required=True)
    publishing = commands.add_parser("publish", parents=[common], help="copy a run to results/")
    publishing.add_argument("workdir", type=Path)
    publishing.add_argument("--name", help="its folder under results/; by default the study's name")
    building = commands.add_parser("build", parents=[common], help="write the runs into docs/")
    building.add_argument("--check", action="store_true", help="fail if a page is out of date")
    args = parser.parse_args(argv)
    try:
        if args.command == "publish":
            target = publish(local_path(args.workdir), local_path(args.root), args.name)
            print(f"{target} now holds the run in {args.workdir}. Next: {BUILD}")
        else:
            print(_build(local_path(args.root), args.check))
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
