"""A saved model's folder: model.json, weights.safetensors and, with a user's code, own_code.py."""

import contextlib
import dataclasses
import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.numpy

from sbias.core.predictor import Predictor
from sbias.errors import UserError, first_line, require
from sbias.export import classes, program, recipes
from sbias.host.files import write_atomically
from sbias.user_code import moved, plugins, trust
from sbias.version import __version__

FORMAT = 1
DESCRIPTION, WEIGHTS, OWN_CODE = "model.json", "weights.safetensors", "own_code.py"
_MARK = "sbias model"


def holds_model(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file() or (folder / WEIGHTS).is_file()


def save(predictor: Predictor, folder: Path, overwrite: bool) -> None:
    """The folder appears whole or not at all, and only if it opens as the same program."""
    _check_free(folder, overwrite)
    writer = recipes.Writer()
    with _explaining(writer):
        predictor = program.without_unread(predictor)
        fields = {f.name: getattr(predictor, f.name) for f in dataclasses.fields(predictor)}
        described = writer.by_name(fields)
        weights = safetensors.numpy.save(writer.arrays)
    description = {
        "type": _MARK,
        "format": FORMAT,
        "written_by": f"sbias {__version__}",
        "runs_own_code": bool(writer.own.statements),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "model": described,
    }
    with _staged(folder.resolve()) as staging:
        write_atomically(staging / WEIGHTS, weights)
        write_atomically(staging / DESCRIPTION, json.dumps(description, indent=1) + "\n")
        if description["runs_own_code"]:
            write_atomically(staging / OWN_CODE, writer.own.text())
        with _explaining(writer):
            rebuilt = _rebuild(staging, _read_description(staging))
            if program.as_text(rebuilt) != program.as_text(predictor):
                raise ValueError("rebuilt from its description, it computes something else")


def load(folder: Path, trust_code: bool = False) -> Predictor:
    description = _read_description(folder)
    if description.get("runs_own_code"):  # without which `_rebuild` runs none
        trust.check(f"The model in {folder}", [str(folder / OWN_CODE)], trust_code)
    try:
        predictor = _rebuild(folder, description)
        program.check_whole(predictor)
    except classes.UnknownClass as kind:
        raise UserError(
            f"{folder} holds a {kind}, which sbias {__version__} does not have. It was "
            f"written by {description.get('written_by')}; upgrade sbias."
        ) from None
    except Exception as error:  # whatever a changed description leads a network to raise
        remedy = "Copy the whole folder again, or save the model again."
        if description.get("runs_own_code"):
            remedy = f"Install what its {OWN_CODE} imports, or copy the whole folder again."
        raise UserError(f"Cannot open the model in {folder}: {_cause(error)}\n{remedy}") from error
    return predictor


def _read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    try:
        description = json.loads(path.read_bytes())
        is_ours, is_newer = description["type"] == _MARK, description["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        is_ours = False
    require(
        is_ours,
        f"{path} is missing or damaged, or was not written by sbias. "
        "Give the whole folder that model.save wrote.",
    )
    require(not is_newer, f"{folder} was written by a newer sbias; upgrade.")
    return description


def _rebuild(folder: Path, description: dict[str, Any]) -> Predictor:
    weights = (folder / WEIGHTS).read_bytes()
    require(
        hashlib.sha256(weights).hexdigest() == description["weights_sha256"],
        f"{WEIGHTS} is damaged, or belongs to another model.",
    )

    def own(name: str) -> Any:
        require(description["runs_own_code"], f"{DESCRIPTION} names code that it says it lacks.")
        path = (folder / OWN_CODE).resolve()
        code = moved.with_current_paths(path.read_text(encoding="utf-8"))
        return getattr(plugins.load_source(path, code.encode()).module, name)

    reader = recipes.Reader(safetensors.numpy.load(weights), own)
    return Predictor(**reader.by_name(description["model"]))


def _check_free(folder: Path, overwrite: bool) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    names = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
    require(
        DESCRIPTION in names and names <= {DESCRIPTION, WEIGHTS, OWN_CODE},
        f"{folder} exists, and is not just a saved model. Choose another path.",
    )
    require(overwrite, f"{folder} holds a model. Choose another path, or pass overwrite=True.")
    _read_description(folder)


@contextlib.contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """A hidden folder to fill, which then takes the place of `folder`."""
    staging = folder.with_name(f".{folder.name}.{uuid.uuid4().hex}.partial")
    former = staging.with_suffix(".former")
    try:
        yield staging
        if folder.exists():
            folder.rename(former)
        staging.rename(folder)
    except OSError as error:
        raise UserError(f"Cannot write {folder}: {error.strerror}. Choose another path.") from error
    finally:
        if former.exists() and not folder.exists():
            former.rename(folder)
        for leftover in (staging, former):
            shutil.rmtree(leftover, ignore_errors=True)


@contextlib.contextmanager
def _explaining(writer: recipes.Writer) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's own code
        lost = ", ".join(writer.own.left_out)
        remedy = (
            "To predict, a method may read its variables and inputs.knobs, but no training images."
        )
        if lost:
            remedy = (
                f"sbias found no source for {lost}. Define classes and functions at the top level "
                "of a file or notebook cell, and import those of your other files by name."
            )
        raise UserError(f"This model cannot be saved: {_cause(error)}\n{remedy}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, UserError):
        return first_line(error)
    return f"{type(error).__name__}: {first_line(error)}"
