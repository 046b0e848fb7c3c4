"""The config fields that studies share. A config file starts from these and adds its own."""

from typing import TypeVar

from ml_collections import ConfigDict

from sbias.errors import require

PRESETS = ("smoke", "quick", "paper")
T = TypeVar("T")


def by_preset(preset: str, *, smoke: T, quick: T, paper: T) -> T:
    require(preset in PRESETS, f"Unknown preset {preset!r}; choose from {', '.join(PRESETS)}.")
    return {"smoke": smoke, "quick": quick, "paper": paper}[preset]


def base_config(experiment: str, preset: str) -> ConfigDict:
    config = ConfigDict()
    config.experiment = experiment
    config.preset = preset
    config.seeds = tuple(range(by_preset(preset, smoke=2, quick=5, paper=5)))
    # How a run is computed. These never change its results, so a resumed run may differ in them.
    config.runtime = ConfigDict()
    config.runtime.devices = 0  # 0: every accelerator, or else every CPU core
    config.runtime.runs_per_device = 0  # trained at once; 0: one on a CPU, eight elsewhere
    config.runtime.checkpoint_seconds = 30.0
    return config


def data_config(preset: str) -> ConfigDict:
    data = ConfigDict()
    data.dir = ""  # "": $SBIAS_DATA_DIR, else TFDS's folder, else the MNIST extract in the package
    data.max_train = 512 if preset == "smoke" else 0  # 0: the source's size
    data.max_test = 256 if preset == "smoke" else 0
    return data


def train_config(epochs: int, optimizer: str, learning_rate: float) -> ConfigDict:
    train = ConfigDict()
    train.epochs = epochs
    train.batch_size = 64
    train.optimizer = optimizer
    train.learning_rate = learning_rate
    train.momentum = 0.9  # SGD only
    train.weight_decay = 0.0
    train.curve_examples = 1024  # training examples behind each point of a curve; 0: all
    return train


def cnn_config() -> ConfigDict:
    model = ConfigDict()
    model.widths = (16, 32, 64)
    model.downsample = "stride"  # or "max_pool"
    model.readout = "flatten"  # or "average"
    model.batch_norm = False
    return model


def thesis_config(experiment: str, preset: str, train: ConfigDict) -> ConfigDict:
    """A study of the CNN on the thesis's digits; docs/data.md explains the data fields."""
    config = base_config(experiment, preset)
    config.data = data_config(preset)
    config.data.correlation = 1.0  # P(attribute = label) in biased training data
    config.data.alpha = 1.0  # the intensity of the attribute
    config.data.colors = ("red", "blue")
    config.data.symbol_size = 5
    config.data.symbol_brightness = 1.0
    config.data.texture_brightness = 0.5
    config.model = cnn_config()
    config.train = train
    return config


def add_photographs(config: ConfigDict) -> None:
    """The fields of a study that also runs on Cats and Dogs."""
    config.data.photos = ""  # a zip or folder; "": look in data.dir
    config.data.photo_size = 64
    config.data.hue_range = (80.0, 110.0)
    config.data.min_saturation = 0.2
    config.data.min_value = 0.15
    config.data.photo_train = 140
    config.data.photo_val = 40
    config.data.photo_test = 120
    config.train.photo_epoch_factor = 20  # 140 photographs need this many times the epochs
