"""Do a ViT's heads split the digit from its background, and does the diversity loss help them to?

    python -m sbias.main --config=configs/vit_heads.py[:PRESET]

smoke  2 seeds and 2 epochs of a one-block ViT on a few hundred digits; under 30 seconds
quick  5 seeds, correlation 0.9, 8,000 digits; about 4 minutes on two cores
paper  5 seeds, 3 correlations × 4 values of λ, and the poster's formula, on 50,000 digits;
       about 90 minutes on two cores
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    config = defaults.base_config("vit_heads", preset)
    defaults.add_looks(config)
    # The first correlation and the first λ carry the verdicts. λ = 0 always runs as the control.
    config.correlations = (0.99, 0.9, 0.8) if preset == "paper" else (0.9,)
    config.weights = (6.25, 0.625, 62.5) if preset == "paper" else (6.25,)
    config.ceiling = True  # also trains without the bias

    config.data = defaults.data_config(preset)
    if preset == "quick":
        config.data.max_train, config.data.max_test = 8000, 2000
    # P(blue | even) = correlation + offset, and P(blue | odd) = 1 - correlation + offset.
    config.data.blue_offset = 0.0
    config.data.box_left = (0.5, 0.5)  # P(left | even) and P(left | odd)
    config.data.cifar = ""  # CIFAR-10's folder, for dominoes in place of CI-MNIST
    defaults.add_own_data(config)

    config.model = ConfigDict()
    config.model.depth = 1 if preset == "smoke" else 2
    config.model.width = 32
    config.model.heads = 4
    config.model.head_dim = 0  # 0: width / heads
    config.model.mlp_width = 0  # 0: 2 × width
    config.model.patch = 8
    config.model.last_residual = False
    config.model.exact_gelu = False  # the follow-up's code has True

    config.heads = ConfigDict()
    config.heads.layer = -1  # where the loss applies and heads are selected
    config.heads.exhaustive_up_to = 6  # with more heads, the search for a subset is greedy

    config.loss = ConfigDict()
    config.loss.normalise = True  # the poster's formula has False
    config.loss.top = "logit"  # the poster's formula has "probability"
    config.loss.exact_cosine = False  # the follow-up's code has True
    # λ of one more arm, in the poster's formula; 0: none. Chosen on another seed's validation data.
    config.loss.poster_weight = 1e5 if preset == "paper" else 0.0

    epochs = defaults.by_preset(preset, smoke=2, quick=20, paper=30)
    config.train = defaults.train_config(epochs, "adam", 1e-3)
    config.train.other_learning_rate = 0.0  # repeats λ = 0 and the first λ at this rate; 0: none
    return config
