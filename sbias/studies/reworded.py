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
}


def in_todays_words(rule: str) -> str:
    for earlier, today in _REWORDED.items():
        rule = rule.replace(earlier, today)
    return rule
