"""A folder per class, which may lie in a folder per split."""

from pathlib import Path

from sbias.data import folders
from sbias.data.own.image_files import SUFFIXES
from sbias.data.own.listing import SPLIT_WORDS, Listing, check_count, stamp_of
from sbias.errors import require

_DEPTH = 6
_OTHER_IMAGES = (".heic", ".heif", ".avif", ".svg", ".dcm", ".jp2", ".jxl", ".raw", ".psd")


def listing(root: Path) -> Listing:
    title = root.resolve().name
    found = [folder / name for folder, names in folders.walk(root, _DEPTH) for name in names]
    files = sorted((f for f in found if f.suffix.lower() in SUFFIXES), key=lambda f: f.parts)
    check_count(len(files), root)
    notes = []
    if unread := [file for file in found if file.suffix.lower() in _OTHER_IMAGES]:
        notes.append(
            f"{len(unread):,} images are left out because of their format, such as "
            f"{unread[0].relative_to(root)}. Convert them to PNG or JPEG."
        )
    paths = [file.relative_to(root).parts for file in files]
    # An unpacked archive adds folders that hold nothing but the next.
    while len({path[0] for path in paths}) == 1 and min(map(len, paths)) > 2:
        paths = [path[1:] for path in paths]
    # Folders called 0, 1 and 2 are classes.
    has_splits = any(
        len(path) > 2 and path[0].lower() in SPLIT_WORDS and not path[0].isdigit() for path in paths
    )
    loose = next((i for i, path in enumerate(paths) if len(path) < 2 + has_splits), None)
    require(
        loose is None,
        f"{files[loose or 0]} is in no class's folder. Arrange the images as CLASS/image.jpg or "
        "SPLIT/CLASS/image.jpg, or give the path of a table with their labels.",
    )
    return Listing(
        title=title,
        form="a folder per class",
        labels=[path[has_splits] for path in paths],
        attributes=None,
        splits=[path[0] for path in paths] if has_splits else None,
        place=lambda entry: str(files[entry].relative_to(root)),
        contents=lambda: iter(files),
        stamp=stamp_of(filter(Path.exists, files)),
        files=files,
        notes=notes,
    )
