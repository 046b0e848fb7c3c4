"""Rank mitigation methods under the same seeds, tuning budget and selection rule.

    sbias compare[:PRESET] [metadata.csv]

smoke  2 seeds of 3 methods, with a one-layer CNN on a few hundred digits; under 30 seconds
quick  5 seeds and 2 trials of 15 methods on Color MNIST at 0.99; up to 5 minutes on two cores
paper  5 seeds and 6 trials of 18 on Color and Two-bin MNIST at 1 and 0.99; hours on two cores
"""

from ml_collections import ConfigDict

from sbias import defaults

METHODS = (
    "erm",
    "class_balanced",
    "group_balanced",
    "group_dro",
    "jtt",
    "lff",
    "afr",
    "dfr",
    "spectral_decoupling",
    "irm",
    "vrex",
    "divdis",
    "leace",
    "distrust",
    "validation_only",
    "both_sets",
    "evolution",
    "vit_head_selection",
)


def get_config(preset: str = "quick") -> ConfigDict:
    config = defaults.compare_config(preset)
    config.arms = METHODS  # names, or path/to/file.py:NAME for a method of your own

    if preset == "quick":  # each method costs a compilation
        config.arms = tuple(arm for arm in METHODS if arm not in ("afr", "leace", "distrust"))
    if preset == "smoke":
        config.arms = ("validation_only", "both_sets", "group_dro")  # one compiled program
        config.model.widths = (8,)
    return config
