"""Do evolutionary heads escape the background shortcut, and is it the evolution that helps?

    python -m sbias.main --config=configs/evo_heads.py[:PRESET]

smoke  2 seeds and 2 epochs on a few hundred digits; seconds
quick  5 seeds of 4 arms, k = 100, 20 epochs; about 2 minutes on two cores
paper  5 seeds of 5 arms, k = 10, 100 and 500, 500 epochs; about 3 hours on two cores
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    epochs = defaults.by_preset(preset, smoke=2, quick=20, paper=500)
    config = defaults.thesis_config(
        "evo_heads", preset, defaults.train_config(epochs, "adam", 1e-6)
    )
    defaults.add_looks(config)
    config.train.erm_learning_rate = 1e-3
    config.dataset = "color_mnist"
    config.data.test_on_unused = False  # also test on the training digits that a seed leaves out
    # An arm may also be your own selection rule, as file.py:name; see docs/own_functions.md.
    config.arms = ("evolution", "random_survivors", "frozen_trunk", "erm")
    config.k = (100,)
    if preset == "paper":
        config.arms = ("evolution", "random_survivors", "no_evolution", "frozen_trunk", "erm")
        config.k = (10, 100, 500)
    config.heads = ConfigDict()
    config.heads.features = 64  # the outputs of W
    config.heads.scale = 1.0  # the standard deviation of the first heads
    config.heads.drop_share = 0.8
    config.heads.noise_variance = 0.2
    config.heads.temperature = 1.0  # below 1, better survivors have more offspring
    return config
