"""How much do a few unbiased examples help, when all the training data is biased?

    python -m sbias.main --config=configs/few_labels.py[:PRESET]

smoke  2 seeds and 2 epochs on a few hundred digits; seconds
quick  5 seeds on Color and Two-bin MNIST, two label counts; about 3 minutes on two cores
paper  5 seeds on four fixed and two jittered biases, five label counts
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    epochs = defaults.by_preset(preset, smoke=2, quick=3, paper=3)
    config = defaults.thesis_config(
        "few_labels", preset, defaults.train_config(epochs, "adam", 1e-3)
    )
    fixed = ("color_mnist", "two_bin_mnist", "texture_mnist", "shape_mnist")
    datasets = (*fixed, "jittered_texture_mnist", "jittered_shape_mnist")
    config.datasets = datasets[: defaults.by_preset(preset, smoke=1, quick=2, paper=6)]
    config.arms = ("distrust", "val_only", "both_sets", "random_inputs", "erm", "unbiased")
    if preset == "paper":
        config.arms += ("spectrum", "random_spectrum")
    config.labels = (12, 24, 48, 100, 199) if preset == "paper" else (24, 199)
    config.significance = 0.05  # an input is erased if its p-value is below this
    config.develop = False  # True: unused training digits stand in for the test set
    if preset == "smoke":
        config.model.widths = (8,)
    return config
