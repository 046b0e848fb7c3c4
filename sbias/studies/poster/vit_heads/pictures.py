"""Pictures of single attention heads."""

from collections.abc import Mapping, Sequence

import numpy as np

from sbias.core.curves import epochs_axis
from sbias.core.views import Words
from sbias.reporting import figures
from sbias.reporting.page import Picture
from sbias.reporting.results import Row, find
from sbias.studies.poster.vit_heads.learner import SAMPLES
from sbias.studies.poster.vit_heads.rows import head_curves, ranking
from sbias.training.jobs import Outcome

_Runs = Mapping[str, Sequence[Outcome]]  # the seeds of each labelled cell
_FEATURES = {"causal": "Gives the parity (causal)", "spurious": "Gives the colour (spurious)"}
_OWN_FEATURES = {
    "causal": "Gives the label (causal)",
    "spurious": "Follows the attribute (spurious)",
}
_MOST_GROUPS = 6  # in the picture of attention
_DIMMEST = 0.15  # the brightness of a patch that gets no attention


def head_pictures(runs: _Runs, rows: Sequence[Row], words: Words) -> list[Picture]:
    heads = len(ranking(next(iter(runs.values()))[0].record))
    names = [f"head {rank}" for rank in range(1, heads + 1)]
    return [
        _accuracies(runs, rows, names, words),
        _curves(runs, names, words),
        _similarity(runs, names, words),
        _attention(runs, names, words),
    ]


def _chance(runs: _Runs) -> float:
    return 1 / next(iter(runs.values()))[0].job.data.num_classes


def _accuracies(runs: _Runs, rows: Sequence[Row], names: list[str], words: Words) -> Picture:
    spurious = (
        "A head follows the attribute when it gives the class in which that is commonest."
        if words != Words()
        else "A head that ignores the background gives the colour half the time."
    )
    panels = {
        title: {
            name: {
                label: find(rows, f"{feature}_accuracy", heads=f"rank_{rank}", **seeds[0].cell)
                for label, seeds in runs.items()
            }
            for rank, name in enumerate(names, 1)
        }
        for feature, title in (_FEATURES if words == Words() else _OWN_FEATURES).items()
    }
    return Picture(
        "heads",
        "Each head's causal and spurious accuracy",
        f"On {words.unbiased}test {words.example}s at the last epoch; head 1 is the best on "
        f"validation data. {spurious}",
        figures.interval_plot(panels, f"Share of test {words.example}s", {"chance": _chance(runs)}),
        main=True,
    )


def _curves(runs: _Runs, names: list[str], words: Words) -> Picture:
    panels = {}
    for label, seeds in runs.items():
        epochs = epochs_axis(seeds[0])
        for feature in _FEATURES:
            curves = np.stack([head_curves(run.record)[feature] for run in seeds])
            panels[f"{label}, {feature}"] = {
                name: figures.Curve(epochs, curves[..., rank]) for rank, name in enumerate(names)
            }
    return Picture(
        "head_curves",
        "Each head during training",
        f"On {words.unbiased}test {words.example}s. Means with 95% intervals.",
        figures.curve_panels(panels, "Epoch", "Accuracy", columns=2, chance=_chance(runs)),
    )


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
