"""The config fields that studies share. A config file starts from these and adds its own."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ml_collections import ConfigDict

from sbias.data.own.options import own_defaults
from sbias.errors import require

PRESETS = ("smoke", "quick", "paper")
AS_REGIONS = "regions"  # as model.backbone: the ViT in regions.model, with one pass for both
T = TypeVar("T")

# Fields under `data.` that have no effect without `path`; docs/own_data.md explains them.
OWN_DATA = own_defaults()
# The starts of the fields that `add_own_model` adds.
OWN_MODEL = ("model.path", "model.unseen", "model.input.")


def by_preset(preset: str, *, smoke: T, quick: T, paper: T) -> T:
    require(preset in PRESETS, f"Unknown preset {preset!r}; choose from {', '.join(PRESETS)}.")
    return {"smoke": smoke, "quick": quick, "paper": paper}[preset]


def imply(config: ConfigDict, rule: Callable[[Mapping[str, Any]], Mapping[str, Any]]) -> None:
    """Lets an override change other fields too, except those that the user sets explicitly.

    `rule` gets all fields by dotted name, and returns those that follow from them.
    """
    vars(config)["_imply"] = rule  # an attribute, not a field


def base_config(experiment: str, preset: str) -> ConfigDict:
    config = ConfigDict()
    config.experiment = experiment
    config.preset = preset
    config.seeds = tuple(range(by_preset(preset, smoke=2, quick=5, paper=5)))
    config.precision = "float32"  # or "bfloat16", for the operands of products and convolutions
    config.report = ConfigDict()
    config.report.images = True  # False: no picture of an example in report.html or figures/
    # How a run is computed. These never change its results, so a resumed run may differ in them.
    config.runtime = ConfigDict()
    config.runtime.devices = 0  # 0: every accelerator, or else every CPU core
    config.runtime.runs_per_device = 0  # at once; 0: one on a CPU, else as many as fit in memory
    config.runtime.device_memory_gb = 0.0  # that memory; 0: what the device reports
    config.runtime.path = "auto"  # "cpu" or "accelerator" forces the code tuned for that device
    config.runtime.convolution = "auto"  # on an accelerator: "native", "product", or the faster
    config.runtime.checkpoint_seconds = 30.0
    config.runtime.deterministic = False  # makes a GPU repeat its results to the last bit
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
    train.optimizer = optimizer  # adam, adamw or sgd
    train.learning_rate = learning_rate
    train.momentum = 0.9  # SGD only
    train.weight_decay = 0.0  # an L2 term in the gradient; adamw shrinks the weights instead
    train.schedule = "constant"  # or "cosine" or "linear", which fall to 0 at the last epoch
    train.warmup_epochs = 0.0  # the learning rate rises from 0 over this many epochs
    train.flip = False  # mirrors half of the training images
    train.crop = 0  # shifts each training image by up to this many pixels
    train.curve_examples = 1024  # training examples behind each point of a curve; 0: all
    return train


def cnn_config() -> ConfigDict:
    model = ConfigDict()
    model.widths = (16, 32, 64)
    model.downsample = "stride"  # or "max_pool"
    model.readout = "flatten"  # or "average"
    model.batch_norm = False
    return model


def backbone_config() -> ConfigDict:
    """The CNN's fields, and the choice of another backbone; see docs/pretrained.md."""
    model = cnn_config()
    # Or resnet18, resnet34, resnet50, a Hugging Face name, a .safetensors file, or file.py:Name.
    model.backbone = "cnn"
    model.weak_backbone = ""  # a weaker pretrained model, whose errors are used to infer groups
    model.frozen = True  # pretrained weights only; False fine-tunes them
    return model


def thesis_config(experiment: str, preset: str, train: ConfigDict) -> ConfigDict:
    """A study of the CNN on the thesis's digits; docs/data.md explains the data fields."""
    config = base_config(experiment, preset)
    config.data = data_config(preset)
    config.data.correlation = 1.0  # P(attribute = label) in biased training data
    config.data.alpha = 1.0  # the intensity of the attribute
    add_own_data(config)
    config.model = cnn_config()
    config.train = train
    return config


