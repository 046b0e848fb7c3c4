"""Results in the forms that Python users take away: a DataFrame, LaTeX, and HTML."""

import base64
import contextlib
import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sbias.reporting import rehearsal
from sbias.reporting.notes import important_notes
from sbias.reporting.rows import Row
from sbias.reporting.tables import Table, printable

if TYPE_CHECKING:
    import jinja2
    import pandas as pd

    from sbias.reporting.results import Results

FIGURE_FILE = re.compile(r"figures/[\w.-]*\.(png|gif)")
_COLUMNS = (
    *("metric", "split", "selection", "mean", "low", "high", "ci95_low", "ci95_high"),
    *("examples", "seeds", "values"),
)
# Greek letters have their Unicode names in LaTeX, but for one spelling.
_GREEK = {c: unicodedata.name(c).split()[-1].lower() for c in "αβγδεζηθκμνξπρστφχψω"} | {
    "λ": "lambda"
}
_MATH = _GREEK | {"≥": "geq", "≤": "leq", "≈": "approx", "±": "pm", "×": "times", "→": "to"}
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"$\\{name}$" for character, name in _MATH.items()},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
    }
)


def frame(rows: Sequence[Row]) -> "pd.DataFrame":
    import pandas as pd

    keys = list(dict.fromkeys(key for row in rows for key in row.cell))
    records = [
        (
            *(row.cell.get(key) for key in keys),
            *(row.metric, row.split, row.selection, row.mean, *row.interval, *row.ci95),
            *(row.examples, row.seeds, row.values),
        )
        for row in rows
    ]
    names = [f"cell_{key}" if key in _COLUMNS else key for key in keys]
    return pd.DataFrame(records, columns=[*names, *_COLUMNS])


def latex(table: Table) -> str:
    header, *body = (
        " & ".join(map(_escape, line)) + r" \\" for line in [table.header, *table.body]
    )
    caption = ". ".join(filter(None, [table.title.rstrip("."), table.caption]))
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_escape(caption)}}}",
        r"\providecommand{\resizebox}[3]{#3}% with graphicx, a wide table shrinks to fit",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    # At the start of a line, these would be read as options of the \\ or the rule before it.
    escaped = re.sub(r"^[\[*(]", r"{}\g<0>", printable(text).translate(_LATEX))
    return re.sub(r"-(?=-)", "-{}", escaped)  # two hyphens would join into a dash


def html(results: "Results") -> str:
    """For a notebook, with the main figures that lie in the workdir."""
    images = {}
    for figure in results.figures:
        file = figure["file"]
        if results.workdir and FIGURE_FILE.fullmatch(file):
            with contextlib.suppress(OSError):  # results.json may have been copied alone
                images[file] = data_url(file, (results.workdir / file).read_bytes())
    results = rehearsal.shown(results)
    return template("notebook.html").render(
        results=results, images=images, important=important_notes(results)
    )


def template(name: str) -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sbias.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda item: isinstance(item, Table)
    return environment.get_template(name)


def data_url(file: str, image: bytes) -> str:
    return f"data:image/{file[-3:]};base64,{base64.b64encode(image).decode()}"
