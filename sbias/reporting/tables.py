"""A table of text, for the terminal and for Markdown."""

import dataclasses
import itertools
import re
import textwrap

from sbias.errors import require

WIDTH = 100
_GAP = "  "
_INTERVAL = re.compile(r"\[[^\[\] ]+, [^\[\] ]+\]")
_NUMBER = r"(?:[-+−]?[\d.]+(?:e[-+]?\d+)?%?|n/a)"
_BOUNDS = re.compile(rf" ?\[(?:{_NUMBER}, {_NUMBER}|95% interval)\](?: over seeds)?")
# Brackets and underscores inside words mean nothing alone, and stay bare for the source's readers.
_MARKUP = re.compile(r"[\\`*|<>&$~#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:]")


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    body: list[list[str]]
    caption: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "header", [str(name) for name in self.header])
        object.__setattr__(self, "body", [[str(cell) for cell in line] for line in self.body])
        require(
            all(len(line) == len(self.header) for line in self.body),
            f"Each line of the table {self.title!r} needs {len(self.header)} cells, as its header.",
        )

    def text(self, width: int = WIDTH) -> str:
        """Aligned columns. Cells wrap between words where the table would exceed `width`."""
        cells = [[_unbreakable(cell) for cell in line] for line in [self.header, *self.body]]
        widths = _column_widths(cells, width)
        cells.insert(1, ["-" * size for size in widths])
        lines = textwrap.wrap(printable(self.title), width)
        for line in cells:
            wrapped = [
                textwrap.wrap(cell, size, break_on_hyphens=False) or [""]
                for cell, size in zip(line, widths, strict=True)
            ]
            for parts in itertools.zip_longest(*wrapped, fillvalue=""):
                lines.append(_GAP.join(map(str.ljust, parts, widths)).rstrip().replace("\xa0", " "))
        return "\n".join(lines + textwrap.wrap(printable(self.caption), width))

    def markdown(self) -> str:
        cells = [list(map(escape_markdown, line)) for line in [self.header, *self.body]]
        cells.insert(1, ["---"] * len(self.header))
        blocks = [
            f"**{escape_markdown(self.title)}**" if self.title else "",
            "\n".join(f"| {' | '.join(line)} |" for line in cells),
            escape_markdown(self.caption),
        ]
        return "\n\n".join(filter(None, blocks))


def printable(text: str) -> str:
    """One line without control characters."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def without_intervals(text: str) -> str:
    """For example, "72.4% [68.1, 76.7]" becomes "72.4%"."""
    return _BOUNDS.sub("", text)


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def anchor(heading: str) -> str:
    """What links to this heading on GitHub."""
    return re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-"))


def _unbreakable(cell: str) -> str:
    return _INTERVAL.sub(lambda interval: interval[0].replace(" ", "\xa0"), printable(cell))


def _column_widths(cells: list[list[str]], limit: int) -> list[int]:
    """Narrows the column with the most to spare, but never below its longest word."""
    columns = list(zip(*cells, strict=True))
    widths = [max(1, *map(len, column)) for column in columns]
    floors = [max(1, *map(len, " ".join(column).split(" "))) for column in columns]
    excess = sum(widths) + len(_GAP) * (len(widths) - 1) - limit
    for _ in range(min(excess, sum(widths) - sum(floors))):
        widths[max(range(len(widths)), key=lambda i: widths[i] - floors[i])] -= 1
    return widths
