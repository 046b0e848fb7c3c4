"""Probes: small classifiers that predict the class from inputs that should not reveal it."""

from collections.abc import Sequence

import numpy as np

from sbias.tools.discover.examples import Examples
from sbias.tools.discover.suspects import PROBE, Estimate, Suspect

# The names in results.json.
FILE_PROPERTIES, THUMBNAIL = "the files' facts", "a 4×4 thumbnail"
BORDER, CORNERS = "the outer border", "the corners"
_MOST_FITTED = 3000


def probe(
    name: str, inputs: np.ndarray, examples: Examples, class_names: Sequence[str], seed: int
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
        in_content=name == THUMBNAIL,
        guess=guess,
    )
