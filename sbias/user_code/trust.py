"""Code that comes with a saved model or a stored run, and runs only if the user says so."""

from collections.abc import Mapping, Sequence

from sbias.errors import require
from sbias.reporting.tables import printable
from sbias.user_code import plugins


def named_code(settings: object) -> list[str]:
    """Every spec in these settings. Any field counts, so that a new one cannot be forgotten."""
    if isinstance(settings, str):
        return [settings] if plugins.is_spec(settings) else []
    if isinstance(settings, Mapping):
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        return list(dict.fromkeys(spec for value in settings for spec in named_code(value)))
    return []


def check(opened: object, code: Sequence[str], trust_code: bool) -> None:
    require(
        trust_code is True or not code,  # the text "false" is no consent
        f"{opened} would run Python code: {', '.join(map(printable, code))}.\n"
        "Such code can do anything that you can. If it is yours, or you have read it, add "
        "--trust_code to the command, or trust_code=True in Python.",
    )
