"""Which shards of a run have finished. Each leaves its manifest in WORKDIR/shards/I-of-N.json."""

import collections
import re
from pathlib import Path
from typing import Any

from sbias.errors import UserError, require
from sbias.runs import workdir as workdirs
from sbias.training.team import Part

_MOST_LISTED = 40


def mark(workdir: Path, shard: Part, manifest: dict[str, Any], finished: bool) -> None:
    name = f"shards/{shard.number}-of-{shard.of}.json"
    workdirs.write_manifest(workdir, manifest | {"finished": finished}, name)


def missing(workdir: Path, manifest: dict[str, Any]) -> dict[Part, str] | None:
    """The missing shards, each with the reason; None if no shard began.

    If the run was divided in several ways, this describes the most complete division.
    """
    found: dict[int, dict[int, str]] = collections.defaultdict(dict)
    for path in sorted(workdir.glob("shards/*-of-*.json")):
        if name := re.fullmatch(r"(\d+)-of-([1-9]\d*)\.json", path.name):
            found[int(name[2])][int(name[1])] = _state(workdir, f"shards/{path.name}", manifest)
    divisions = [
        {Part(n, count): why for n in range(count) if (why := states.get(n, "never started"))}
        for count, states in found.items()
    ]
    return min(divisions, key=lambda gaps: sum(1 / part.of for part in gaps), default=None)


def describe(gaps: dict[Part, str]) -> str:
    by_reason = collections.defaultdict(list)
    for shard, why in gaps.items():
        by_reason[why].append(str(shard))
    return "\n".join(
        f"  {why}: {', '.join(names[:_MOST_LISTED])}"
        + (f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else "")
        for why, names in by_reason.items()
    )


def check_complete(workdir: Path, manifest: dict[str, Any]) -> None:
    gaps = missing(workdir, manifest)
    require(
        gaps is not None,
        f"{workdir} holds no shards to merge. Give the --workdir that the shards were given.",
    )
    if gaps:
        raise UserError(
            f"Cannot merge {workdir}, because shards are missing:\n{describe(gaps)}\n"
            f"Run each, as in --shard={next(iter(gaps))}, or leave out --merge to train "
            "the rest here."
        )


def _state(workdir: Path, name: str, manifest: dict[str, Any]) -> str:
    try:
        stored = workdirs.read_manifest(workdir, name)
    except UserError:
        stored = None
    if stored is None:
        return "with a damaged record"
    if changed := workdirs.differences(stored, manifest):
        return f"run with other {', '.join(changed)}"
    return "" if stored.get("finished") else "unfinished"
