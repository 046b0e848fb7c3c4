"""Does a network survive more levels of pruning if it was trained on biased data?

    python -m sbias.main --config=configs/simplicity.py[:PRESET]

smoke  2 seeds, 2 levels and a narrow CNN on a few hundred digits; seconds
quick  5 seeds, 10 levels of per-layer pruning, 3 epochs on at most 3,072 examples, photographs of
       32×32; about 3 minutes on two cores
paper  5 seeds, up to 12 levels of three kinds of pruning, each trained until it settles; about an
       hour on two cores
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    epochs = defaults.by_preset(preset, smoke=2, quick=3, paper=60)
    # Short runs need a high rate to fit at all. At that rate, long ones jitter by a point.
    train = defaults.train_config(epochs, "adam", 3e-3 if preset == "paper" else 1e-2)
    config = defaults.thesis_config("simplicity", preset, train)
    defaults.add_photographs(config)
    defaults.add_looks(config)
    config.datasets = ("color_mnist", "two_bin_mnist", "cats_and_dogs")
    config.train.curve_examples = 4096 if preset == "paper" else 512
    config.train.curve_test_examples = 256  # behind each point of a curve; 0: all
    # A level ends after this many epochs without a rise of training accuracy. 0: it never does.
    config.train.patience = 4 if preset == "paper" else 0
    config.pruning = ConfigDict()
    config.pruning.factor = 0.5  # p, the share of the remaining weights that a level removes
    config.pruning.levels = defaults.by_preset(preset, smoke=2, quick=10, paper=12)
    config.pruning.scopes = defaults.by_preset(
        preset,
        smoke=("global", "layer"),
        quick=("layer",),
        paper=("spare_readout", "global", "layer"),
    )
    config.pruning.rewind_step = 0  # 0: the initial weights
    config.pruning.until_failure = preset == "paper"  # a seed's first failed level is its last
    config.fitted = 0.99 if preset == "paper" else 0.9  # the least accuracy of a dense network
    config.delta = 1.0  # δ, in points of training accuracy
    config.photo_delta = 15.0  # δ for Cats and Dogs
    if preset == "smoke":
        config.datasets = ("color_mnist",)
        config.model.widths = (8, 8)
    if preset == "quick":
        config.data.max_train, config.data.max_test = 3072, 512
        config.data.photo_size, config.train.photo_epoch_factor = 32, 12
    return config
