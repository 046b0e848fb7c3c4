"""The commands that measure and mitigate the most harmful suspect."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from sbias.data.own import categories
from sbias.data.own.values import key, title_key
from sbias.data.source import Source
from sbias.reporting.results import Step
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.rules import CLEARED, MIN_CONFLICTING
from sbias.tools.discover.suspects import COLUMN, Suspect
from sbias.user_code import plugins

EXAMPLES = "examples.csv"
_STRONG_BACKBONE = "facebook/dinov2-small"
_METHODS = ("erm", "group_balanced", "group_dro", "dfr")  # on frozen features, each takes seconds
_MOST_PLAIN_VALUES = 12  # more numbers than this may be refused as a measure


def groups_column(source: Source) -> str:
    """The column of examples.csv with the groups. A user's column of that name would hide it."""
    taken = set(map(title_key, [source.label_title, *getattr(source.columns, "columns", ())]))
    return "first_suspect" if "suspect" in taken else "suspect"


def steps(
    config: ConfigDict, source: Source, ranked: Sequence[Result], workdir: Path
) -> list[Step]:
    if not ranked or ranked[0].verdict == CLEARED:
        return []
    first, data = ranked[0], config.data
    fields: dict[str, object] = {}  # beyond those that --data_from takes from this run
    audit: dict[str, object] = {}
    compare: dict[str, object] = {}
    if source.planted:
        fields["data.alpha"] = data.alpha
        audit["data.correlation"] = compare["correlations"] = data.correlation
    elif data.path:
        fields |= _groups(data, source, first.suspect, workdir)
    if not data.path:
        audit["dataset"] = compare["datasets"] = config.dataset

    def command(study: str, own: dict[str, object]) -> str:
        flags = [
            f"--config.{field}={','.join(value) if isinstance(value, tuple) else value}"
            for field, value in (fields | own).items()
        ]
        start = ["python", "-m", "sbias.main", f"--config={study}", f"--data_from={workdir}"]
        if plugins.is_spec(data.path):
            flags.append("--trust_code")
        return shlex.join([*start, f"--workdir={workdir / study}", *flags])

    if not source.pool.shape[-1]:
        text = (
            "Measure the first suspect's effect in each group. To compare mitigation methods, "
            "sbias also needs the images or data.features."
        )
        return [Step(text, command("audit", audit))]
    if data.prediction:
        fields["data.prediction"] = ""
        # Splits that suit evaluating predictions may have no training rows.
        if not source.sizes["train"]:
            fields["data.split_column"] = "none"
    measure = "Measure the first suspect's effect on standard training (ERM), in each group."
    if data.path and source.has_pixels:
        fields["model.backbone"] = _STRONG_BACKBONE
        measure = "Check whether a stronger model also relies on the first suspect."
    text = "Compare mitigation methods on the first suspect's groups. Each method's model is saved."
    if first.gap.conflicting < MIN_CONFLICTING:
        text = (
            "Hardly any image is bias-conflicting, so no method can learn to ignore the suspect "
            "yet. Add such images, or process all files in the same way. Then search again, and "
            "compare mitigation methods."
        )
    return [
        Step(measure, command("audit", audit)),
        Step(text, command("compare", compare | {"arms": _METHODS})),
    ]


def _groups(data: ConfigDict, source: Source, suspect: Suspect, workdir: Path) -> dict[str, object]:
    """The fields that make the suspect the attribute, with the values that the search gave it."""
    fields: dict[str, object] = {"data.attribute": suspect.name}
    is_plain = _is_as_written(source, suspect)
    if data.names and not (is_plain and suspect.name == source.attribute_title):
        renames = (item for item in categories.renames(data.names) if item[1] in source.class_names)
        fields["data.names"] = ",".join(map("=".join, renames))
    if not is_plain:
        fields |= {"data.join": workdir / EXAMPLES, "data.attribute": groups_column(source)}
        # examples.csv has only the rows in use.
        if data.skip_missing or sum(source.sizes.values()) < len(source.pool):
            fields["data.skip_blanks"] = True
    return fields


def _is_as_written(source: Source, suspect: Suspect) -> bool:
    """Whether it is a column without ranges, blanks or rare values."""
    if suspect.kind != COLUMN or source.columns is None:
        return False
    cells = set(map(key, source.columns[suspect.name].unique()))
    return len(cells) <= _MOST_PLAIN_VALUES and cells <= set(map(key, suspect.value_names))
