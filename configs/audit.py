"""Test whether a model relies on an attribute that you have labelled.

    sbias audit[:PRESET] metadata.csv

Without data.path, it audits the built-in data set that `dataset` names. With model.path, it runs
your model and trains nothing.

smoke  2 seeds and 2 epochs of a one-layer CNN on a few hundred digits; seconds
quick  5 seeds, 10 epochs; about a minute of CPU time for Color MNIST
paper  10 seeds, 30 epochs; six times the training
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    epochs = defaults.by_preset(preset, smoke=2, quick=10, paper=30)
    config = defaults.thesis_config("audit", preset, defaults.train_config(epochs, "adam", 1e-3))
    defaults.add_photographs(config)
    config.dataset = "color_mnist"
    config.model = defaults.backbone_config()
    defaults.add_own_model(config)
    defaults.add_search(config)
    # A hypothesis that has no column; see docs/studies/audit.md.
    config.suspect.box = ()  # left, top, right and bottom, as shares of the image
    config.suspect.examples = ()  # about five files that show it
    config.suspect.words = ""  # such as "a ruler"
    config.refit_l2 = 0.01  # of the attribute's probe and of the refitted last layer
    config.control = False  # also train an unbiased control, and measure the same gap on it
    if preset == "smoke":
        config.model.widths = (8,)
    if preset == "paper":
        config.seeds = tuple(range(10))
    return config
