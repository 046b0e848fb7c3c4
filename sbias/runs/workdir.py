"""A workdir's manifest (config.json), and the rules for which commands may continue its run."""

import contextlib
import glob
import itertools
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sbias.defaults import OWN_MODEL
from sbias.errors import UserError, require
from sbias.host.files import write_atomically
from sbias.runs import locks, migrate
from sbias.settings import flatten, shows_images
from sbias.training.team import Part

if TYPE_CHECKING:
    from sbias.core.study import Study

FORMAT = 1
OUTPUTS = ("results.json", "report.html", "metrics.csv", "figures")
_MODEL = "your model"
_OF_THE_REPORT = ("suspect.accept", "suspect.reject", "regions.edits", "gate.tolerance")
# These may differ when a run continues. Those under `data.` say where the data is and how to read
# it, and the fingerprint of what was read is compared instead. Likewise, a user's model is
# compared by its outputs.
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
    "suspect.workdir",
    "model.baseline",
    *OWN_MODEL,
    *_OF_THE_REPORT,
)


@contextlib.contextmanager
def enter(
    workdir: Path,
    manifest: dict[str, Any],
    study: "Study",
    kind: str,
    part: Part | None,
    again: bool,
) -> Iterator[bool]:
    """Locks the workdir, or a shard's or process's part. Yields whether the run is finished.

    `again` says that the caller will go through the checkpoints even of a finished run.
    """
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
            finished = _check_continues(workdir, manifest, study, again)
            if not finished:
                write_manifest(workdir, manifest)
            elif stored:
                _follow_data(workdir, stored, manifest)
        yield finished


