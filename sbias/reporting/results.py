"""What a run found, and its form on disk: results.json."""

import dataclasses
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import sbias
from sbias.errors import UserError, require
from sbias.host.files import local_path
from sbias.reporting import exports, terminal
from sbias.reporting.rows import Row, difference, find, is_fraction, select
from sbias.reporting.tables import Table
from sbias.reporting.verdicts import NOT_REPRODUCED, REPRODUCED

if TYPE_CHECKING:
    import pandas as pd

    from sbias.trained import Model

__all__ = ["Claim", "Results", "Row", "difference", "find", "is_fraction", "select"]

_FORMAT = 1
JUDGED_AGAIN = "This run is older than its rules, which were applied to its stored rows."
SOURCE, OURS = "source", "ours"  # who made a claim: the work that a study repeats, or the study


@dataclasses.dataclass(frozen=True)
class Claim:
    """A statement and its verdict. A tool asks a question about the user's data instead, and
    reports show its `answer`, such as "Shortcut found", in place of the verdict."""

    id: str
    statement: str
    published: str
    measured: str
    rule: str
    verdict: str
    answer: str = ""
    origin: str = OURS  # "" in a file that does not record it
    primary: bool = False  # whether it is one of the study's main claims
    smallest_effect: str = ""
    figure: str = ""  # the claim's main number
    control: str = ""  # the baseline for that number
    seeds_needed: int | None = None  # for a verdict, where it is inconclusive and more would help
    remark: str = ""  # on the verdict

    @property
    def kind(self) -> str:
        """Such as "primary, the source's". A tool's question has no kind."""
        whose = {SOURCE: "the source's", OURS: "ours"}.get(self.origin, "")
        words = ["primary" if self.primary else "", whose]
        return "" if self.answer else ", ".join(filter(None, words))

    @property
    def details(self) -> dict[str, str]:
        """What reports print under the statement."""
        effect = f"Smallest effect of interest: {self.smallest_effect}."
        told = {
            "claim": self.kind,
            "published": self.published,
            "measured": self.measured,
            "rule": f"{self.rule} {effect}" if self.smallest_effect else self.rule,
            "remark": self.remark,
        }
        return {name: text for name, text in told.items() if text}

    @property
    def label(self) -> str:
        return self.answer or self.verdict

    @property
    def tone(self) -> str:
        """Whether the verdict is "good", "bad" or "neutral" news. Finding a shortcut is bad."""
        if self.verdict not in (REPRODUCED, NOT_REPRODUCED):
            return "neutral"
        welcome = NOT_REPRODUCED if self.answer else REPRODUCED
        return "good" if self.verdict == welcome else "bad"


@dataclasses.dataclass(frozen=True)
class Step:
    """What to do next, and the command that does it."""

    text: str
    command: str


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """`data` holds "source" and "sizes"; `figures` the main ones' "file", "title" and "caption"."""

    experiment: str
    preset: str
    command: str
    data: dict[str, Any]
    rows: list[Row]
    claims: list[Claim]
    notes: list[str] = dataclasses.field(default_factory=list)
    title: str = ""
    tables: list[Table] = dataclasses.field(default_factory=list)
    figures: list[dict[str, str]] = dataclasses.field(default_factory=list)
    summary: str = ""  # the finding in plain words
    edition: int = 1  # of the code that wrote them; see runs/migrate.py
    suspects: list[dict[str, Any]] | None = None  # of a search, the most harmful first
    steps: list[Step] = dataclasses.field(default_factory=list)
    workdir: Path | None = dataclasses.field(default=None, compare=False)  # where it was read
    commit: str | None = None  # of the code that trained it, if that is known
    config: dict[str, Any] = dataclasses.field(
        default_factory=dict
    )  # without machine-specific fields
    # Whether the user's own call returned these, so that any code in their config is theirs.
    is_own: bool = dataclasses.field(default=False, compare=False)

    @property
    def report(self) -> Path | None:
        """The run's page, if these results lie beside one."""
        page = self.workdir and self.workdir / "report.html"
        return page if page and page.is_file() else None

    def to_frame(self) -> "pd.DataFrame":
        """A row per cell, metric, split and selection; docs/api.md lists the columns."""
        return exports.frame(self.rows)

    def to_latex(self, table: int = 0) -> str:
        """The headline table, or another of `tables`. It needs the booktabs package."""
        count = len(self.tables)
        require(-count <= table < count, f"There is no table {table}: this run has {count}.")
        return exports.latex(self.tables[table])

    def model(
        self, *, seed: int | None = None, trust_code: bool = False, **cell: object
    ) -> "Model":
        """One seed's trained model of a cell, as from `sbias.load_model`."""
        # Only now is JAX imported.
        trusted = self.is_own or trust_code
        return sbias.load_model(self._stored(), seed=seed, trust_code=trusted, **cell)

    def write_dataset(self, folder: Path | str, *, trust_code: bool = False) -> Path:
        """Of `mitigate`: the edited images and their table, as from `sbias.write_dataset`."""
        return sbias.write_dataset(self._stored(), folder, trust_code=self.is_own or trust_code)

    def _stored(self) -> Path:
        if self.workdir is None:
            raise UserError("These results have no workdir. Read them with Results.read(WORKDIR).")
        return self.workdir

    def __repr__(self) -> str:
        return terminal.short_text(self)

    def __str__(self) -> str:
        return terminal.summary_text(self)

    def _repr_html_(self) -> str:
        return exports.html(self)

    def to_json(self) -> str:
        """Strict JSON with one row to a line, so that diffs stay readable."""
        document = {
            "format": _FORMAT,
            "experiment": self.experiment,
            "title": self.title,
            "preset": self.preset,
            "command": self.command,
            "edition": self.edition,
            "commit": self.commit,
            "config": self.config,
            "summary": self.summary,
            "data": self.data,
            "notes": list(self.notes),
            "claims": [_claim_to_dict(claim) for claim in self.claims],
            "tables": [dataclasses.asdict(table) for table in self.tables],
            "figures": list(self.figures),
            "rows": [_row_to_dict(row) for row in self.rows],
        }
        if self.suspects is not None:
            document["suspects"] = self.suspects
        if self.steps or self.suspects is not None:
            document["steps"] = [dataclasses.asdict(step) for step in self.steps]
        entries = []
        for key, value in document.items():
            if isinstance(value, list) and value:
                text = "[\n  " + ",\n  ".join(map(_dump, value)) + "\n ]"
            else:
                text = _dump(value)
            entries.append(f' "{key}": {text}')
        return "{\n" + ",\n".join(entries) + "\n}\n"

    @classmethod
    def from_json(cls, text: str | bytes, name: str = "results.json") -> "Results":
        """`name` is what error messages call the file."""
        try:
            document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
            if document["format"] <= _FORMAT:
                return _results_from_dict(document)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise UserError(
                f"{name} is damaged ({cause}). Delete it and repeat the run's command."
            ) from error
        raise UserError(
            f"{name} has format {document['format']}, but this sbias reads format {_FORMAT}. "
            "Upgrade sbias."
        )

    @classmethod
    def read(cls, path: Path | str) -> "Results":
        """`path` is a results.json, or the folder that holds one."""
        path = local_path(path)
        try:
            path = path / "results.json" if path.is_dir() else path
            results = cls.from_json(path.read_bytes(), str(path))
            return dataclasses.replace(results, workdir=path.parent.absolute())
        except OSError as error:
            raise UserError(
                f"Cannot read {path}: {error.strerror}. Name the workdir of a finished run."
            ) from error


