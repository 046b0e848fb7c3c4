"""Prints a run's state, results and checkpoint contents.

  python -m sbias.show WORKDIR [CELL]

CELL is any part of a checkpoint's name, such as arm=erm/seed-0. The first checkpoint that matches
has its arrays listed. Pruned runs also show the density of each layer. This runs no user code.
"""

import collections
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sbias.errors import require
from sbias.host.files import local_path
from sbias.methods.pruning import layer_counts
from sbias.reporting.results import Results
from sbias.reporting.tables import Table
from sbias.reporting.terminal import summary_text
from sbias.runs import locks, repeating, shards
from sbias.runs import workdir as workdirs
from sbias.runs.exits import exit_codes, until_reader_leaves
from sbias.settings import flatten
from sbias.training import checkpoints


def describe(workdir: Path, wanted: str = "") -> Iterator[str]:
    manifest = workdirs.require_manifest(workdir)
    settings = manifest["settings"]
    state = "running" if locks.is_in_use(workdir) else "stopped; its command resumes it"
    state = "finished" if manifest.get("finished") else state
    yield f"{settings['experiment']} ({settings['preset']}): {state}\n{manifest['command']}"
    if manifest.get("finished"):
        yield summary_text(repeating.placed(Results.read(workdir / "results.json"), workdir))
    elif (gaps := shards.missing(workdir, manifest)) is not None:
        yield f"Missing shards:\n{shards.describe(gaps)}" if gaps else "All shards await --merge."
    root = workdir / "checkpoints"
    saved = [folder for folder in sorted(root.glob("*/seed-*")) if checkpoints.newest_round(folder)]
    folders = [folder for folder in saved if wanted in folder.relative_to(root).as_posix()]
    require(folders or not wanted, f"No checkpoint in {root} has {wanted!r} in its name.")
    if not folders:
        if not manifest.get("finished"):  # a finished study may have had nothing to train
            yield "No checkpoints yet."
        return
    records = {folder: checkpoints.load_record(folder) for folder in folders}
    yield _runs_table(records).text()
    if densities := _density_table(records):
        yield densities.text(width=160)
    yield _contents_table(folders[0]).text()


def _runs_table(records: dict[Path, checkpoints.Record]) -> Table:
    body = []
    for folder, record in records.items():
        state = "finished" if record.last else "unfinished"
        if record.diverged_round:
            state = f"diverged in round {record.diverged_round}"
        name = f"{folder.parent.name}/{folder.name}"
        body.append([name, str(record.rounds), str(record.chosen_round), state])
    return Table("Checkpoints", ["Run", "Rounds", "Chosen round", "State"], body)


def _density_table(records: dict[Path, checkpoints.Record]) -> Table | None:
    cells = collections.defaultdict(list)
    for folder, record in records.items():
        if counts := layer_counts(record.last):
            cells[folder.parent.name].append(counts)
            layers = list(counts)
    if not cells:
        return None
    body = []
    # Padded, level=10 follows level=9.
    for name in sorted(cells, key=lambda name: re.sub(r"=(\d+)", lambda n: n[1].zfill(9), name)):
        kept, total = np.moveaxis(np.array([list(run.values()) for run in cells[name]]), -1, 0)
        shares = [*(kept / total).mean(0), kept.sum() / total.sum()]
        lost = zip(layers, (kept == 0).sum(0), strict=True)
        emptied = ", ".join(f"{layer} ({seeds}/{len(kept)})" for layer, seeds in lost if seeds)
        body.append([name, *(f"{100 * share:.3g}%" for share in shares), emptied])
    header = ["Level", *layers, "all", "Emptied (seeds)"]
    return Table("Density by layer", header, body, "Means over the finished seeds.")


def _contents_table(folder: Path) -> Table:
    arrays = {name: np.asarray(leaf) for name, leaf in _leaves(checkpoints.load_tree(folder))}
    return Table(
        f"Contents of {folder.parent.name}/{folder.name}/round-{checkpoints.newest_round(folder)}",
        ["Array", "Shape", "Type"],
        [[name, str(array.shape), str(array.dtype)] for name, array in arrays.items()],
    )


def _leaves(tree: dict) -> list[tuple[str, object]]:
    return [(name, leaf) for name, leaf in flatten(tree).items() if leaf is not None]


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if {"-h", "--help"} & set(arguments):
        print(__doc__)
        return
    with exit_codes(), until_reader_leaves():
        require(len(arguments) in (1, 2), "Usage: python -m sbias.show WORKDIR [CELL]")
        for block in describe(local_path(arguments[0]), *arguments[1:]):
            print(block, end="\n\n")


if __name__ == "__main__":
    main()
