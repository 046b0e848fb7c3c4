"""Earlier wordings of the primary claims' rules.

A stored run whose rule differs from today's is marked as judged under a later rule. A rule that
was only reworded is the same rule, so add its earlier phrase here.
"""

_REWORDED = {
    "the maximum over heads and epochs": "the best test accuracy of any head at any epoch",
    "With head and epoch chosen on validation data, the paired interval is": (
        "With head and epoch chosen on validation data, the paired interval of the gain in test "
        "accuracy is"
    ),
    "s(biased) − s(unbiased)": "the levels survived, biased minus unbiased,",
    "an s of the side": "a count on the side",
    "the unbiased distance over the biased one": "the distance ratio (unbiased / biased)",
    "a head gives the": "a head predicts the",
    "the labels alone and unbiased training": (
        "training only on the unbiased examples and the unbiased control"
    ),
    "For the cure with the best mean validation figure, the paired interval of the gain in "
    "worst-group test accuracy over plain training is": (
        "The method with the best mean validation score is compared with ERM, or else with "
        "class-balanced training. The paired interval of its gain in worst-group test accuracy is"
    ),
    (
        "Each suspect is measured on images that did not suggest it, with intervals that are "
        "widened for the number tried (Bonferroni, 5% in all). A column or property is found if "
        "it goes with the class and the model loses at least 5 points where the two disagree. A "
        "probe is found if it has half of the model's margin over chance, and so are files or "
        "corners that give one class of many away. A slice is found if the model loses 20 points "
        "on it, its trait is typical of another class, and its images are neither mislabelled nor "
        "just hard. Each verdict is that of most seeds. No shortcut is found only if all are "
        "cleared."
    ): (
        "A column or an image property is a shortcut if it is correlated with the class, and the "
        "model loses at least 5 points of accuracy on bias-conflicting images. A probe finds a "
        "shortcut if its accuracy is at least halfway from chance to the model's. File properties "
        "or corners that identify one class of many also count. A slice is a shortcut if the "
        "model loses 20 points on it, its attribute is typical of another class, and its images "
        "are neither mislabelled nor just hard. Each suspect is chosen on one half of the images "
        "and measured on the other. Intervals are widened for the number of suspects (Bonferroni, "
        "5% in all), and a suspect gets the verdict of most seeds. “No shortcut found” needs "
        "every suspect to be cleared."
    ),
}


def in_todays_words(rule: str) -> str:
    for earlier, today in _REWORDED.items():
        rule = rule.replace(earlier, today)
    return rule
