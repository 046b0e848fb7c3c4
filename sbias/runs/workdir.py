"""A run's folder: what it records of itself, and which commands may continue it."""

import contextlib
import glob
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sbias.errors import UserError, require
from sbias.host.files import write_atomically
from sbias.runs import earlier, locks
from sbias.settings import earlier_fields, flatten, shows_images
from sbias.training.team import Part

FORMAT = 1
OUTPUTS = ("results.json", "report.html", "metrics.csv", "figures")
# Where data lies does not matter, since its fingerprint is compared.
_FREE_FIELDS = (
    "runtime.",
    "report.images",
    "data.dir",
    "data.photos",
    "data.cifar",
    "data.path",
    "data.image_dir",
    "data.resident_mb",
    "data.encoding",
    "data.pattern",
    "data.join",
    "data.features",
    "data.file_column",
    "data.split_column",
    "data.names",
    "data.keep",
    "data.skip_blanks",
    "data.skip_missing",
    "data.splits",
    "data.subject",
    "data.copies",
    "data.classes",
    "data.prediction",
)


@contextlib.contextmanager
def enter(
    workdir: Path,
    manifest: dict[str, Any],
    more_epochs: bool,
    kind: str = "",
    part: Part | None = None,
) -> Iterator[bool]:
    """Holds the workdir, or a part of it, for a run that continues it. Yields: is it finished?"""
    with contextlib.ExitStack() as held:
        with locks.gate(workdir):
            has_peers = held.enter_context(locks.claim(workdir, kind, part))
            stored = read_manifest(workdir)
            if has_peers and stored:
                changed = differences(stored, manifest)
                require(
                    not changed,
                    f"Another {kind} is using {workdir} with other settings or data:\n"
                    f"{_listed(changed)}Give every {kind} the same ones.",
                )
            finished = check_continues(workdir, manifest, more_epochs)
            manifest["edition"] = edition(stored, manifest["settings"]["experiment"])
            if not finished:
                write_manifest(workdir, manifest)
            elif stored and _has_moved(stored, manifest):  # load_model reads the data there
                write_manifest(workdir, stored | {k: manifest[k] for k in ("settings", "folder")})
        yield finished


