"""Train a model without the shortcuts that discover or audit found.

    sbias mitigate[:PRESET] WORKDIR

WORKDIR is that run's, and gives the data and the default preset. Without one, a search comes
first, in data.path or else in the built-in data set that `dataset` names.

smoke  5 seeds of a one-layer CNN, and one round; no download
quick  5 seeds, 3 trials a method and 3 rounds; for your own images on a frozen ResNet-50
paper  the same with 9 trials, 5 rounds, and 500 test images for each edit
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    smoke = preset == "smoke"
    epochs = defaults.by_preset(preset, smoke=2, quick=5, paper=10)
    config = defaults.thesis_config("mitigate", preset, defaults.train_config(epochs, "adam", 1e-3))
    config.seeds = tuple(range(5))
    config.dataset = "color_mnist"
    defaults.add_photographs(config)
    config.data.correlation = 0.9
    config.data.framing = "whole"  # as in the search
    config.data.val_share = 0.2  # these images choose the model, and also search again

    config.model = defaults.backbone_config()
    # "auto": microsoft/resnet-50 for your own images, and the CNN for the built-in digits.
    config.model.backbone = "cnn" if smoke else "auto"
    defaults.add_suspects(config)
    config.rounds = defaults.by_preset(preset, smoke=1, quick=3, paper=5)  # at most
    config.arms = ("group_balanced", "group_dro", "leace")  # for suspects that cannot be edited

    defaults.add_tuning(config, trials=defaults.by_preset(preset, smoke=1, quick=3, paper=9))
    config.train.schedule = "cosine"
    config.tuning.rule = "pooled_group_mean_accuracy"
    config.tuning.rate_factors = (1.0,)
    config.tuning.weight_decays = (1.0, 3.0, 0.3)  # of a linear layer on frozen features
    config.end_to_end_decays = (0.0, 1e-3, 1e-2)  # in their place, if the whole network trains
    if smoke:
        config.model.widths, config.arms = (8,), ("group_balanced",)
    return config
