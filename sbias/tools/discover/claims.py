"""The search's one claim: whether the data holds a shortcut."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sbias.data.source import Source
from sbias.reporting.results import OURS, Claim, Results
from sbias.tools import gaps
from sbias.tools.discover import sentences
from sbias.tools.discover.examples import TRAIN
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.rules import CLEARED, FOUND, MIN_SLICE_GAP, ShortcutTest
from sbias.tools.discover.slices import PARTNERS

_RULE = (
    "A column or an image property is a shortcut if it is correlated with the class, and the model "
    "loses at least 5 points of accuracy on bias-conflicting images. A probe finds a shortcut if "
    "its accuracy is at least halfway from chance to the model's. File properties or corners that "
    "identify one class of many also count. A slice is a shortcut if the model loses 20 points on "
    "it, its attribute is typical of another class, and its images are neither mislabelled nor "
    "just hard. Each suspect is chosen on one half of the images and measured on the other. "
    "Intervals are widened for the number of suspects (Bonferroni, 5% in all), and a suspect gets "
    "the verdict of most seeds. “No shortcut found” needs every suspect to be cleared."
)


def claim(source: Source, test: ShortcutTest, ranked: Sequence[Result]) -> Claim:
    """`test` is the first seed's."""
    obstacles, examples = test.obstacles(), test.examples
    if source.predictions is not None and (examples.split[examples.scored] == TRAIN).all():
        obstacles.append("Only training rows have predictions, and a model can memorise those.")
    all_cleared = f"all {len(ranked)} suspects are cleared"
    if len(ranked) == 1:
        all_cleared = "the only suspect is cleared"

    if not ranked:
        answer, finding, details = gaps.UNSETTLED, "the data has no suspect to test.", obstacles
    elif ranked[0].verdict == FOUND:
        answer, finding = gaps.FOUND, sentences.finding(source, ranked[0])
        details = [ranked[0].reason]
    elif ranked[0].verdict != CLEARED:
        answer, finding = gaps.UNSETTLED, sentences.finding(source, ranked[0])
        details = [ranked[0].reason, *obstacles]
    elif obstacles:
        answer, finding = gaps.UNSETTLED, f"{all_cleared}, but the evidence is weak."
        details = obstacles
    else:
        answer, finding, details = gaps.NONE_FOUND, f"{all_cleared}.", _not_searched(source, test)
    statement = f"Does {source.title} hold a shortcut?"
    return gaps.shortcut_claim(statement, answer, " ".join([finding, *details]), _RULE)


def _not_searched(source: Source, test: ShortcutTest) -> list[str]:
    limits = []
    if test.examples.features is not None and test.examples.classes > PARTNERS + 1:
        limits.append(
            f"Slices were sought between each class and the {PARTNERS} most confused with it."
        )
    if not source.has_pixels:
        limits.append("The data has no images, so borders and image properties were not tested.")
    return limits


def as_primary(claim: Claim, suspects: Sequence[Mapping[str, Any]]) -> Claim:
    """Adds the first suspect's gap, if it has one. `suspects` are as results.json lists them."""
    effect = f"+{100 * gaps.MIN_GAP:g} points, and +{100 * MIN_SLICE_GAP:g} for a slice"
    claim = dataclasses.replace(claim, origin=OURS, primary=True, smallest_effect=effect)
    first = suspects[0] if suspects else {}
    figures = [first.get("gap"), *(first.get("gap_interval") or ()), first.get("accuracy_with")]
    if len(figures) < 4 or not np.isfinite(np.array(figures, float)).all():
        return claim
    size, low, high, elsewhere = 100 * np.array(figures)
    figure = f"{size:+.1f} points [{low:+.1f}, {high:+.1f}]"
    return dataclasses.replace(claim, figure=figure, control=f"other images {elsewhere:.1f}%")


def judge_again(stored: Results) -> list[Claim]:
    """The verdict needs the images, so the stored one stands."""
    return [as_primary(claim, stored.suspects or []) for claim in stored.claims]