def numbered(first: Path, manifest: dict[str, Any], study: "Study") -> Path:
    """Among `first`, `first`-2 and so on, the workdir that holds this run, or else a new workdir.

    A workdir with fewer seeds counts. One with fewer epochs does not, since training on would
    replace the models behind its results.
    """
    seeds = {}
    for folder in sorted(first.parent.glob(f"{glob.escape(first.name)}*/")):
        with contextlib.suppress(UserError):  # the folder is damaged, or is not a workdir
            is_ours = re.fullmatch(r"(-\d+)?", folder.name.removeprefix(first.name))
            if is_ours and (stored := read_manifest(folder)):
                changed = differences(stored, manifest)
                extends = all(_extends(field, *pair, False) for field, pair in changed.items())
                if extends and not migrate.changed_method(folder, stored, study):
                    seeds[folder] = len(stored["settings"]["seeds"])
    if seeds:
        return max(seeds, key=seeds.__getitem__)
    for number in itertools.count(1):
        folder = first if number == 1 else first.with_name(f"{first.name}-{number}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)  # fails for the second of two runs that start at once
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


def require_manifest(workdir: Path) -> dict[str, Any]:
    manifest = read_manifest(workdir)
    if manifest is None:
        raise UserError(f"{workdir} is not a workdir: it has no config.json.")
    return manifest


def write_manifest(workdir: Path, manifest: dict[str, Any], name: str = "config.json") -> None:
    write_atomically(workdir / name, json.dumps(manifest, indent=2) + "\n")


def _check_continues(workdir: Path, asked: dict[str, Any], study: "Study", again: bool) -> bool:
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
    changed, more_epochs = differences(stored, asked), study.extends_by_epochs
    is_same = not changed and _has_same_report(stored, asked)
    has_outputs = all((workdir / name).exists() for name in OUTPUTS)
    is_finished = is_same and bool(stored.get("finished")) and has_outputs
    if reason := migrate.changed_method(workdir, stored, study):
        require(
            is_finished and not again,
            f"The run in {workdir} cannot be continued or rebuilt. {reason}\n"
            f"Choose another --workdir. `python -m sbias.show {workdir}` prints the stored "
            "results, and sbias.load_model opens the stored models.",
        )
        print(f"These results are from an earlier release. {reason}", file=sys.stderr)
    refused = {f: pair for f, pair in changed.items() if not _extends(f, *pair, more_epochs)}
    require(
        refused.keys() != {_MODEL} or None in refused[_MODEL],
        f"{workdir} holds a run of another model: on the same images, "
        f"{asked.get('model', {}).get('title')} gives other outputs than those stored there. "
        "Choose another --workdir, or put the earlier model back.",
    )
    extensions = "seeds or epochs" if more_epochs else "seeds"
    require(
        not refused,
        f"{workdir} holds a run with other settings or data:\n{_listed(refused)}"
        f"Only more {extensions} extend this run. Choose another --workdir.",
    )
    return is_finished


def _has_same_report(stored: dict[str, Any], asked: dict[str, Any]) -> bool:
    """Other names, leaving out images, and what the user states change only the report."""
    old, new = migrate.stored_fields(stored), flatten(asked["settings"])
    names = asked["data"].get("names")
    return (
        old.get("data.names", "") == new.get("data.names", "")
        and stored["data"].get("names", names) == names  # earlier releases did not record them
        and shows_images(old) == shows_images(new)
        and stored.get("model", {}).get("title") == asked.get("model", {}).get("title")
        and stored.get("baseline") == asked.get("baseline")
        and old.get("model.unseen", False) == new.get("model.unseen", False)
        and all(old.get(field) == new[field] for field in _OF_THE_REPORT if field in new)
    )


def differences(stored: dict[str, Any], asked: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The fields that shape results and differ, as (stored, asked)."""
    old = _identity(stored, migrate.stored_fields(stored))
    new = _identity(asked, flatten(asked["settings"]))
    # `stored_fields` adds all our defaults, and a user's study may have only some of those fields.
    recorded = _identity(stored, flatten(stored["settings"]))
    old = {field: value for field, value in old.items() if field in new or field in recorded}
    if migrate.has_first_scale(stored):  # the fingerprint shows whether the pixels are the same
        old["data.levels"] = new.get("data.levels")
    if "study_code" in stored:  # the first release did not record it
        old["the study's code"], new["the study's code"] = (
            stored["study_code"],
            asked.get("study_code"),
        )
    if "backbone_reading" in stored:  # earlier releases did not record it
        label = "the backbone's config.json or preprocessing"
        old[label], new[label] = stored["backbone_reading"], asked.get("backbone_reading")
    changed = {f: (old.get(f), new.get(f)) for f in old | new if old.get(f) != new.get(f)}
    return changed | _other_model(stored, asked)


def _other_model(stored: dict[str, Any], asked: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """A function or file can change behind one name, so the outputs are compared."""
    old, new = (manifest.get("model", {}) for manifest in (stored, asked))
    if not (old and new):
        return {_MODEL: (old.get("title"), new.get("title"))} if old or new else {}
    if stored["data"].get("fingerprint") != asked["data"].get("fingerprint"):
        return {}  # the outputs are of other images, and the fingerprint is listed already
    from sbias.classifiers import identity  # imports JAX, which the commands put off

    is_same = identity.agree(old["outputs"], new["outputs"])
    return {} if is_same else {_MODEL: (old["title"], f"{new['title']} with other outputs")}


def is_free(field: str) -> bool:
    """Whether the field may differ when a run continues."""
    return field.startswith(_FREE_FIELDS)


def _listed(changed: dict[str, tuple[Any, Any]]) -> str:
    return "".join(f"  {field}: {old} there, {new} here\n" for field, (old, new) in changed.items())


def _follow_data(workdir: Path, stored: dict[str, Any], asked: dict[str, Any]) -> None:
    """Records where the data and the user's model are now, since later commands look there."""
    before = migrate.stored_fields(stored)
    moved = {
        field: value
        for field, value in flatten(asked["settings"]).items()
        if field.startswith(("data.", "suspect.workdir", "model.baseline", *OWN_MODEL))
        and is_free(field)
        and value != before.get(field, value)
    }
    for field in moved:
        group, name = field.split(".")[:2]
        stored["settings"][group][name] = asked["settings"][group][name]
    if moved:
        write_manifest(workdir, stored | {"folder": asked["folder"]})


def _has_work(workdir: Path) -> bool:
    """Results, a checkpoint, or a `Store` such as that of a model's predictions."""
    saved = (
        "results.json",
        "checkpoints/*/*/round-*.npz",
        "checkpoints/**/index",
        "checkpoints/regions/*/*.npz",
    )
    return any(any(workdir.glob(pattern)) for pattern in saved)


def _identity(manifest: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in fields.items() if not is_free(name)}
    fields |= {f"your module {name}": v for name, v in manifest.get("own_modules", {}).items()}
    return fields | {
        "data fingerprint": manifest["data"].get("fingerprint"),
        "the grouping into subjects and copies": manifest["data"].get("units", "none"),
        "the suspects, with your answers": manifest.get("suspects"),
    }


def _extends(field: str, old: Any, new: Any, more_epochs: bool) -> bool:
    if field == "seeds":
        return set(old) <= set(new)
    return field == "train.epochs" and more_epochs and new > old