def _row_to_dict(row: Row) -> dict[str, Any]:
    # Summaries come from the values as written, so that a reader can recompute them.
    row = dataclasses.replace(row, values=tuple(map(_rounded, row.values)))
    if row.sampling is not None:
        margins = tuple((_rounded(below), _rounded(above)) for below, above in row.sampling)
        row = dataclasses.replace(row, sampling=margins)
    entry = {
        "cell": row.cell,
        "metric": row.metric,
        "split": row.split,
        "selection": row.selection,
        "seeds": row.seeds,
        "values": row.values,
        "mean": _rounded(row.mean),
        "ci95": list(map(_rounded, row.ci95)),
    }
    if row.sampling is not None:
        entry["interval95"] = list(map(_rounded, row.interval))
        entry["sampling"] = row.sampling
    if row.subjects is not None:
        entry["subjects"] = row.subjects
    if row.counts is not None:
        entry["counts"] = row.counts
        entry["examples"] = _rounded(row.examples)
        entry["binomial95"] = list(map(_rounded, row.binomial95))
    if row.labels:
        entry["labels"] = row.labels
    if row.diverged:
        entry["diverged"] = row.diverged
    return entry


def _results_from_dict(document: dict[str, Any]) -> Results:
    return Results(
        experiment=_typed(document["experiment"], str),
        preset=_typed(document["preset"], str),
        command=_typed(document["command"], str),
        data=_typed(document["data"], dict),
        rows=[_row_from_dict(row) for row in _typed(document["rows"], list)],
        claims=[_claim_from_dict(claim) for claim in _typed(document["claims"], list)],
        notes=[_typed(note, str) for note in _typed(document.get("notes", []), list)],
        title=_typed(document.get("title", ""), str),
        summary=_typed(document.get("summary", ""), str),
        edition=_typed(document.get("edition", 1), int),
        commit=_typed(document.get("commit") or "", str) or None,
        config=_typed(document.get("config", {}), dict),
        suspects=document.get("suspects"),
        steps=[Step(**step) for step in document.get("steps", [])],
        tables=[Table(**table) for table in document.get("tables", [])],
        figures=[
            {key: _typed(figure[key], str) for key in ("file", "title", "caption")}
            for figure in document.get("figures", [])
        ],
    )


def _row_from_dict(entry: dict[str, Any]) -> Row:
    metric, split, selection = (_typed(entry[key], str) for key in ("metric", "split", "selection"))
    names = ("counts", "diverged", "sampling", "subjects", "labels")
    optional = {name: entry[name] for name in names if name in entry}
    return Row(entry["cell"], metric, split, selection, entry["seeds"], entry["values"], **optional)


def _claim_to_dict(claim: Claim) -> dict[str, Any]:
    return {
        field.name: value
        for field in dataclasses.fields(Claim)
        if (value := getattr(claim, field.name)) != field.default
        or field.name in ("origin", "primary")
    }


def _claim_from_dict(entry: dict[str, Any]) -> Claim:
    entry = {"origin": "", **entry}
    return Claim(
        **{
            field.name: _typed(entry[field.name], field.type)
            for field in dataclasses.fields(Claim)
            if field.name in entry or field.default is dataclasses.MISSING
        }
    )


def _typed(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(
            f"found {type(value).__name__} in place of {getattr(kind, '__name__', kind)}"
        )
    return value


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")


def _dump(value: Any) -> str:
    return json.dumps(_strict(value), separators=(",", ":"), allow_nan=False)


def _strict(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
