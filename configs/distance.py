"""Does a network that learns the bias stay closer to its initial weights?

    python -m sbias.main --config=configs/distance.py[:PRESET]

smoke  two CNNs, 2 seeds and 2 epochs on a few hundred digits; seconds
quick  the four CNNs, 5 seeds, 6 epochs; about 4 minutes on two cores
paper  the CNNs and both ResNets, 5 seeds, 20 epochs; hours on a CPU, and 16 GB of checkpoints
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    epochs = defaults.by_preset(preset, smoke=2, quick=6, paper=20)
    config = defaults.thesis_config("distance", preset, defaults.train_config(epochs, "sgd", 0.03))
    config.datasets = ("color_mnist", "shape_mnist", "texture_mnist")
    cnns = ("conv-1", "conv-2", "conv-3", "conv-4")
    config.models = defaults.by_preset(
        preset, smoke=cnns[:2], quick=cnns, paper=(*cnns, "resnet-18", "resnet-34")
    )
    config.model.widths = (16, 32, 64, 64)  # conv-k has the first k

    # Outside the paper preset, ResNets that are added to `models` train briefly.
    brief = preset != "paper"
    config.resnet = ConfigDict()
    config.resnet.width = 64
    config.resnet.learning_rate = 0.01
    config.resnet.steps = 40 if brief else 0  # 0: train.epochs
    config.resnet.max_train = 256 if brief else 0  # 0: as many as the CNNs have
    config.resnet.max_val = 64 if brief else 0
    config.resnet.max_test = 256 if brief else 0
    return config
