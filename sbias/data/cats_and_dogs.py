"""Biased Cats and Dogs: the greenest photographs count as outdoors, the least green as indoors."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sbias.data import photographs, splits
from sbias.data.dataset import Dataset, Split, render_as_is
from sbias.data.photo_files import CLASSES, PhotoFiles
from sbias.data.photographs import Chooser, Green, Photograph, Survey
from sbias.data.source import Source
from sbias.errors import require

_PLACES = ("indoors", "outdoors")
_Counts = dict[str, tuple[int, int]]  # per split and class


def load(
    name: str, title: str, files: PhotoFiles, sizes: dict[str, int], photo_size: int, green: Green
) -> tuple[Source, list[str]]:
    """The source, and notes on what was read."""
    counts = {split: splits.apportion(size, (1, 1)) for split, size in sizes.items()}
    # A group must be able to supply a class's whole training set, as at correlation 0 or 1.
    per_group = max(counts["train"]) + sum((max(counts[s]) + 1) // 2 for s in ("val", "test"))
    with files.open() as (count, read):
        survey = photographs.survey(count, read, green)
        chooser = Chooser(read, capacity=min(4 * per_group, count))
        groups = _groups(survey, chooser, per_group, sizes)
        images = [photographs.pixels(read, p, photo_size) for group in groups for p in group]
    source = Source(
        name=name,
        title=title,
        pool=np.stack(images),
        class_names=CLASSES,
        attribute_names=_PLACES,
        group_names=tuple(f"{label} {place}" for label in CLASSES for place in _PLACES),
        sizes=sizes,
        draw=partial(_draw, counts, per_group),
        planted=False,
    )
    indoors = max(photo.share for photo in groups[0] + groups[2])
    outdoors = min(photo.share for photo in groups[1] + groups[3])
    return source, [
        f"{title} ranks {len(survey.photographs):,} photographs ({files.form}), after skipping "
        f"{survey.unreadable:,} unreadable and {survey.duplicates:,} duplicate files. "
        f"Look-alikes of chosen photographs that were passed over: {chooser.passed_over:,}.",
        f"The {per_group:,} greenest photographs of each class count as outdoors (at least "
        f"{outdoors:.1%} green pixels), and the {per_group:,} least green as indoors (at most "
        f"{indoors:.1%}). Green fabric passes for outdoors too.",
    ]


def _groups(
    survey: Survey, chooser: Chooser, per_group: int, sizes: dict[str, int]
) -> list[list[Photograph]]:
    asked = "{train} training, {val} validation and {test} test photographs".format(**sizes)
    groups = []
    for label, animal in enumerate(CLASSES):
        ranked = [photo for photo in survey.photographs if photo.label == label]
        require(
            len(ranked) >= 2 * per_group,
            f"Too few photographs: {asked} need {2 * per_group:,} distinct {animal}s, and there "
            f"are {len(ranked):,} ({survey.unreadable:,} files are unreadable). "
            "Use more photographs or smaller sizes.",
        )
        indoors = chooser.first(per_group, ranked)
        limit = indoors[-1].share if len(indoors) == per_group else 1.0
        outdoors = chooser.first(per_group, (p for p in reversed(ranked) if p.share > limit))
        require(
            len(outdoors) == per_group,
            f"Too few green photographs: {asked} need {per_group:,} distinct {animal}s that are "
            f"greener than the indoor ones, and there are {len(outdoors):,}. "
            "Use more photographs, smaller sizes or a wider hue_range.",
        )
        groups += [indoors, outdoors]
    return groups


def _draw(counts: _Counts, per_group: int, seed: int, correlation: float, alpha: float) -> Dataset:
    """The four groups are stored in turn. Nothing is planted, so `alpha` has no effect."""
    rows = np.arange(4 * per_group).reshape(4, per_group)
    piles: Sequence[np.ndarray] = [splits.shuffled(r, seed, 2, g) for g, r in enumerate(rows)]
    drawn = {}
    # Training comes last, so that its correlation cannot change the other two.
    for split, bias in (
        ("test", splits.UNBIASED),
        ("val", splits.UNBIASED),
        ("train", correlation),
    ):
        label, attribute = splits.arrange(counts[split], bias)
        group = 2 * label + attribute
        drawn[split] = Split(splits.take_in_turn(group, piles), label, attribute)
        piles = [pile[(group == g).sum() :] for g, pile in enumerate(piles)]
    return Dataset(drawn["train"], drawn["val"], drawn["test"], {}, render_as_is, planted=False)
