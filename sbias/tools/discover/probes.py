"""Probes: small classifiers that predict the class from inputs that should not reveal it."""

from collections.abc import Sequence

import numpy as np

from sbias.tools.discover.examples import Examples
from sbias.tools.discover.suspects import PROBE, Estimate, Suspect

# The names in results.json.
FILE_PROPERTIES, THUMBNAIL = "the files' facts", "a 4×4 thumbnail"
BORDER, CORNERS = "the outer border", "the corners"
_MOST_FITTED = 3000
_DISTINCT = 0.625  # a quarter of the way from chance to 100%, which every probe must reach


def object_fills_picture(blocks: np.ndarray, seed: int) -> bool:
    """Whether a probe fails to tell the corners from the centre, as in tissue or aerial views."""
    from sklearn.ensemble import ExtraTreesClassifier

    random = np.random.RandomState(seed)
    halves = []
    for half in np.array_split(random.permutation(len(blocks))[:_MOST_FITTED], 2):
        # Each block comes from another image, or their likeness would reveal the central ones.
        mixed = np.concatenate([blocks[random.permutation(half), :, i] for i in range(4)], -1)
        halves.append((mixed.reshape(2 * len(half), -1), np.arange(2 * len(half)) % 2))
    trees = ExtraTreesClassifier(40, min_samples_leaf=3, random_state=seed).fit(*halves[0])
    return bool(trees.score(*halves[1]) < _DISTINCT)


def probe(
    name: str,
    inputs: np.ndarray,
    examples: Examples,
    class_names: Sequence[str],
    seed: int,
    in_content: bool = False,
) -> Suspect:
    """Randomised trees, fitted on one half's training images, predict for the other half."""
    from sklearn.ensemble import ExtraTreesClassifier

    chances = np.zeros((len(inputs), examples.classes), np.float32)
    for half in (0, 1):
        own = examples.half == half
        others = np.flatnonzero(examples.training & ~own)
        fitted = np.random.RandomState(seed).permutation(others)[:_MOST_FITTED]
        trees = ExtraTreesClassifier(
            40, min_samples_leaf=3, class_weight="balanced", random_state=seed
        ).fit(inputs[fitted], examples.label[fitted])
        chances[np.ix_(own, trees.classes_)] = trees.predict_proba(inputs[own])
    guess = chances.argmax(1)
    return Suspect(
        PROBE,
        name,
        guess,
        [f"like {each}" for each in class_names],
        alignment=np.where(guess == examples.label, 1, -1),
        conflict=1 - chances[np.arange(len(guess)), examples.label],
        accuracy_alone=Estimate(*examples.balanced(guess == examples.label, examples.training)),
        in_content=in_content,
        guess=guess,
    )
