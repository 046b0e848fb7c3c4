"""The config's `data` fields for a user's own data; docs/own_data.md describes them."""

import dataclasses
from collections.abc import Sequence

# Fields that the built-in data sets have too. The others have no effect without `path`.
_SHARED = (
    "dir",
    "max_train",
    "max_test",
    "colors",
    "symbol_size",
    "symbol_brightness",
    "texture_brightness",
)
_OF_STUDIES = ("by_class", "val_from_train", "legacy")


@dataclasses.dataclass(frozen=True)
class Options:
    # Where the data is.
    path: str = ""  # a table, a folder, an .npz or tfds:NAME, in place of the study's data sets
    dir: str = ""
    image_dir: str = ""  # where a table's file names start from; "": found beside the table
    encoding: str = "utf-8"  # of text tables
    pattern: str = ""  # where paths hold the values, as in {split}/{label}/*
    join: str = ""  # a second table with more columns, as TABLE or TABLE:KEY
    features: str = ""  # an .npy with a row for each row of the table, in place of images
    # What its columns mean. "": the usual names, if any.
    file_column: str = ""
    split_column: str = ""
    label: str = ""
    attribute: str = ""  # "none": ignore it
    subject: str = ""  # its rows stay in one split; "none": no column is one
    copies: str = "near"  # which images count as one unit: near, exact or none
    environment: str = ""
    prediction: str = ""  # the answers of a model trained elsewhere, which are judged as they are
    classes: str = ""  # in the order in which that model numbers or scores them
    names: str = ""  # for coded values, as in "y 0=landbird,y 1=waterbird"
    # Which rows are used, and for what.
    keep: str = ""  # conditions such as "modality=X-ray,age>=18"
    skip_blanks: bool = False  # whether to leave out rows that lack a value
    skip_missing: bool = False  # whether to leave out rows whose image is not there
    splits: str = ""  # which values are which split, as in "val=id_val,test=ood"
    val_share: float = 0.1  # of each training group, where the data has no such split
    test_share: float = 0.2
    max_train: int = 0
    max_test: int = 0
    # How files become pixels.
    image_size: int = 0  # 0: the images' own if they share a small one, else 64
    framing: str = "auto"
    levels: float = 0.0  # the value that is white; 0: automatic
    channels: str = ""  # the bands or pages of an image to use
    resident_mb: int = 0  # images beyond this are streamed from disk; 0: by the device's memory
    # A planted bias.
    plant: str = ""  # color, shape, texture or box
    colors: Sequence[str] = ("red", "blue")
    symbol_size: int = 5
    symbol_brightness: float = 1.0
    texture_brightness: float = 0.5
    # What a study may ask for; these are not in the config.
    by_class: bool = False  # whether the attribute has no say in making, capping or ordering splits
    val_from_train: bool = False  # whether given validation rows go unused, and others are cut
    # Read the data as it was read before there were units, to open a model that was trained then.
    legacy: bool = False

    @property
    def ignores_attribute(self) -> bool:
        return bool(self.plant) or self.attribute.lower() == "none"


def own_defaults() -> dict[str, object]:
    """The fields that only own data has."""
    fields = dataclasses.asdict(Options())
    return {name: default for name, default in fields.items() if name not in _SHARED + _OF_STUDIES}
