"""The audit's pictures of images and curves. None is `main`: publishing must not copy images."""

from collections.abc import Callable, Sequence
from pathlib import PurePath

import numpy as np

from sbias.core import views
from sbias.core.curves import SPLITS
from sbias.core.findings import Curves
from sbias.data.dataset import Dataset
from sbias.data.source import Source
from sbias.reporting import figures
from sbias.reporting.page import Picture
from sbias.tools.audit.mistakes import Mistake
from sbias.training.jobs import Outcome

_HEAT = np.array([1.0, 0.35, 0.0])
_LONGEST_NAME = 16  # that fits under an image


def samples(source: Source, data: Dataset) -> Picture:
    rows = {
        split: views.group_samples(data, source.pool, source.group_names, split, each=2)
        for split in ("train", "test")
        if getattr(data, split).size
    }
    return views.samples_picture(
        rows,
        source.group_names,
        "As the first seed sees them." if source.predictions is None else "",
    )


def curves(
    curves_of: Callable[[Outcome], Curves], runs: Sequence[Outcome], chance: float
) -> Picture:
    lines = {split: views.seed_curve(curves_of, runs, split) for split in SPLITS}
    return Picture(
        "curves",
        "Learning curves",
        "Means, with 95% intervals over seeds. The audit examines the last epoch.",
        figures.curve_panels({"ERM": lines}, "Epoch", "Accuracy", chance=chance),
    )


def mistakes(source: Source, group: str, found: Sequence[Mistake]) -> Picture:
    images, maps, names = {}, {}, {}
    for number, mistake in enumerate(found, 1):
        assert mistake.image is not None
        called = f"{number}. {prediction_text(source, mistake)}"
        images[called] = mistake.image[None]
        if len(source.files):
            names[called] = _shortened(PurePath(source.files[mistake.row]).name)
        if mistake.saliency is None:
            continue
        peak = max(mistake.saliency.max(), 0)
        heat = 0.8 * mistake.saliency.clip(0)[..., None] / (peak or 1)
        grey = 0.15 + 0.7 * mistake.image.mean(-1, keepdims=True)
        maps[f"{number}. peak {peak:.2g} logits"] = ((1 - heat) * grey + heat * _HEAT)[None]
    rows, caption = {"Image": images}, "Above each image is the model's prediction."
    if maps:
        rows["Saliency"] = maps
        caption += (
            " Orange marks the regions that support the wrong prediction: covering them with the "
            "average test image weakens it most. Each map has its own scale. Orange away from the "
            "object hints at a shortcut, but plays no part in the verdict."
        )
    return Picture("mistakes", f"Mistakes on {group}", caption, figures.sample_grid(rows, names))


def prediction_text(source: Source, mistake: Mistake) -> str:
    name = f"“{source.predicted_names[mistake.prediction]}”"
    return name if mistake.confidence is None else f"{name}, {mistake.confidence:.0%}"


def _shortened(name: str) -> str:
    """Files of one folder mostly differ at the end."""
    return name if len(name) <= _LONGEST_NAME else f"…{name[1 - _LONGEST_NAME :]}"
