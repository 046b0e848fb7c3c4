"""Columns that cannot be shortcuts, although they correlate with the class or with the errors."""

import numpy as np
import pandas as pd

from sbias.data.own.values import words
from sbias.data.source import Source
from sbias.tools.discover.attributes import numbers_in
from sbias.tools.discover.examples import Examples

_ROW = {"id", "idx", "index", "row", "unnamed"}
_LABEL = {"label", "labels", "class", "classes", "target", "category", "truth", "gt", "y"}
_OUTPUT = {
    *("pred", "preds", "predicted", "prediction", "predictions", "answer", "logit", "logits"),
    *("prob", "probs", "proba", "probability", "probabilities", "softmax", "confidence", "correct"),
}
_OUTPUT_ALONE = {"loss", "error", "entropy", "conf", "wrong"}  # whole headers: not hair_loss
_FEWEST_SCORES = 10  # distinct values; with fewer, it may be an attribute that the model uses


def of_column(name: str, cells: pd.Series, examples: Examples, source: Source) -> str:
    """Why the column is excluded, or ""."""
    header = words(name)
    if cells.is_unique and (set(header[-1:]) & _ROW or not any(map(str.isalnum, name))):
        return "Not tested: the column is a row number."
    if set(header) & {*_LABEL, *words(source.label_title)} and _has_one_class_each(cells, examples):
        return "Not tested: the column is another name for the label."
    if source.predictions is None:
        return ""
    if set(header) & _OUTPUT or "".join(header) in _OUTPUT_ALONE:
        return "Not tested: the column is named like a model's output. If it is not one, rename it."
    return "Not tested: the column is the model's own score." if _is_score(cells, examples) else ""


def of_folders(folders: pd.Series, examples: Examples) -> str:
    is_filing = _has_one_class_each(folders, examples)
    return (
        "Not tested: no folder mixes classes, so it only restates the label." if is_filing else ""
    )


def _has_one_class_each(cells: pd.Series, examples: Examples) -> bool:
    value, distinct = pd.factorize(cells, use_na_sentinel=False)
    return len(np.unique(value * examples.classes + examples.label)) == len(distinct)


def _is_score(cells: pd.Series, examples: Examples) -> bool:
    """Whether a probability over one half, or a logit over 0, always means the same prediction."""
    scores = numbers_in(cells[examples.scored])
    prediction = examples.prediction[examples.scored]
    if not np.isfinite(scores).all() or len(np.unique(scores)) <= _FEWEST_SCORES:
        return False
    is_logit = scores.min() < 0
    predicted = prediction[scores > (0 if is_logit else 0.5)]
    if not (is_logit or scores.max() <= 1) or len(np.unique(predicted)) != 1:
        return False
    return bool(len(predicted) >= (prediction == predicted[0]).sum() / 2)
