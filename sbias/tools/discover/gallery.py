"""Each suspect's section of the report, with pictures."""

from collections.abc import Sequence

import numpy as np

from sbias.data.source import Source
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.tables import Table
from sbias.tools.discover import region_pictures, sentences
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.records import file_name
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.seed_data import SeedData
from sbias.tools.discover.slices import Slice
from sbias.tools.discover.suspects import COLUMN, FOUND, PROPERTY
from sbias.tools.discover.testing import Edits
from sbias.tools.wording import capitalised

_PER_LINE, _MOST_SECTIONS = 6, 6


def sections(ranked: Sequence[Result], data: Sequence[SeedData], edits: Edits) -> list[Section]:
    """No picture is `main`: publishing must not copy a user's images. `data` is each seed's."""
    source, found = data[0].task.source(), []
    shown = [result for result in ranked if result.is_shown][:_MOST_SECTIONS]
    for result in shown:
        suspect, items = result.suspect, list[Table | Picture]()
        if isinstance(suspect, RegionSuspect) and len(suspect.present):
            items = _of_region(source, result, suspect, data[result.seed], edits)
        elif source.has_pixels:
            items = _of_groups(source, result, data[result.seed])
        if items and result is shown[0]:
            found.append(Section("", "", items[:2], opens=True))
            items = items[2:]
        title = f"{suspect.id}: {sentences.title(source, result)}"
        found.append(Section(title, _text(source, result), items))
    others = [
        region_pictures.outlined(
            result.suspect,
            data[result.seed].picture,
            f"{result.suspect.id}: {result.shortcut.reason}",
        )
        for result in ranked
        if isinstance(result.suspect, RegionSuspect) and not result.is_shown
    ]
    text = "If one of these is foreign to your subject after all, name it in suspect.accept."
    return [*found, Section("Other regions", text, others[:_MOST_SECTIONS])] if others else found


def _text(source: Source, result: Result) -> str:
    effect = sentences.on_the_model(source, result)
    return (
        f"In the data: {result.shortcut.verdict}. "
        f"{capitalised(sentences.in_the_data(source, result))}. {result.shortcut.reason}\n\n"
        f"The model's reliance: {result.relies.verdict}. "
        f"{effect and f'{capitalised(effect)}. '}{result.relies.reason}"
    )


def _of_region(
    source: Source, result: Result, region: RegionSuspect, data: SeedData, edits: Edits
) -> list[Table | Picture]:
    examples, effect = result.measured.examples, result.measured.effect
    names = [
        file_name(source, row) for row in examples.row[region.present[: region_pictures.OUTLINED]]
    ]
    items: list[Table | Picture] = [
        region_pictures.outlined(region, data.picture, "Where it is"),
        Table("", ["File names, from the left"], [["; ".join(names)]]),
        region_pictures.crops(region, data.picture, result.words_for(0)),
        region_pictures.spread(source, region, examples),
    ]
    if region.id in edits and effect.label >= 0:
        editor, trials, _ = edits[region.id]
        done = (each for each in trials if len(each.images))
        items += [
            region_pictures.edited(
                source, region, editor, each, effect.label, result.relies.verdict == FOUND
            )
            for each in done
        ]
    return items


def _of_groups(source: Source, result: Result, data: SeedData) -> list[Table | Picture]:
    suspect, examples = result.suspect, result.measured.examples
    images, files = {}, []
    for label in _classes_shown(result):
        for kind, chosen in (("aligned", ~result.conflicting), ("conflicting", result.conflicting)):
            picks = _spread(np.flatnonzero((examples.label == label) & chosen), suspect.conflict)
            line = f"{source.class_names[label]}, bias-{kind}"
            values = np.unique(suspect.value[picks])
            if suspect.raw is not None and suspect.raw.text.iloc[picks].nunique() == 1:
                line += f" ({suspect.raw.text.iloc[picks[0]] or 'blank'})"
            elif suspect.kind in (COLUMN, PROPERTY) and len(values) == 1:
                line += f" ({suspect.value_names[values[0]]})"
            images[line] = {"": data.images(picks) if len(picks) else np.zeros((0, 1, 1, 3))}
            files.append([line, "; ".join(file_name(source, row) for row in examples.row[picks])])
    caption = [
        "In a bias-aligned image, the suspect points to the image's own class. In a "
        "bias-conflicting image, it points to another class."
    ]
    for label, name in enumerate(source.class_names):
        if words := result.words_for(label):
            caption.append(f"The bias-conflicting “{name}” images suggest: {', '.join(words)}.")
    if result.words:
        caption.append(
            "These words are guesses by an image-text model, and the groups are estimates."
        )
    grid = figures.sample_grid(images)
    picture = Picture(suspect.id, "Example images", " ".join(caption), grid)
    return [picture, Table("", ["Row", "File names, from the left"], files)]


def _classes_shown(result: Result) -> list[int]:
    """The class that the finding names, and the other one with most bias-conflicting images."""
    if isinstance(result.suspect, Slice):
        return list(result.suspect.pair)
    conflicting = np.bincount(result.measured.examples.label, result.conflicting)
    is_other = np.arange(len(conflicting)) != sentences.shares(result)[0]
    return sorted(np.lexsort((-conflicting, is_other))[:2])


def _spread(members: np.ndarray, conflict: np.ndarray) -> np.ndarray:
    """Images from all through a group, since its extremes would flatter the suspect."""
    members = members[np.argsort(-conflict[members], kind="stable")]
    stride = max(len(members) // _PER_LINE, 1)
    return members[stride // 2 :: stride][:_PER_LINE]
