"""Pictures of single attention heads."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from sbias.core.builders import Labelled, View, by, cross
from sbias.core.curves import epochs_axis
from sbias.core.findings import Curves
from sbias.core.views import Words
from sbias.reporting import figures
from sbias.reporting.page import Picture
from sbias.studies.poster.vit_heads.learner import SAMPLES
from sbias.studies.poster.vit_heads.rows import head_curves, ranking
from sbias.training.jobs import Outcome

_Runs = Mapping[str, Sequence[Outcome]]  # the seeds of each labelled cell
_MOST_GROUPS = 6  # in the picture of attention
_DIMMEST = 0.15  # the brightness of a patch that gets no attention


def head_pictures(view: View, cells: Labelled, words: Words) -> list[Picture]:
    runs = {label: view.runs(cell) for label, cell in cells.items()}
    ranks = range(1, len(ranking(view.outcomes[0].record)) + 1)
    names, test = [f"head {rank}" for rank in ranks], f"{words.unbiased}test {words.example}s"
    features = {
        "causal_accuracy": "Predicts the label (causal)",
        "spurious_accuracy": f"Follows the {words.attribute} (spurious)",
    }
    accuracies = view.intervals(
        "heads",
        "Each head's causal and spurious accuracy",
        f"On {test} at the last epoch; head 1 is the best on validation data. A head follows the "
        f"{words.attribute} when it predicts the class that usually comes with it.",
        panels=by("metric", features),
        lines={f"head {rank}": {"heads": f"rank_{rank}"} for rank in ranks},
        colours=cells,
        axis=f"Share of test {words.example}s",
    )
    curves = dataclasses.replace(view, curves_of=_each_head).curves(
        "head_curves",
        "Each head during training",
        f"On {test}.",
        panels=cross(cells, by("split", ("causal", "spurious"))),
        lines=by("metric", names),
        axes=("Epoch", "Accuracy"),
        main=False,
        columns=2,
    )
    return [accuracies, curves, _similarity(runs, names, words), _attention(runs, names, words)]


def _each_head(run: Outcome) -> Curves:
    """Keyed by "causal" or "spurious" in place of the split, and by the head's name."""
    y = {
        (feature, f"head {rank}"): curve
        for feature, curves in head_curves(run.record).items()
        for rank, curve in enumerate(curves.T, 1)
    }
    return Curves(epochs_axis(run), y)


def _similarity(runs: _Runs, names: list[str], words: Words) -> Picture:
    panels = {}
    for label, seeds in runs.items():
        ranked = [
            run.record.last["similarity"][np.ix_(ranking(run.record), ranking(run.record))]
            for run in seeds
            if not run.diverged
        ]
        panels[label] = np.mean(ranked or [np.full((len(names),) * 2, np.nan)], 0)
    darkest = max(np.nan_to_num(np.triu(matrix, 1)).max() for matrix in panels.values())
    return Picture(
        "similarity",
        "How alike the heads' input gradients are",
        "The squared cosine between two heads' gradients at a token, averaged over tokens, test "
        f"{words.example}s and seeds, at the last epoch. The loss pushes it to 0 off the diagonal.",
        figures.heatmap(panels, names, names, ".3f", 0.0, 1.5 * darkest or 1.0),
        main=True,
    )


def _attention(runs: _Runs, names: list[str], words: Words) -> Picture:
    first = next(iter(runs.values()))[0]
    data, pool = first.job.data, first.job.pool
    sample = data.test.take(slice(SAMPLES))
    groups = data.group(sample)
    shown = np.unique(groups, return_index=True)[1][:_MOST_GROUPS]
    images = np.asarray(data.images(pool, sample.take(shown)))
    grid = {"input": dict.fromkeys(runs, images)}
    for rank, name in enumerate(names):
        grid[name] = {}
        for label, (run, *_) in runs.items():
            attention = run.record.last["attention"][shown, ranking(run.record)[rank]]
            grid[name][label] = _lit(images, attention)
    return Picture(
        "attention",
        "What each head looks at",
        f"Seed {first.seed} at the last epoch, on the first test {words.example} of each group. "
        "A patch is as bright as the class token's attention to it, relative to the patch that "
        "gets most.",
        figures.sample_grid(grid),
        main=True,
    )


def _lit(images: np.ndarray, attention: np.ndarray) -> np.ndarray:
    patches = np.nan_to_num(attention[:, 1:])
    relative = patches / np.maximum(patches.max(1, keepdims=True), 1e-30)
    height, width = images.shape[1:3]
    patch = round((height * width / patches.shape[1]) ** 0.5)
    light = np.kron(relative.reshape(-1, height // patch, width // patch), np.ones((patch, patch)))
    return images * (_DIMMEST + (1 - _DIMMEST) * light[..., None])
