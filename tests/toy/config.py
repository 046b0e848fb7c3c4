from pathlib import Path

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset):
    file = Path(__file__).with_name("toy_grid.py" if preset == "smoke" else "toy_stages.py")
    config = defaults.base_config(f"{file}:STUDY", preset)
    config.seeds = (0, 1, 2)
    config.train = ConfigDict({"epochs": 2})
    return config
