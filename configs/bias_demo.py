"""Does a CNN learn the background instead of the object when both predict the label?

    python -m sbias.main --config=configs/bias_demo.py[:PRESET]

smoke  2 seeds and 2 epochs on a few hundred digits; seconds
quick  5 seeds, 10 epochs; about 2 minutes on two cores, and 4 with full MNIST and photographs
paper  10 seeds, 20 epochs; about 15 minutes on two cores with full MNIST and photographs
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    epochs = defaults.by_preset(preset, smoke=2, quick=10, paper=20)
    config = defaults.thesis_config("bias_demo", preset, defaults.train_config(epochs, "sgd", 0.01))
    defaults.add_photographs(config)
    defaults.add_looks(config)
    config.datasets = ("color_mnist", "shape_mnist", "texture_mnist", "two_bin_mnist")
    if preset != "smoke":
        config.datasets += ("cats_and_dogs",)
    if preset == "paper":
        config.seeds = tuple(range(10))
    return config