def numbered(first: Path, manifest: dict[str, Any]) -> Path:
    """Of `first`, `first`-2 and so on, the one that has this run but for some seeds, or a new one.

    More epochs get a new one too, since they would replace the models behind earlier results.
    """
    seeds = {}
    for folder in sorted(first.parent.glob(f"{glob.escape(first.name)}*/")):
        with contextlib.suppress(UserError):  # it is damaged, or none of ours
            is_ours = re.fullmatch(r"(-\d+)?", folder.name.removeprefix(first.name))
            if is_ours and (stored := read_manifest(folder)):
                changed = differences(stored, manifest)
                if all(_extends(field, *pair, False) for field, pair in changed.items()):
                    seeds[folder] = len(stored["settings"]["seeds"])
    if seeds:
        return max(seeds, key=seeds.__getitem__)
    for number in itertools.count(1):
        folder = first if number == 1 else first.with_name(f"{first.name}-{number}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)  # which only one of two runs at once can do
            break
    return folder


def read_manifest(workdir: Path, name: str = "config.json") -> dict[str, Any] | None:
    path = workdir / name
    if not path.is_file():
        return None
    try:
        manifest = json.loads(path.read_text(encoding="utf-8-sig"))
        version, _, _ = manifest["format"], manifest["settings"]["experiment"], manifest["data"]
        is_newer = version > FORMAT
    except (ValueError, KeyError, TypeError):
        raise UserError(
            f"{path} is damaged, or was not written by sbias. Choose another --workdir."
        ) from None
    require(not is_newer, f"{workdir} was written by a newer sbias (format {version}); upgrade.")
    return manifest


def edition(stored: dict[str, Any] | None, experiment: str) -> int:
    """Whose defaults a run of `experiment` has, in a workdir with this manifest."""
    if stored is None or stored["settings"]["experiment"] != experiment:
        return earlier.EDITION
    return stored.get("edition", earlier.FIRST_EDITION)


def require_manifest(workdir: Path) -> dict[str, Any]:
    manifest = read_manifest(workdir)
    if manifest is None:
        raise UserError(f"{workdir} is no workdir: it has no config.json.")
    return manifest


def write_manifest(workdir: Path, manifest: dict[str, Any], name: str = "config.json") -> None:
    write_atomically(workdir / name, json.dumps(manifest, indent=2) + "\n")


def check_continues(workdir: Path, asked: dict[str, Any], more_epochs: bool) -> bool:
    """Refuses a manifest that does not continue the stored run. True if nothing is left to do."""
    stored = read_manifest(workdir)
    if stored is None:
        found = [name for name in (*OUTPUTS, "checkpoints") if (workdir / name).exists()]
        require(
            not found,
            f"{workdir} has {', '.join(found)} but no config.json, so sbias would overwrite "
            "files that it does not know. Choose another --workdir.",
        )
        return False
    old, new = (manifest["settings"]["experiment"] for manifest in (stored, asked))
    require(
        old == new,
        f"{workdir} holds a run of another config: experiment is {old} there and {new} here. "
        "Choose another --workdir.",
    )
    if not _has_work(workdir):
        return False  # a start that saved nothing must not block the corrected command
    changed = differences(stored, asked)
    refused = {f: pair for f, pair in changed.items() if not _extends(f, *pair, more_epochs)}
    extensions = "seeds or epochs" if more_epochs else "seeds"
    require(
        not refused,
        f"{workdir} holds a run with other settings or data:\n{_listed(refused)}"
        f"Only more {extensions} extend this run. Choose another --workdir.",
    )
    outputs_exist = all((workdir / name).exists() for name in OUTPUTS)
    is_same = not changed and _presentation(stored) == _presentation(asked)
    return is_same and bool(stored.get("finished")) and outputs_exist


def _presentation(manifest: dict[str, Any]) -> tuple[object, ...]:
    """Other names for classes or files, or other pictures, need no training but another report."""
    settings = manifest["settings"]
    names = flatten(settings).get("data.names", ""), manifest["data"].get("names")
    return *names, shows_images(settings)


def differences(stored: dict[str, Any], asked: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The fields that shape results and differ, as (stored, asked)."""
    old, new = _identity(stored), _identity(asked)
    if "study_code" in stored:  # the first release did not record it
        old["the study's code"], new["the study's code"] = (
            stored["study_code"],
            asked.get("study_code"),
        )
    if "backbone_reading" in stored:  # earlier releases did not record it
        label = "the backbone's config.json or preprocessing"
        old[label], new[label] = stored["backbone_reading"], asked.get("backbone_reading")
    if added := [field for field in new if field not in old]:
        defaults = json.loads(json.dumps(earlier_fields(new["experiment"], new["preset"])))
        old |= {field: defaults.get(field) for field in added}
    return {f: (old.get(f), new.get(f)) for f in old | new if old.get(f) != new.get(f)}


def is_free(field: str) -> bool:
    """Whether the field leaves a run's results as they are."""
    return field.startswith(_FREE_FIELDS)


def _listed(changed: dict[str, tuple[Any, Any]]) -> str:
    return "".join(f"  {field}: {old} there, {new} here\n" for field, (old, new) in changed.items())


def _has_moved(stored: dict[str, Any], asked: dict[str, Any]) -> bool:
    old, new = (flatten(manifest["settings"]) for manifest in (stored, asked))
    return any(new.get(f) != value for f, value in old.items() if f.startswith("data."))


def _has_work(workdir: Path) -> bool:
    return (workdir / "results.json").exists() or any(workdir.glob("checkpoints/*/*/round-*.npz"))


def _identity(manifest: dict[str, Any]) -> dict[str, Any]:
    fields = flatten(manifest["settings"])
    fields = {name: value for name, value in fields.items() if not is_free(name)}
    fields |= {f"your module {name}": v for name, v in manifest.get("own_modules", {}).items()}
    return fields | {
        "data fingerprint": manifest["data"].get("fingerprint"),
        "the grouping into subjects and copies": manifest["data"].get("units", "none"),
    }


def _extends(field: str, old: Any, new: Any, more_epochs: bool) -> bool:
    if field == "seeds":
        return set(old) <= set(new)
    return field == "train.epochs" and more_epochs and new > old
