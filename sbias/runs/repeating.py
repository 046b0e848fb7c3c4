"""Commands that name a workdir in place of its settings or data, so that a report can show them.

sbias --workdir=DIR                     repeats that run
sbias --config=NAME --data_from=DIR     runs another study on its data, and the user's model
"""

import contextlib
import dataclasses
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sbias import settings
from sbias.defaults import OWN_MODEL
from sbias.errors import require
from sbias.reporting import paths
from sbias.reporting.results import Results, Step
from sbias.runs import migrate
from sbias.runs import workdir as workdirs
from sbias.user_code import lent, plugins, trust

_JOIN, _MODEL = "data.join", "model.path"
_FOLDERS = ("data.path", "data.image_dir", "data.dir", "data.photos", "data.cifar", _MODEL)
_FILES = (_JOIN, "data.features", "data.prediction")
_OF_THE_STUDY = ("data.max_train", "data.max_test", "data.correlation", "data.alpha")
# A run finds the same data without these flags if $SBIAS_DATA_DIR holds it.
_OF_THE_MACHINE = ("--config.data.dir", "--config.data.photos")
_IN_THE_WORKDIR = ("--data_from", "--workdir", f"--config.{_JOIN}")


@dataclasses.dataclass(frozen=True)
class Plan:
    config: ConfigDict
    command: str  # to record
    folder: Path | None = None  # where its relative paths start, if not in the current folder

    @contextlib.contextmanager
    def in_its_folder(self) -> Iterator[None]:
        if self.folder is None:
            yield
            return
        sys.path[:] = map(os.path.abspath, sys.path)  # or "" would import from that folder
        with contextlib.chdir(self.folder):
            yield


def same_run(workdir: Path, overrides: Mapping[str, str], trust_code: bool) -> Plan:
    manifest = workdirs.require_manifest(workdir)
    config = migrate.stored_config(manifest)
    kept = {f: v for f, v in settings.flatten(config.to_dict()).items() if f not in overrides}
    _check_code(workdir, kept, trust_code)
    folder = _origin(manifest, kept)
    typed = _anchored(overrides, Path.cwd()) if folder else overrides
    command = settings.amended(manifest.get("command", ""), typed)
    return Plan(settings.with_overrides(config, typed), command, folder)


def same_data(spec: str, workdir: Path, overrides: Mapping[str, str], trust_code: bool) -> Plan:
    """A `data.join` among the overrides comes after the tables that the earlier run joined."""
    manifest = workdirs.require_manifest(workdir)
    earlier = settings.flatten(migrate.stored_config(manifest).to_dict())
    usual = settings.flatten(settings.load_config(spec).to_dict())
    require(
        "data.path" in usual or not earlier.get("data.path"),
        f"{spec} takes no data of your own. Leave out --data_from.",
    )
    # What was stated of the earlier model does not hold for another.
    is_other_model = _MODEL in overrides or overrides.get("data.prediction")
    replaced = ["data.prediction"] if overrides.get(_MODEL) else []
    taken = {
        field: value
        for field, value in earlier.items()
        if field.startswith(("data.", "report.", *(() if is_other_model else OWN_MODEL)))
        and field not in (*_OF_THE_STUDY, *replaced)
        and (field == _JOIN or field not in overrides)
        and value not in (usual.get(field, value), "auto")  # "auto" is the new study's to decide
    }
    _check_code(workdir, taken, trust_code)
    if folder := _origin(manifest, taken):
        taken = _anchored(taken, folder)
    fields = {**taken, **overrides}
    if taken.get(_JOIN) and overrides.get(_JOIN):
        fields[_JOIN] = f"{taken[_JOIN]}|{overrides[_JOIN]}"
    return Plan(settings.load_config(spec, fields), settings.command(spec, fields))


def public_commands(manifest: Mapping[str, Any], workdir: Path) -> tuple[str, Step]:
    """The command for results.json, and how the page says to repeat the run."""
    given = shlex.split(manifest["command"])
    words = [w for w in given if not (w.startswith(_OF_THE_MACHINE) and _is_absolute(w))]
    is_portable = not any(map(_is_absolute, words))
    fields = settings.flatten(manifest["settings"])
    if given and given == words and is_portable and not fields.get("data.path"):
        return manifest["command"], Step("", manifest["command"])
    step = _by_workdir(workdir, trust.named_code(fields))
    return shlex.join(words) if is_portable else step.command, step


def placed(results: Results, workdir: Path) -> Results:
    """The results, with the commands of their next steps pointing at this workdir."""

    def moved(word: str, former: str) -> str:
        flag, _, value = word.partition("=")
        if flag in _IN_THE_WORKDIR and Path(value).is_relative_to(former):
            return f"{flag}={workdir / Path(value).relative_to(former)}"
        return word

    def place(step: Step) -> Step:
        words = shlex.split(step.command)
        flags = dict(word.partition("=")[::2] for word in words)
        former = flags.get("--data_from", None if "--config" in flags else flags.get("--workdir"))
        if former is None:
            return step
        return Step(step.text, shlex.join(moved(word, former) for word in words))

    return dataclasses.replace(results, steps=list(map(place, results.steps)))


def _check_code(workdir: Path, fields: Mapping[str, Any], trust_code: bool) -> None:
    if plugins.is_live(model := fields.get(_MODEL, "")):
        lent.find(model)  # first, since consent cannot bring it back
    trust.check(workdir, trust.named_code(fields), trust_code)


def _by_workdir(workdir: Path, code: list[str]) -> Step:
    if any(".py" not in spec for spec in code):
        return Step("It uses objects from a notebook or script, so repeat the call there.", "")
    words = [*settings.PROGRAM, f"--workdir={paths.shown_workdir(workdir)}"]
    text = "The workdir's config.json has the settings, and says where the data is."
    if code:
        words.append("--trust_code")
        text += f" With --trust_code, you let it run {', '.join(code)}."
    return Step(text, shlex.join(words))


def _is_absolute(word: str) -> bool:
    value = word.partition("=")[2]
    return paths.portable(value) != value or paths.shortened(value) != value


def _origin(manifest: Mapping[str, Any], fields: Mapping[str, object]) -> Path | None:
    """The folder in which the run began, if the fields name files there and we are elsewhere."""
    folder = Path(manifest.get("folder", ""))
    if folder.resolve() == Path.cwd():
        return None
    named = [*trust.named_code(fields), *(v for f, v in fields.items() if f.endswith("backbone"))]
    named.append(fields.get("words.model", ""))
    has_any = any(_is_in(folder, str(name)) for name in named)
    return folder if has_any or _anchored(fields, folder) != fields else None


def _anchored(fields: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The fields, with absolute paths for the data that is in this folder."""
    found = dict(fields)
    for field in found.keys() & {*_FOLDERS, *_FILES}:
        parts = found[field].split("|") if field == _JOIN else [found[field]]
        found[field] = "|".join(
            str(folder / part) if _is_in(folder, part, field in _FILES) else part for part in parts
        )
    return found


def _is_in(folder: Path, name: str, as_file: bool = False) -> bool:
    """After a colon may come a table's key, or a name in a Python file."""
    exists = os.path.isfile if as_file else os.path.exists
    readings = filter(None, (name, name.rpartition(":")[0]))
    return not os.path.isabs(name) and any(exists(folder / each) for each in readings)
