"""Commands that name a workdir in place of its settings or data, so that a report can show them.

sbias --workdir=DIR                     repeats that run
sbias --config=NAME --data_from=DIR     runs another study on its data, and the user's model
sbias mitigate DIR                      takes its data and its suspects
"""

import contextlib
import dataclasses
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sbias import settings
from sbias.configuration import specs
from sbias.defaults import OWN_MODEL, backbone_config
from sbias.errors import require
from sbias.host.files import local_path
from sbias.reporting import paths
from sbias.reporting.results import Results, Step
from sbias.runs import migrate
from sbias.runs import workdir as workdirs
from sbias.user_code import lent, plugins, trust

SUSPECTS, MITIGATE = "suspect.workdir", "mitigate"
_JOIN, _MODEL = "data.join", "model.path"
_FOLDERS = (
    *("data.path", "data.image_dir", "data.dir", "data.photos", "data.cifar"),
    *(_MODEL, "model.baseline", SUSPECTS),
)
_FILES = (_JOIN, "data.features", "data.prediction", "data.plant")
_OF_THE_STUDY = ("data.max_train", "data.max_test", "data.correlation", "data.alpha")
# A run on earlier suspects takes these fields only if the user had set them.
_IF_CHOSEN = ("data.max_train", "data.max_test", "data.val_share", "regions.model")
_NETWORK = tuple(f"model.{field}" for field in backbone_config() if field != "weak_backbone")
# A run finds the same data without these flags if $SBIAS_DATA_DIR holds it.
_OF_THE_MACHINE = ("--config.data.dir", "--config.data.photos")
_IN_THE_WORKDIR = ("--data_from", "--workdir", f"--config.{_JOIN}", f"--config.{SUSPECTS}")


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


def new_run(
    spec: str, overrides: Mapping[str, Any], data_from: Path | None, trust_code: bool
) -> Plan:
    """A run that takes an earlier run's suspects takes its data too, unless it is given some."""
    name, colon, _ = spec.partition(":")
    if Path(name).stem == MITIGATE and specs.is_shipped(spec):
        overrides = {**({SUSPECTS: data_from} if data_from else {}), **overrides}
        if overrides.get(SUSPECTS) and not colon:
            earlier = workdirs.require_manifest(local_path(overrides[SUSPECTS]))
            spec += f":{earlier['settings']['preset']}"
        data_from = None
    if data_from:
        return same_data(spec, data_from, overrides, trust_code)
    if overrides.get(SUSPECTS) and not overrides.keys() & {"data.path", "dataset", "datasets"}:
        workdir = local_path(overrides[SUSPECTS])
        return _on_data_of(workdir, spec, overrides, trust_code, _for_suspects)
    return _planned(spec, overrides)


def same_data(spec: str, workdir: Path, overrides: Mapping[str, Any], trust_code: bool) -> Plan:
    return _on_data_of(workdir, spec, overrides, trust_code, _with_model)


def _planned(spec: str, fields: Mapping[str, Any]) -> Plan:
    config = settings.load_config(spec, fields)
    values = settings.flatten(config.to_dict())
    # A flag is recorded as it was typed.
    shown = {f: v if isinstance(v, str) else values[f] for f, v in fields.items()}
    return Plan(config, settings.command(spec, shown))


def _on_data_of(
    workdir: Path,
    spec: str,
    overrides: Mapping[str, Any],
    trust_code: bool,
    choose: Callable[[Mapping[str, Any], dict[str, Any], Mapping[str, Any]], dict[str, Any]],
) -> Plan:
    """A `data.join` among the overrides comes after the tables that the earlier run joined."""
    manifest = workdirs.require_manifest(workdir)
    earlier = settings.flatten(migrate.stored_config(manifest).to_dict())
    usual = settings.flatten(settings.load_config(spec).to_dict())
    require(
        "data.path" in usual or not earlier.get("data.path"),
        f"{spec} takes no data of your own. Leave out --data_from.",
    )
    taken = {
        field: value
        for field, value in choose(manifest, earlier, overrides).items()
        if (field == _JOIN or field not in overrides)
        and value not in (usual.get(field, value), "auto")  # "auto" is the new study's to decide
    }
    _check_code(workdir, taken, trust_code)
    if folder := _origin(manifest, taken):
        taken = _anchored(taken, folder)
    fields = {**taken, **overrides}
    if taken.get(_JOIN) and overrides.get(_JOIN):
        fields[_JOIN] = f"{taken[_JOIN]}|{overrides[_JOIN]}"
    return _planned(spec, fields)


def _with_model(
    _: Mapping[str, Any], earlier: dict[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    # What was stated of the earlier model does not hold for another.
    is_other_model = _MODEL in overrides or overrides.get("data.prediction")
    left = (*_OF_THE_STUDY, *(["data.prediction"] if overrides.get(_MODEL) else []))
    starts = ("data.", "report.", *(() if is_other_model else OWN_MODEL))
    return {f: value for f, value in earlier.items() if f.startswith(starts) and f not in left}


def _for_suspects(
    manifest: Mapping[str, Any], earlier: dict[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """The same images, and never the model: a check must not judge the earlier one by mistake."""
    trains = not (overrides.get(_MODEL) or overrides.get("data.prediction"))
    usual = settings.default_fields(earlier["experiment"], earlier["preset"])
    left = {*_IF_CHOSEN, *_OF_THE_STUDY, "data.prediction"}
    fields = {
        f: v for f, v in earlier.items() if f.startswith(("data.", "report.")) and f not in left
    }
    chosen = earlier.keys() & {*_IF_CHOSEN, *(_NETWORK if trains else ())}
    fields |= {field: earlier[field] for field in sorted(chosen) if earlier[field] != usual[field]}
    if earlier.get("data.plant") or not earlier.get("data.path"):  # these decide what is drawn
        fields |= {f: earlier[f] for f in ("dataset", *_OF_THE_STUDY) if f in earlier}
    if trains and not manifest["data"].get("sizes", {}).get("train"):
        fields["data.split_column"] = "none"  # its splits suited a model that was trained elsewhere
    return fields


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
        former = flags.get("--data_from") or flags.get(f"--config.{SUSPECTS}")
        former = former or (None if "--config" in flags else flags.get("--workdir"))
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
