"""Wording that refusals and notes share, above all flags that can be pasted into a shell."""

import os
import shlex
from collections.abc import Iterable, Sequence

Ways = list[tuple[str, str]]  # each reading of the data, and its flags
_MOST_CHOICES = 12


def flags(**fields: object) -> str:
    return " ".join(f"--config.data.{name}={shlex.quote(str(v))}" for name, v in fields.items())


def choices(ways: Iterable[tuple[str, str]]) -> str:
    """A line for each (meaning, flags). Of very many, the last ones are kept too."""
    lines = [f"\n  {meaning}: {typed}" for meaning, typed in ways]
    if len(lines) > _MOST_CHOICES:
        lines[_MOST_CHOICES - 2 : -2] = ["\n  ..."]
    return "".join(lines)


def some(names: Sequence[object], most: int = 5, joint: str = ", ") -> str:
    shown = joint.join(map(str, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def counted(paths: Sequence[str], things: str = "images") -> str:
    """Such as "12 images in cat, dog"."""
    places = sorted({os.path.dirname(path) or "the top folder" for path in paths})
    return f"{len(paths):,} {things} in {some(places, 3)}"
