from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset):
    config = defaults.base_config("toy_grid" if preset == "smoke" else "toy_stages", preset)
    config.seeds = (0, 1, 2)
    config.train = ConfigDict({"epochs": 2})
    return config
