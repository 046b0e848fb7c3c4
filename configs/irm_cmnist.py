"""Does sbias reproduce the Colored MNIST accuracies that Arjovsky et al. (2019) published?

    python -m sbias.main --config=configs/irm_cmnist.py[:PRESET]

smoke  2 seeds and 30 steps on a few hundred digits; seconds
quick  5 seeds on 3,000 digits, too few to compare with the source; about 3 minutes on two cores
paper  5 seeds on 50,000 digits; about 40 minutes on two cores
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    config = defaults.base_config("irm_cmnist", preset)
    config.data = ConfigDict({"dir": ""})
    config.data.max_train = defaults.by_preset(preset, smoke=512, quick=3000, paper=0)
    config.data.max_test = 256 if preset == "smoke" else 0
    config.arms = ("erm", "irm", "grey")
    fields = ("width", "learning_rate", "l2", "steps", "penalty_weight", "switch_step")
    for arm, values in {
        "erm": (256, 1e-3, 1e-3, 501, 0.0, 0),
        "irm": (390, 4.8985e-4, 1.10795e-3, 501, 91257.19, 190),
        "grey": (83, 2.8171e-3, 8.6029e-4, 101, 0.0, 0),
    }.items():
        config[arm] = ConfigDict(dict(zip(fields, values, strict=True)))
        if preset == "smoke":
            config[arm].update(width=16, steps=30, switch_step=15)
    return config
