"""A suspect's section of the report, with bias-aligned and bias-conflicting images."""

from collections.abc import Callable

import numpy as np

from sbias.data.source import Source
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.tables import Table
from sbias.tools.discover import sentences
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.slices import Slice
from sbias.tools.discover.suspects import COLUMN, PROPERTY
from sbias.tools.wording import capitalised

Images = Callable[[np.ndarray], np.ndarray]  # by position among a seed's examples
_PER_LINE = 6


def section(source: Source, number: int, result: Result, images_at: Images) -> Section:
    """Its picture is never `main`: publishing must not copy a user's images."""
    suspect, examples = result.suspect, result.test.examples
    title = f"Suspect {number}: {sentences.title(source, suspect)}"
    finding = capitalised(sentences.finding(source, result))
    text = f"{capitalised(result.verdict)}: {finding} {result.reason}"
    if not source.has_pixels:
        return Section(title, text)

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
            images[line] = {"": images_at(picks) if len(picks) else np.zeros((0, 1, 1, 3))}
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
    picture = Picture(
        f"suspect_{number}", f"Example images of suspect {number}", " ".join(caption), grid
    )
    listed = Table("", ["Row", "File names, from the left"], files)
    return Section(title, text, [picture, listed], opens=number == 1)


def file_name(source: Source, row: int) -> str:
    return source.files[row] if source.files else f"image {row}"


def _classes_shown(result: Result) -> list[int]:
    """The class that the finding names, and the other one with most bias-conflicting images."""
    if isinstance(result.suspect, Slice):
        return list(result.suspect.pair)
    conflicting = np.bincount(result.test.examples.label, result.conflicting)
    is_other = np.arange(len(conflicting)) != result.label
    return sorted(np.lexsort((-conflicting, is_other))[:2])


def _spread(members: np.ndarray, conflict: np.ndarray) -> np.ndarray:
    """Images from all through a group, since its extremes would flatter the suspect."""
    members = members[np.argsort(-conflict[members], kind="stable")]
    stride = max(len(members) // _PER_LINE, 1)
    return members[stride // 2 :: stride][:_PER_LINE]
