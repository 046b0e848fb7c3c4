"""The whole recipe by which a stored image becomes the pixels that a network sees."""

import dataclasses
from typing import NamedTuple


class White(NamedTuple):
    """The stored value that shows as white, for each type of pixel."""

    byte: float = 255.0
    integer: float = 65535.0  # of more than 8 bits
    real: float = 1.0  # up to 1, it is a share of the range that a file declares


@dataclasses.dataclass(frozen=True)
class Framing:
    height: int
    width: int
    # Before the centre is cropped: the shorter side, or height and width. 0: stretch, and no crop.
    resize: int | tuple[int, int] = 0
    filter: str = "bilinear"  # Pillow's name for it
    rounds_crop: bool = False  # halves an odd margin as torchvision does, and not downwards
    draft: bool = False  # lets a large JPEG decode at a fraction of its size
    white: White = White()  # noqa: RUF009
    black: tuple[float, ...] = (0.0, 0.0, 0.0)  # for the same types of pixel
    # For each, white or the level of the brightest training image. 0: training had no such image.
    ceiling: tuple[float, ...] = (0.0, 0.0, 0.0)
    channels: str = ""  # as `data.channels`

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def at(self, side: int) -> "Framing":
        """The same part of the picture at `side` × `side`; for 0, at this size."""
        if not side:
            return self
        if isinstance(self.resize, int):
            resize = self.resize * side // min(self.shape)
            return dataclasses.replace(self, height=side, width=side, resize=resize)
        sides = self.resize[0] * side // self.height, self.resize[1] * side // self.width
        return dataclasses.replace(self, height=side, width=side, resize=sides)

    def resized(self, height: int, width: int) -> tuple[int, int]:
        """The height and width of such an image before the crop."""
        if not isinstance(self.resize, int):
            return self.resize
        if not self.resize:
            return self.shape
        short = min(height, width)
        return self.resize * height // short, self.resize * width // short

    def corner(self, height: int, width: int) -> tuple[int, int]:
        """The top and left of the crop in a resized image."""
        whole = round if self.rounds_crop else int
        return whole((height - self.height) / 2), whole((width - self.width) / 2)

    def __str__(self) -> str:
        size = f"{self.height}×{self.width}"
        if self.resize in (0, self.shape):
            return f"resized whole to {size} ({self.filter})"
        if isinstance(self.resize, int):
            before = f"{self.resize} on the shorter side"
        else:
            before = "{}×{}".format(*self.resize)
        return f"resized to {before} ({self.filter}) and cropped to the central {size}"
