"""Reading pictures, and mapping results back to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anysize import _core
from anysize._arguments import Path, Shape, as_model, as_shape


@dataclass(frozen=True)
class Placement:
    """Where a fit puts a picture. A point of it lies at `point * scale + offset` in the model's input.

    Attributes:
        shape: Of the model's input.
        scale: For x, then y.
        offset: For x, then y.
    """

    shape: tuple[int, ...]
    scale: tuple[float, float]
    offset: tuple[float, float]

    def to_picture(self, points: ArrayLike) -> NDArray[np.float64]:
        """Maps pixels of the model's input back to the picture. The last axis is x, y, or a box's x, y, x, y."""
        given = np.asarray(points, np.float64)
        if given.ndim == 0 or given.shape[-1] % 2 != 0:
            raise ValueError(f"the last axis of points must hold pairs of x and y, and their shape is {given.shape}")
        pairs = given.shape[-1] // 2
        mapped: NDArray[np.float64] = (given - np.tile(self.offset, pairs)) / np.tile(self.scale, pairs)
        return mapped


def read_picture(file: Path | bytes | bytearray | memoryview) -> NDArray[np.uint8]:
    """Reads a JPEG or PNG file, given as a path or as its bytes: upright, as HxWxC in grey, RGB or RGBA."""
    return _core.read_picture(*as_model("file", file))


def as_pixels(value: Any) -> Any:
    """The pixels of a Pillow image, whose own array may hold a palette's indices or inks. Anything else as it is."""
    if not hasattr(value, "getbands"):
        return value
    if value.mode.startswith("I;16"):
        return (np.asarray(value) >> 8).astype(np.uint8)
    if value.mode in ("I", "F"):
        raise TypeError(f"an image of mode {value.mode} has no set range; convert it to 8 bits")
    has_alpha = "transparency" in value.info or value.mode in ("LA", "PA")
    return np.asarray(value if value.mode in ("L", "RGB", "RGBA") else value.convert("RGBA" if has_alpha else "RGB"))


def shape_of_picture(picture: Any) -> Shape:
    if hasattr(picture, "getbands"):
        return picture.height, picture.width
    return as_shape("the picture's shape", getattr(picture, "shape", picture))
