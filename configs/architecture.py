"""Does the architecture decide which signal is learned, and can a search find one that resists?

    python -m sbias.main --config=configs/architecture.py[:PRESET]

smoke  2 seeds, 2 tiny networks and 2 epochs on a few hundred digits; under 30 seconds
quick  5 seeds, each with 4 networks of 8, 5 epochs on 1,024 digits; about 4 minutes on two cores
paper  6 seeds, each with 20 networks of 504, 10 epochs on 1,024 digits; about an hour on two cores
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    epochs = defaults.by_preset(preset, smoke=2, quick=5, paper=10)
    config = defaults.thesis_config(
        "architecture", preset, defaults.train_config(epochs, "adam", 3e-3)
    )
    del config.model, config.data.alpha  # `space` and `alphas` take their places
    config.data.max_train = 512 if preset == "smoke" else 1024
    config.train.curve_examples = 128
    config.datasets = ("color_mnist", "shape_mnist")  # the biases that the search sees
    config.held_out = "texture_mnist"  # and the one that it does not; "": none
    config.alphas = (0.002, 0.005, 0.015, 0.04, 0.125, 0.35, 1.0)  # 3 of them are trained
    # The validation accuracy without a bias that a network needs to be kept.
    config.learned = defaults.by_preset(preset, smoke=0.0, quick=0.9, paper=0.95)

    config.space = ConfigDict()
    config.space.family = ("cnn", "vit")
    config.space.depth = (1, 2, 3, 4)
    config.space.width = (4, 8, 16)  # of a CNN's first layer, and half of a ViT's
    config.space.downsample = ("stride", "max_pool")
    config.space.readout = ("flatten", "average")
    config.space.norm = ("none", "batch", "layer")
    config.space.activation = ("relu", "gelu", "tanh")
    config.space.patch = (7, 14)
    config.space.heads = (1, 2, 4)

    # Each seed is a whole search.
    config.search = ConfigDict()
    config.search.budget = defaults.by_preset(preset, smoke=2, quick=4, paper=20)  # networks
    config.search.start = defaults.by_preset(preset, smoke=1, quick=2, paper=8)  # drawn at random
    config.search.fresh_seeds = 2 if preset == "paper" else 1  # to test each winner

    if preset == "paper":
        config.seeds = tuple(range(6))
    else:  # a small space, since compiling a network takes longer than training it
        config.space.update(family=("cnn",), depth=(2, 3), downsample=("stride",))
        config.space.update(width=(16,), norm=("none", "batch"), activation=("relu",))
        config.data.max_test = 199  # as many as validate, so that each network compiles once
    if preset == "smoke":
        config.space.update(readout=("flatten",), norm=("none",))
        config.datasets, config.alphas = ("color_mnist",), (1 / 16, 1 / 4, 1.0)
    return config
