"""The largest data that sbias takes; docs/own_data.md states the limits."""

from sbias.errors import require

MAX_IMAGES = 2_000_000
MAX_CLASSES = 1000
MAX_GROUPS = 100_000
MAX_LINE = 1_000_000  # characters; this and the next two hold for text tables
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000


def check_count(count: int, origin: object) -> None:
    require(count, f"{origin} holds no images. Correct data.path.")
    require(
        count <= MAX_IMAGES,
        f"{origin} has more than {MAX_IMAGES:,} images, the most that sbias takes. Use a sample.",
    )


def check_groups(classes: int, attributes: int) -> None:
    require(
        classes <= MAX_CLASSES and classes * attributes <= MAX_GROUPS,
        f"The data has {classes:,} classes and {attributes:,} attributes, and sbias takes at most "
        f"{MAX_CLASSES:,} classes and {MAX_GROUPS:,} groups. Check that data.label and "
        "data.attribute name categories, or cut a number into ranges, as in age:50.",
    )
