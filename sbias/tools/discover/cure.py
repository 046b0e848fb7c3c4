"""What to do about the most harmful suspect, as commands that can be pasted."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from sbias.data.own import categories
from sbias.data.own.values import key, title_key
from sbias.data.source import Source
from sbias.reporting.results import Step
from sbias.tools.discover import claims
from sbias.tools.discover.suspects import COLUMN, Suspect
from sbias.user_code import plugins

EXAMPLES = "examples.csv"
_STRONG_BACKBONE = "facebook/dinov2-small"
_CURES = ("erm", "group_balanced", "group_dro", "dfr")  # on frozen features, each takes seconds
_MOST_PLAIN_VALUES = 12  # more numbers than this may be refused as a measure


def groups_column(source: Source) -> str:
    """Of examples.csv. In a join, a column of the user's with that name would win."""
    taken = set(map(title_key, [source.label_title, *getattr(source.columns, "columns", ())]))
    return "first_suspect" if "suspect" in taken else "suspect"


def advice(
    config: ConfigDict, source: Source, cases: Sequence[claims.Case], workdir: Path
) -> list[Step]:
    if not cases or cases[0].verdict == claims.CLEARED:
        return []
    case, data = cases[0], config.data
    fields: dict[str, object] = {}  # beyond those that --data_from takes from this run
    audit: dict[str, object] = {}
    compare: dict[str, object] = {}
    if source.planted:
        fields["data.alpha"] = data.alpha
        audit["data.correlation"] = compare["correlations"] = data.correlation
    elif data.path:
        fields |= _groups(data, source, case.suspect, workdir)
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
        text = "Measure it group by group. To cure it, give the images or data.features to compare."
        return [Step(text, command("audit", audit))]
    if data.prediction:
        fields["data.prediction"] = ""
        # Splits that will do for judging answers may not do for training.
        if not source.sizes["train"]:
            fields["data.split_column"] = "none"
    measure = "Measure its cost to plain training, group by group."
    if data.path and source.has_pixels:
        fields["model.backbone"] = _STRONG_BACKBONE
        measure = "Measure its cost to a stronger model."
    text = "Cure it: this ranks methods on these groups, and keeps each one's model."
    if case.gap.opposed < claims.FEWEST:
        text = (
            "Hardly any image goes against it, so no method can learn to ignore it yet. Add images "
            "that do, or treat all files alike. Then search again, and rank the cures."
        )
    return [
        Step(measure, command("audit", audit)),
        Step(text, command("compare", compare | {"arms": _CURES})),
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
