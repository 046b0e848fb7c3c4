"""What a report calls a suspect, and the sentence that says what was found."""

import numpy as np
import pandas as pd

from sbias.data.source import Source
from sbias.tools.discover import attributes, probes
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.rules import FOUND, MIN_CONFLICTING
from sbias.tools.discover.slices import Slice
from sbias.tools.discover.suspects import COLUMN, PROBE, PROPERTY, Suspect

# By the name in results.json, where that name does not explain itself.
_TITLES = {
    "size": "image size",
    "aspect": "aspect ratio",
    "format": "file format",
    "JPEG coarseness": "JPEG compression",
    "greyscale": "being greyscale",
    "folder": "the folder",
    probes.FILE_PROPERTIES: "file metadata",
    probes.BORDER: "the image border",
    probes.CORNERS: "the corner area",
}
_CLEAR_DIFFERENCE = 0.5  # between one value's share of a class and its share of the other classes


def title(source: Source, suspect: Suspect) -> str:
    if isinstance(suspect, Slice):
        first, second = (source.class_names[label] for label in suspect.pair)
        return f"a hidden attribute of “{first}” and “{second}”"
    if suspect.kind == COLUMN:
        return f"the column “{suspect.name}”"
    return _TITLES.get(suspect.name, suspect.name)


def short_title(source: Source, result: Result) -> str:
    """For a table or an axis, such as "slice: forest, branches, trees"."""
    suspect = result.suspect
    if isinstance(suspect, Slice):
        pair = " vs ".join(source.class_names[label] for label in suspect.pair)
        name = ", ".join(result.words_for(result.gap.label)[:3]) or pair
        return f"slice: {name}" if suspect.from_errors else f"slice (main direction): {name}"
    name = suspect.name if suspect.kind == COLUMN else title(source, suspect).removeprefix("the ")
    return f"{suspect.kind}: {name}"


def finding(source: Source, result: Result) -> str:
    """One or two sentences. The first has no capital, so that it can follow a verdict."""
    suspect, has_gap = result.suspect, result.gap.conflicting >= MIN_CONFLICTING
    if has_gap and suspect.kind != PROBE and not result.test.revealed_class(suspect):
        return _accuracy_drop(source, result)
    if isinstance(suspect, Slice):
        return f"the model may rely on {title(source, suspect)}."
    return _accuracy_alone(source, result)


def _accuracy_drop(source: Source, result: Result) -> str:
    suspect, gap = result.suspect, result.gap
    if words := result.words_for(gap.label):
        when = f"the image seems to show {' or '.join(words[:2])}"
    elif isinstance(suspect, Slice):
        other = source.class_names[sum(suspect.pair) - gap.label]
        when = f"the image has an attribute that is typical of “{other}”"
    else:
        conflicting = (result.test.examples.label == gap.label) & (suspect.alignment < 0)
        counts = np.bincount(suspect.value[conflicting])
        commonest = [suspect.value_names[v] for v in sorted(np.argsort(-counts)[:3]) if counts[v]]
        when = f"“{suspect.name}” is {attributes.either(commonest)}"
        if suspect.kind == PROPERTY:
            unit = " pixels" if suspect.name == "size" else ""
            when = f"{title(source, suspect)} is {attributes.either(commonest)}{unit}"
    aligned, conflicted = gap.accuracies
    text = (
        f"accuracy on “{source.class_names[gap.label]}” "
        f"{'drops' if conflicted < aligned else 'goes'} from {aligned:.0%} to {conflicted:.0%} "
        f"when {when}."
    )
    if len(gap.by_class) > 2:  # the worst of many classes is partly bad luck
        mean = 100 * gap.size.value
        text += f" The mean gap over {len(gap.by_class)} classes is {mean:.0f} points."
    return text


def _accuracy_alone(source: Source, result: Result) -> str:
    suspect, test = result.suspect, result.test
    name, revealed = title(source, suspect), test.revealed_class(suspect)
    label = revealed[0] if revealed else 0
    accuracy = f"{suspect.accuracy_alone.value:.0%} accuracy"
    baselines = f"Chance is {test.chance:.0%}, and the model reaches {test.accuracy.value:.0%}."
    if result.verdict == FOUND and (revealed or test.examples.classes == 2):
        own = test.examples.label == label
        if values := _values_by_class(suspect, own, source.class_names[label]):
            return (
                f"{name} reveals the class, since {values}. Predicting the class from {name} "
                f"alone gives {accuracy}. {baselines}"
            )
    if revealed:
        return (
            f"{name} alone separates “{source.class_names[label]}” from the other classes, with "
            f"{revealed[1].value:.0%} accuracy. Over all classes it gives {accuracy}. {baselines}"
        )
    return f"{name} alone predicts the class with {accuracy}. {baselines}"


def _values_by_class(suspect: Suspect, own: np.ndarray, class_name: str) -> str:
    """How a property's values differ between the class `own` and the other images; or ""."""
    if suspect.raw is None:
        return ""
    inside, outside = suspect.raw[own], suspect.raw[~own]
    shares = pd.concat(
        [each.text.value_counts(normalize=True) for each in (inside, outside)], axis=1
    )
    in_class, elsewhere = shares.fillna(0).to_numpy().T
    best = np.abs(in_class - elsewhere).argmax()
    if abs(in_class[best] - elsewhere[best]) >= _CLEAR_DIFFERENCE:
        return (
            f"it is {shares.index[best] or 'blank'} in {in_class[best]:.0%} of the “{class_name}” "
            f"images and in {elsewhere[best]:.0%} of the others"
        )
    if not pd.api.types.is_numeric_dtype(suspect.raw.value):
        return ""
    medians = [each.sort_values("value").text.iloc[len(each) // 2] for each in (inside, outside)]
    return f"its median is {medians[0]} in the “{class_name}” images and {medians[1]} in the others"
