"""Checked downloads.

TFDS's own downloader retries for minutes when offline and has no timeout.
"""

import hashlib
import http.client
import urllib.request
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from sbias.errors import UserError, require

_TIMEOUT_S = 20


class Download(NamedTuple):
    url: str  # of the folder that holds the files
    sha256: dict[str, str]  # by file name, as TFDS records them


DOWNLOADS = {
    "mnist": Download(
        "https://storage.googleapis.com/cvdf-datasets/mnist",
        {
            "train-images-idx3-ubyte.gz": (
                "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
            ),
            "train-labels-idx1-ubyte.gz": (
                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
            ),
        },
    ),
    "cats_vs_dogs": Download(
        "https://download.microsoft.com/download/3/E/1/3E1C3F21-ECDB-4869-8368-6DEBA77B919F",
        {
            "kagglecatsanddogs_5340.zip": (
                "b7974bd00a84a99921f36ee4403f089853777b5ae8d151c76a86e64900334af9"
            )
        },
    ),
}


def fetch(name: str, folder: Path, mirror: str = "") -> None:
    """Downloads the files of `DOWNLOADS[name]` that `folder` does not hold yet."""
    download = DOWNLOADS[name]
    remedy = f"Or get {', '.join(download.sha256)} another way and pass --manual_dir=FOLDER."
    for file, expected in download.sha256.items():
        if (folder / file).exists():
            continue
        url, partial = f"{(mirror or download.url).rstrip('/')}/{file}", folder / f"{file}.partial"
        try:
            require(
                _save(url, partial, remedy) == expected,
                f"The download of {url} is incomplete or is another file: its SHA-256 is wrong.\n"
                f"Try again. {remedy}",
            )
            partial.replace(folder / file)
        finally:
            partial.unlink(missing_ok=True)


def _save(url: str, path: Path, remedy: str) -> str:
    sha = hashlib.sha256()
    with path.open("wb") as file:
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_S) as response:
                size = int(response.headers.get("Content-Length", 0)) or None
                with tqdm(desc=path.stem, total=size, unit="B", unit_scale=True) as progress:
                    while chunk := response.read(1 << 20):
                        file.write(chunk)
                        sha.update(chunk)
                        progress.update(len(chunk))
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise UserError(
                f"Cannot download {url} ({getattr(error, 'reason', error)}).\n"
                f"Check the network and try again. {remedy}"
            ) from None
    return sha.hexdigest()
