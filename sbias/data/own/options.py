"""The config's `data` fields for a user's own data; docs/own_data.md describes them."""

import dataclasses
from collections.abc import Sequence

from sbias.data.own.images.content import check_image_size
from sbias.errors import require

# Fields that the built-in data sets have too. The others have no effect without `path`.
_LOOKS = ("colors", "symbol_size", "symbol_brightness", "texture_brightness")
_SHARED = ("dir", "max_train", "max_test", *_LOOKS)
_OF_STUDIES = ("by_class", "val_from_train", "runs_model", "legacy")


@dataclasses.dataclass(frozen=True)
class Options:
    # Where the data is.
    path: str = ""  # a table, a folder, an .npz or tfds:NAME, in place of the study's data sets
    dir: str = ""
    image_dir: str = ""  # where a table's file names start from; "": found beside the table
    encoding: str = "utf-8"  # of text tables
    pattern: str = ""  # where paths hold the values, as in {split}/{label}/*
    join: str = ""  # a second table with more columns, as TABLE or TABLE:KEY
    features: str = ""  # an .npy or a column of embeddings, in place of images
    # What its columns mean. "": the usual names, if any.
    file_column: str = ""
    split_column: str = ""
    label: str = ""
    attribute: str = ""  # "none": ignore it
    subject: str = ""  # "": found by its name or its values; "none": no column is one
    copies: str = "near"  # which images count as one unit: near, exact or none
    environment: str = ""
    prediction: str = ""  # columns or a file with the predictions of a model trained elsewhere
    classes: Sequence[str] = ()  # in the order in which that model numbers or scores them
    names: str = ""  # for coded values, as in "y 0=landbird,y 1=waterbird"
    # Which rows are used, and for what.
    keep: str = ""  # conditions such as "modality=X-ray,age>=18"
    skip_blanks: bool = False  # whether to leave out rows that lack a value
    skip_missing: bool = False  # whether to leave out images that are gone, or in no known format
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
    plant: str = ""  # color, shape, texture, box, or a function as file.py:name
    colors: Sequence[str] = ("red", "blue")
    symbol_size: int = 5
    symbol_brightness: float = 1.0
    texture_brightness: float = 0.5
    # What a study may ask for; these are not in the config.
    by_class: bool = False  # whether the attribute has no say in making, capping or ordering splits
    val_from_train: bool = False  # whether given validation rows go unused, and others are cut
    runs_model: bool = False  # whether the user's model is judged on the images
    # Only runs/migrate.py sets this: read the data as an earlier release did, to open its models.
    legacy: bool = False

    def __post_init__(self) -> None:
        require(
            not self.plant or self.attribute.lower() in ("", "none"),
            "A planted bias takes the place of the data's attribute. Set data.plant or "
            "data.attribute, not both.",
        )
        require(
            not (self.plant and self.prediction),
            "The model of data.prediction never saw a planted bias. Unset data.plant.",
        )
        check_image_size(self.image_size)
        require(
            self.copies in ("near", "exact", "none"),
            f"Unknown data.copies {self.copies!r}; choose near, exact or none.",
        )
        shares = (self.val_share, self.test_share)
        require(
            min(shares) > 0 and sum(shares) < 1,
            "data.val_share and data.test_share must be above 0 and sum to less than 1, not "
            f"{shares}.",
        )
        for field in ("resident_mb", "max_train", "max_test"):
            require(getattr(self, field) >= 0, f"data.{field} cannot be negative.")

    @property
    def is_judged(self) -> bool:
        """Whether the model was trained elsewhere, so that the data needs no training split."""
        return bool(self.prediction) or self.runs_model

    @property
    def ignores_attribute(self) -> bool:
        return bool(self.plant) or self.attribute.lower() == "none"


def own_defaults() -> dict[str, object]:
    """The fields that only own data has."""
    fields = dataclasses.asdict(Options())
    return {name: default for name, default in fields.items() if name not in _SHARED + _OF_STUDIES}
