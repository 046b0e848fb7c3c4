"""Path patterns such as `{split}/{label}/*`, which make columns of the parts of a path."""

import os
import re
from collections.abc import Sequence

from sbias.advice import counted
from sbias.data.own.table import Table
from sbias.errors import require

_TOKEN = re.compile(r"(\{\w+\}|\*\*/|\*\*|\*|#)")
_WILD = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*?", "#": r"\d+"}


def fields(pattern: str, paths: Sequence[str]) -> list[dict[str, str] | None]:
    """What the first of the alternatives, parted by `|`, that matches each path finds in it."""
    forms = [_compiled(each) for each in pattern.split("|")]

    def found(path: str) -> dict[str, str] | None:
        path = path.replace("\\", "/").removeprefix("./")
        texts = (os.path.splitext(path)[0], path)
        matches = (form.fullmatch(text) for form in forms for text in texts)
        return next((match.groupdict() for match in matches if match), None)

    return [found(path) for path in paths]


def applied(table: Table, column: str, pattern: str) -> Table:
    """With a column for each name in the pattern, and without the rows that do not match."""
    require(column, f"data.pattern reads file names, and {table.name} has no column of them.")
    paths = table.column(column, "file_column").tolist()
    found = fields(pattern, paths)
    names = list(dict.fromkeys(re.findall(r"\{(\w+)\}", pattern)))
    others = [table.row_names[row] for row, each in enumerate(found) if each is None]
    require(
        len(others) < len(paths),
        f"data.pattern={pattern!r} matches no image of {table.name}, such as {paths[0]}. It must "
        "cover the whole path: * stands for one name, and ** for any folders.",
    )
    table = table.having({name: [(each or {}).get(name, "") for each in found] for name in names})
    table = table.using(**{name: name for name in names})
    if others:
        table = table.noting(f"{counted(others)} are left out: they do not match data.pattern.")
    return table.only([each is not None for each in found])


def literal(name: str) -> str:
    """A pattern that matches the name."""
    return re.sub(r"[{}|#*]+", "*", name)


def _compiled(pattern: str) -> re.Pattern[str]:
    pieces, seen = [], set()
    for token in _TOKEN.split(pattern.replace("\\", "/").removeprefix("./")):
        name = token[1:-1]
        if token in _WILD or not _TOKEN.fullmatch(token):
            pieces.append(_WILD.get(token) or re.escape(token))
            continue
        require(name.isidentifier(), f"{token} in data.pattern must start with a letter.")
        pieces.append(f"(?P={name})" if name in seen else f"(?P<{name}>[^/]+?)")
        seen.add(name)
    return re.compile("".join(pieces), re.IGNORECASE | re.DOTALL)
