"""What a model returns, as checked scores and as probabilities."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from scipy import special

from sbias.errors import UserError, require
from sbias.export.program import BATCH_SIZE

_BATCH_PIXELS = 32_000_000  # a batch of large images ends here
_ROUNDING = 1e-3  # of a probability in half precision
_RETURN = "Return logits or probabilities, with a row for each image and a column for each class."


@dataclasses.dataclass(frozen=True, eq=False)
class Scorer:
    """A model of any kind, before its outputs are matched with the data's classes."""

    title: str
    run: Callable[[list[Image.Image]], object]
    names: Sequence[str] = ()  # the model's own, for its scores

    def batches(self, images: Iterable[Image.Image], width: int = 0) -> Iterator[np.ndarray]:
        """Scores as (images, width), in batches. Without a `width`, the first batch sets it."""
        for batch in _copies(images):
            scores = _checked(self.run(batch.copy()), len(batch), self.title)
            width = width or scores.shape[1]
            require(
                scores.shape[1] == width,
                f"The number of scores for an image varies: {self.title} gave {width}, and then "
                f"{scores.shape[1]}. {_RETURN}",
            )
            yield scores


def are_logits(scores: np.ndarray) -> bool:
    return bool(scores.min() < 0 or scores.max() > 1 + _ROUNDING)


def check_lone(scores: np.ndarray, classes: int, title: str) -> None:
    """One number for each image must be a score for the second of two classes."""
    are_classes = (scores == scores.round()).all() and scores.min() >= 0 and scores.max() > 1
    require(
        classes == 2 and not are_classes,
        f"There are {classes} classes, and {title} gives one number for each image, such as "
        f"{scores.max():g}. That must be the logit or probability of the second of two classes. "
        f"Leave out any argmax. {_RETURN}",
    )


def probabilities(scores: np.ndarray, as_logits: bool, title: str) -> np.ndarray:
    """`as_logits` holds for the model, since a few logits can look like probabilities."""
    if scores.shape[1] == 1:
        require(
            as_logits or not are_logits(scores),
            f"The first scores of {title} lay between 0 and 1, and were read as probabilities. "
            "Later ones do not. Return probabilities, or a column for each class.",
        )
        second = special.expit(scores) if as_logits else scores.clip(0, 1)
        return np.hstack([1 - second, second])
    found = special.softmax(scores, 1)
    if not as_logits:  # a sigmoid for each class does not sum to 1
        fits = (scores.min(1) >= 0) & (scores.max(1) > 0)
        found[fits] = scores[fits] / scores[fits].sum(1, keepdims=True)
    return found


def _copies(images: Iterable[Image.Image]) -> Iterator[list[Image.Image]]:
    """In batches. A function may draw on its images, or shrink them in place."""
    batch, pixels = [], 0
    for image in images:
        batch.append(image.convert("RGB"))  # which always copies
        pixels += image.width * image.height
        if len(batch) == BATCH_SIZE or pixels >= _BATCH_PIXELS:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch


def _checked(output: object, count: int, title: str) -> np.ndarray:
    try:
        scores = np.asarray(_numbers(output)).astype(float, casting="same_kind")
    except (ValueError, TypeError):
        raise UserError(
            f"The output of {title} is not an array of numbers: {output!r:.100}\n{_RETURN}"
        ) from None
    shape = scores.shape
    if count == 1 and shape[:1] != (1,):  # after a squeeze()
        scores = scores[None]
    require(
        scores.shape[:1] == (count,)
        and scores.size
        and sum(side > 1 for side in scores.shape[1:]) <= 1,
        f"For {count} images, {title} returned the shape {shape}. {_RETURN}",
    )
    scores = scores.reshape(count, -1)
    # A log-probability may be -inf, and so may a lone logit, of either sign.
    is_sound = ~np.isnan(scores[:, 0]) if scores.shape[1] == 1 else np.isfinite(scores.max(1))
    require(
        is_sound.all(),
        f"The scores of {title} are NaN or infinite for {(~is_sound).sum()} of {count} images, so "
        "they name no class. Check its weights and its preprocessing, or run it in float32.",
    )
    return scores


def _numbers(output: Any) -> Any:
    """Without the wrappers of PyTorch and transformers."""
    if isinstance(output, Mapping):
        output = output.get("logits", output)
    output = getattr(output, "logits", output)
    if hasattr(output, "detach"):  # NumPy cannot read gradients, a GPU or bfloat16
        return output.detach().cpu().float().numpy()
    return list(map(_numbers, output)) if isinstance(output, list | tuple) else output
