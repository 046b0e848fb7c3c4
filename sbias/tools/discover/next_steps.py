"""The commands that settle what is open, and that mitigate the most harmful shortcut."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from sbias.data.own import categories
from sbias.data.own.values import key
from sbias.data.source import Source
from sbias.reporting.results import Step
from sbias.tools.discover import thresholds
from sbias.tools.discover.claims import Judge
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.records import EXAMPLES, groups_column
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.reuse import ATTRIBUTE
from sbias.tools.discover.suspects import CLEARED, COLUMN, FOUND, REGION, UNSETTLED, Suspect
from sbias.tools.discover.verdicts import GAP
from sbias.user_code import plugins

_METHODS = ("erm", "group_balanced", "group_dro", "dfr")  # on frozen features, each takes seconds
_TO_COMPARE = 50  # bias-conflicting units, which compare divides between three splits
_MOST_PLAIN_VALUES = 12  # more numbers than this may be refused as a measure
_WITH_MODEL = "Search again with your model, as model= in Python or in the field model.path."
_START = ("python", "-m", "sbias.main")


def steps(
    config: ConfigDict, source: Source, ranked: Sequence[Result], judge: Judge, workdir: Path
) -> list[Step]:
    shown = [result for result in ranked if result.is_shown]
    asked = next((r.suspect.id for r in shown if r.measured.foreign.verdict == UNSETTLED), "")
    question = f"Look at {asked} in the report. Should a model ignore it?"
    answers = {
        "accept": f"{question} If so:",
        "reject": f"If {asked} is part of what you classify:",
    }
    return _for_the_first(config, source, shown, judge, workdir) + [
        _same_run(config, workdir, text, {f"suspect.{answer}": (*config.suspect[answer], asked)})
        for answer, text in answers.items()
        if asked
    ]


def _for_the_first(
    config: ConfigDict, source: Source, shown: Sequence[Result], judge: Judge, workdir: Path
) -> list[Step]:
    found = []
    if config.model.path and judge.obstacle and all(r.relies.verdict != FOUND for r in shown):
        text = "If your model trained on none of these images, say so. Only then can it be cleared:"
        found.append(_same_run(config, workdir, text, {"model.unseen": True}))
    if not shown or shown[0].shortcut.verdict != FOUND:
        return found
    if config.data.path and source.has_pixels and not judge.is_users:
        found.append(Step(f"The verdict on the model is not about yours. {_WITH_MODEL}", ""))
    elif config.data.prediction and shown[0].suspect.kind == REGION:
        found.append(Step(f"Edits of a region need the model itself. {_WITH_MODEL}", ""))
    first = shown[0]
    # An audit measures the same gap, so it is offered only if that gap is clear.
    has_gap = first.measured.effect.how == GAP and first.relies.verdict == FOUND
    if judge.is_users and has_gap and not plugins.is_live(config.model.path):
        groups = _groups(config.data, source, first.suspect, workdir)
        text = f"See your model's accuracy and mistakes in each group of {first.suspect.id}."
        found.append(Step(text, _on_same_data(config, "audit", workdir, groups)))
    verdicts = [result.relies.verdict for result in shown]
    is_fair = judge.is_users and verdicts[0] == CLEARED and FOUND not in verdicts
    if source.pool.shape[-1] and not is_fair:
        found.append(_removal(config, first, workdir))
        examples, conflicting = first.measured.examples, first.conflicting
        if examples.units(conflicting) >= _TO_COMPARE and np.ptp(examples.label[conflicting]):
            found.append(_comparison(config, source, first, workdir))
    return found


def _flags(config: ConfigDict, fields: Mapping[str, object], with_model: bool) -> list[str]:
    flags = [
        f"--config.{field}={','.join(value) if isinstance(value, tuple) else value}"
        for field, value in fields.items()
    ]
    models = (config.model.path, config.model.baseline) if with_model else ()
    runs_code = any(map(plugins.is_spec, [config.data.path, config.data.plant, *models]))
    return [*flags, "--trust_code"] if runs_code else flags


def _same_run(config: ConfigDict, workdir: Path, text: str, fields: Mapping[str, object]) -> Step:
    """Nothing is computed again."""
    if any(map(plugins.is_live, (config.model.path, config.data.path, config.data.plant))):
        return Step(f"{text} repeat your call with overrides={fields}.", "")
    return Step(text, shlex.join([*_START, f"--workdir={workdir}", *_flags(config, fields, True)]))


def mitigation(config: ConfigDict, workdir: Path) -> Step:
    text = "Train a model without the shortcut."
    if plugins.is_live(config.data.path) or plugins.is_live(config.data.plant):
        return Step(f"{text} Call sbias.mitigate(results).", "")
    places = "--config=mitigate", f"--data_from={workdir}", f"--workdir={workdir / 'mitigate'}"
    return Step(text, shlex.join([*_START, *places, *_flags(config, {}, with_model=False)]))


def _removal(config: ConfigDict, first: Result, workdir: Path) -> Step:
    suspect, conflicting = first.suspect, first.measured.examples.units(first.conflicting)
    is_editable = isinstance(suspect, RegionSuspect) and suspect.is_editable
    if is_editable or conflicting >= thresholds.FEWEST_CONFLICTING:
        return mitigation(config, workdir)
    return Step(
        f"Remove the cause of {suspect.id} from all images, or make it equally common in all "
        "classes, and train again. A group method would need more bias-conflicting images.",
        "",
    )


def _comparison(config: ConfigDict, source: Source, first: Result, workdir: Path) -> Step:
    data = config.data
    fields: dict[str, object] = {"arms": _METHODS}  # beyond those that --data_from takes
    if source.planted:
        fields |= {"data.alpha": data.alpha, "correlations": data.correlation}
    else:
        fields |= _groups(data, source, first.suspect, workdir)
    if not data.path:
        fields["datasets"] = config.dataset
    elif source.has_pixels:
        fields["model.backbone"] = "facebook/dinov2-small"
    if data.prediction:
        fields["data.prediction"] = ""
    # Splits that suit judging a model may have no training rows, and those that the search cut
    # into examples.csv ignore the groups.
    if not source.sizes["train"] or ("data.join" in fields and source.given_splits is None):
        fields["data.split_column"] = "none"
    text = f"Or compare several methods on the groups of {first.suspect.id}."
    return Step(text, _on_same_data(config, "compare", workdir, fields))


def _on_same_data(
    config: ConfigDict, study: str, workdir: Path, fields: Mapping[str, object]
) -> str:
    places = f"--config={study}", f"--data_from={workdir}", f"--workdir={workdir / study}"
    return shlex.join([*_START, *places, *_flags(config, fields, with_model=study == "audit")])


def _groups(data: ConfigDict, source: Source, suspect: Suspect, workdir: Path) -> dict[str, object]:
    """The fields that make the suspect the attribute, with the values that the search gave it."""
    if suspect.id == ATTRIBUTE:
        return {}  # it is the attribute already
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
