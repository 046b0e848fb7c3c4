"""Do shallower CNNs learn the digit instead of the bias more often than deeper ones?

    python -m sbias.main --config=configs/depth.py[:PRESET]

smoke  4 cells, 2 seeds and 2 epochs on a few hundred digits; seconds
quick  the 48 cells, 5 seeds, 4 epochs on 2,048 digits; about 3 minutes on two cores
paper  the 48 cells and the sensitivity study, 10 seeds, 20 epochs; about 90 minutes on two cores
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    epochs = defaults.by_preset(preset, smoke=2, quick=4, paper=20)
    config = defaults.thesis_config("depth", preset, defaults.train_config(epochs, "sgd", 0.01))
    config.datasets = ("color_mnist", "shape_mnist", "texture_mnist")
    # The thesis's four, and for `paper` also those between, where our networks take the shortcut.
    between = (0.025, 0.05, 0.1, 0.2) if preset == "paper" else (0.05,)
    config.alphas = (0.01, *between, 0.5, 1.0)
    config.fitted = 0.99 if preset == "paper" else 0.9  # the least accuracy of a compared network
    del config.data.alpha
    config.models = ("conv-1", "conv-2", "conv-3", "conv-4")
    config.model.widths = (16, 32, 64, 64)  # conv-k has the first k

    # Each factor repeats the judged cells with that one setting switched to its other value.
    config.sensitivity = ConfigDict()
    factors = ("readout", "downsample", "batch_norm", "optimizer")
    config.sensitivity.factors = factors if preset == "paper" else ()
    config.sensitivity.learning_rate = 1e-3  # of the optimiser that `train` does not use

    if preset == "smoke":
        config.datasets, config.alphas = ("color_mnist",), (0.01, 1.0)
        config.models = ("conv-1", "conv-4")
    if preset == "quick":
        config.data.max_train, config.data.max_test = 2048, 512
    if preset == "paper":
        config.seeds = tuple(range(10))
    return config
