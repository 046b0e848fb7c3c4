"""Find a shortcut (spurious correlation) that nobody labelled in your images.

    sbias discover[:PRESET] photos/

Without data.path, it searches the built-in data set in `dataset`, with the attribute hidden.

smoke  5 seeds, an untrained CNN on at most 1,000 training images, regions from pixels; no download
quick  5 seeds; for your own images ResNet-50, DINOv2 for regions, and SigLIP for names
paper  9 seeds, 10 folds, and 500 images for each edit
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    smoke = preset == "smoke"
    config = defaults.base_config("discover", preset)
    config.seeds = tuple(range(defaults.by_preset(preset, smoke=5, quick=5, paper=9)))
    config.dataset = "color_mnist"
    config.data = defaults.data_config(preset)
    if smoke:
        config.data.max_train = 1000  # fewer would hold too few of a rare group
    config.data.correlation = 0.9
    config.data.alpha = 1.0
    defaults.add_own_data(config)
    config.data.framing = "whole"  # a backbone's central crop would hide a tag at the edge

    config.model = defaults.backbone_config()
    # "auto": microsoft/resnet-50 for your own images, and the CNN for the built-in digits.
    # "regions": the ViT that finds regions, so that one pass over your images gives both.
    config.model.backbone = "cnn" if smoke else "auto"
    defaults.add_own_model(config)
    defaults.add_search(config)
    return config