def compare_config(preset: str) -> ConfigDict:
    """The fields of `compare`, except its `arms`; see docs/studies/compare.md."""
    epochs = by_preset(preset, smoke=2, quick=3, paper=20)
    rate = 3e-3 if preset == "quick" else 1e-3  # higher, since quick's trials are short
    config = thesis_config("compare", preset, train_config(epochs, "adam", rate))
    config.model = backbone_config()
    config.datasets = ("color_mnist", "two_bin_mnist") if preset == "paper" else ("color_mnist",)
    config.correlations = by_preset(preset, smoke=(1.0,), quick=(0.99,), paper=(1.0, 0.99))
    del config.data.correlation

    add_earlier_suspects(config)  # whose regions the method "edits" removes
    add_tuning(config, trials=by_preset(preset, smoke=2, quick=2, paper=6))
    return config


def add_tuning(config: ConfigDict, trials: int) -> None:
    """The fields of a study that chooses among trials of several methods."""
    # The steps between evaluations. 0: one pass over the training data, but at least 50.
    config.train.epoch_steps = 8 if config.preset == "smoke" else 0
    config.train.curve_examples = 256

    config.tuning = ConfigDict()
    config.tuning.trials = trials
    # Every method tries the same pairs of learning rate and weight decay, in this order.
    config.tuning.rate_factors = (1.0, 0.3, 3.0, 0.1, 10.0, 0.03)  # times train.learning_rate
    config.tuning.weight_decays = (0.0, 1e-3, 0.1, 1e-2)  # plus train.weight_decay
    config.tuning.more = ()  # widens a method's own grid, as in "dfr:c=3"
    config.tuning.rule = "group_mean_accuracy"  # "worst_class_accuracy" needs no group labels
    config.tuning.validation = "given"  # "from_train" sets own data's validation split aside


def add_own_data(config: ConfigDict) -> None:
    """The fields of a study that takes a user's data, and the appearance of a planted bias."""
    config.data.update(OWN_DATA)
    config.data.colors = ("red", "blue")
    config.data.symbol_size = 5
    config.data.symbol_brightness = 1.0
    config.data.texture_brightness = 0.5


def add_own_model(config: ConfigDict) -> None:
    """The fields of a study that can run the user's classifier; see docs/your_model.md."""
    # file.py:name of a function, an ONNX file, a Hugging Face name or folder, or a saved model.
    config.model.path = ""
    config.model.baseline = ""  # an earlier version to compare it with, given in the same way
    config.model.unseen = False  # True: the model trained on none of the images it is judged on
    # The preprocessing of an ONNX file that sbias did not write.
    config.model.input = ConfigDict()
    config.model.input.resize = ""  # "stretch", "none", or the shorter side before a central crop
    config.model.input.size = ()  # height and width, if the file leaves them open
    config.model.input.filter = "bilinear"
    config.model.input.white = 0.0  # the value of white before normalising: 1 or 255
    config.model.input.mean = ()
    config.model.input.std = ()
    config.model.input.bgr = False


def add_search(config: ConfigDict) -> None:
    """The fields of a study that looks for suspects; see docs/studies/discover.md."""
    preset = config.preset
    config.folds = by_preset(preset, smoke=2, quick=4, paper=10)  # of the reference model
    config.probe_l2 = 1.0  # its penalty

    add_suspects(config)

    config.words = ConfigDict()
    config.words.model = "" if preset == "smoke" else "google/siglip-base-patch16-224"
    config.words.add = ()  # phrases of your own, such as "a chest drain"


def add_suspects(config: ConfigDict) -> None:
    """The fields of a study that tests suspects."""
    preset = config.preset
    config.regions = ConfigDict()
    # A ViT, or "pixels". "auto": facebook/dinov2-small if the backbone is pretrained.
    config.regions.model = "auto"
    config.regions.edits = by_preset(preset, smoke=50, quick=200, paper=500)  # images, each way

    config.gate = ConfigDict()
    config.gate.tolerance = 0.05  # the effect on a model that is accepted: 5 points
    add_earlier_suspects(config)


def add_earlier_suspects(config: ConfigDict) -> None:
    config.suspect = ConfigDict()
    config.suspect.workdir = ""  # of an earlier run, whose suspects are used
    config.suspect.accept = ()  # ids of suspects that are foreign to the subject
    config.suspect.reject = ()  # and of those that are part of it


def add_looks(config: ConfigDict) -> None:
    """For a study whose claims may be tested again after an inconclusive run."""
    config.looks = 1  # the runs that test them, this one included; they share the risk of error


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
