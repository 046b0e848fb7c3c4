"""Keeping absolute paths out of what people share: a folder may be named after a patient."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_LOCAL = ("runtime", "data.dir", "data.photos", "data.resident_mb")
_DATA_PATHS = ("path", "image_dir", "join", "features")
_START = re.compile(r"""(?<![^\s"'`“‘(\[{<>=,;:|/])(?<!:/)(?:~?/|[A-Za-z]:[\\/])(?![\s/])""")
_SEPARATOR = re.compile(r"[\\/]")
_NAME = re.compile(r"""[^\s"'`”’()\[\]<>,;:|\\/]+""")


def portable(value: Any, field: str = "") -> Any:
    """Settings without what holds on this machine only. An absolute path keeps its last part."""
    if isinstance(value, dict):
        fields = {key: f"{field}.{key}".lstrip(".") for key in value}
        return {key: portable(value[key], f) for key, f in fields.items() if f not in _LOCAL}
    if isinstance(value, list):
        return [portable(item, field) for item in value]
    if not isinstance(value, str) or field == "data.pattern":
        return value
    parts = value.split("|")  # data.join lists its tables so
    return "|".join(Path(p).name if os.path.isabs(os.path.expanduser(p)) else p for p in parts)


def shown_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """For the page, where not even a relative path says what folders lie above the data."""
    shown = portable(dict(settings))
    if isinstance(data := shown.get("data"), dict):
        for field in _DATA_PATHS:
            if isinstance(data.get(field), str):
                data[field] = "|".join(Path(part).name or part for part in data[field].split("|"))
    return without_paths(shown, data_folders(settings))


def shown_workdir(workdir: Path) -> Path:
    """From the current folder if it lies below that, or was given so. Otherwise from itself."""
    if not workdir.is_absolute():
        return workdir
    here, workdir = Path.cwd(), workdir.resolve()
    is_below = workdir.is_relative_to(here) and here != here.parent
    return workdir.relative_to(here) if is_below else Path()


def data_folders(settings: Mapping[str, Any]) -> list[Path]:
    """What the files of a run with these settings are shown relative to."""
    data = settings.get("data")
    given = [data.get(f) for f in ("image_dir", "path")] if isinstance(data, Mapping) else []
    found = [os.path.abspath(os.path.expanduser(p)) for p in given if p and isinstance(p, str)]
    folders = [Path(path) if os.path.isdir(path) else Path(path).parent for path in found]
    return [folder for folder in folders if folder != folder.parent]


def without_paths(value: Any, roots: Sequence[Path] = ()) -> Any:
    """`shortened` for all text in records, mappings and lists, however deep."""
    if isinstance(value, str | os.PathLike):
        return shortened(os.fspath(value), roots)
    if isinstance(value, Mapping):
        return {without_paths(k, roots): without_paths(v, roots) for k, v in value.items()}
    if type(value) in (list, tuple):
        return type(value)(without_paths(item, roots) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        return dataclasses.replace(value, **without_paths(fields, roots))
    return value


def shortened(text: str, roots: Sequence[Path] = ()) -> str:
    """Each absolute path starts from the first of `roots` that has it, or keeps its last part."""
    kept, done = [], 0
    for start in _START.finditer(text):
        if start.start() < done or not (ends := _folder_ends(text, start)):
            continue
        folder = Path(text[start.start() : ends[-1]]).expanduser()
        below = next((folder.relative_to(r).parts for r in roots if folder.is_relative_to(r)), ())
        kept += [text[done : start.start()], *(f"{part}/" for part in below)]
        done = ends[-1]
    return "".join([*kept, text[done:]])


def _folder_ends(text: str, start: re.Match[str]) -> list[int]:
    """Where each folder of the path ends; none for a name such as /m/01g317, which is no path."""

    def is_folder(end: int) -> bool:
        return os.path.isdir(os.path.expanduser(text[start.start() : end]))

    ends = [start.end()]
    while separator := _SEPARATOR.search(text, ends[-1]):
        # Only the disk can tell a space in a folder's name from one after the path.
        goes_on = _NAME.fullmatch(text, ends[-1], separator.start()) or is_folder(separator.end())
        if not goes_on or not text[separator.end() : separator.end() + 1].strip():
            break
        ends.append(separator.end())
    top = _NAME.match(text, start.end())
    is_here = is_folder(ends[1]) if len(ends) > 1 else top and is_folder(top.end())
    return ends if is_here or len(ends) > 2 or start[0] != "/" else []
