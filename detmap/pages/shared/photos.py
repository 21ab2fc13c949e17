"""Finding each image's photo, and cutting a small JPEG from it."""

from __future__ import annotations

import io
import math
import os
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from detmap.data import PHOTO_BOX, Images, frames_of
from detmap.errors import DetmapError
from detmap.io import values
from detmap.io.file_names import FileNames
from detmap.io.folders import relative_names
from detmap.io.image_files import images_under
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.io.parsing.exif import orientation

MOST_PIXELS = 80_000_000  # under Pillow's own limit
_STRETCHED_BETWEEN = 0.5, 99.5  # percentiles
Box = tuple[float, float, float, float]  # xywh, in the units of the labels
_TURNS: dict[int, Image.Transpose] = {  # by EXIF's orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadablePhotoError(DetmapError):
    """The message says why, and names no folder."""


class Photos(NamedTuple):
    images: Images
    paths: list[str | None]
    names: list[str]  # the photo's own, if there is one
    sized: bool
    sought: bool

    @classmethod
    def of(cls, images: Images, folder: str | os.PathLike[str] | None, *, sized: bool) -> Photos:
        if folder is None:
            return cls(images, [None] * len(images), images.names, sized, sought=False)
        paths = images_under(os.fspath(folder))
        files = relative_names(os.fspath(folder), paths)
        places, _ = FileNames(files).each(given := images.names)
        names = [name if at < 0 else files[at] for name, at in zip(given, places, strict=True)]
        found = [None if at < 0 else paths[at] for at in places]
        return cls(images, found, names, sized, sought=True)

    def frame(self, image: int) -> tuple[float, float] | None:
        """The width and height that the labels are measured in, if those are known."""
        if not self.sized:
            return NOMINAL_SIDE, NOMINAL_SIDE
        [[width, height]] = frames_of(Images([], [self.images.details[image]])).tolist()
        return None if math.isnan(width + height) else (width, height)

    def place(self, image: int, frame: tuple[float, float]) -> Box:
        """Where the photo lies in its frame."""
        stated = self.images.details[image].get(PHOTO_BOX, [0, 0, *frame])
        x, y, width, height = values.box_column([stated], [])[0].tolist()
        return (x, y, width, height) if width > 0 and height > 0 else (0, 0, *frame)

    def jpeg(self, image: int, side: int, part: Box = (0, 0, 1, 1)) -> bytes:
        """`part` is in fractions of the photo. The result is at most `side` pixels wide or high."""
        if (path := self.paths[image]) is None:
            raise UnreadablePhotoError("it is not in the folder of images")
        try:
            with open(path, "rb") as raw, Image.open(raw) as file:
                if file.width * file.height > MOST_PIXELS:
                    raise Image.DecompressionBombError
                small = _shrunk(file, orientation(file, raw), self.frame(image), side, part)
        except Image.DecompressionBombError:
            raise UnreadablePhotoError(f"it has over {MOST_PIXELS:,} pixels") from None
        except (OSError, ValueError, SyntaxError, EOFError):
            raise UnreadablePhotoError("its file is damaged or cannot be opened") from None
        small.info = {}  # Pillow would pass on its comment and its XMP
        small.save(packed := io.BytesIO(), "JPEG", quality=80)
        return packed.getvalue()


def _shrunk(file: Image.Image, oriented: int, frame: Any, side: int, part: Box) -> Image.Image:
    stored, (x, y, width, height) = file.size, part
    # Pillow keeps only the high byte of a colour, which leaves twelve bits nearly black.
    is_deep = file.mode.startswith(("I", "F")) or ";16" in str(getattr(file, "tile", ""))
    needed = math.ceil(side / max(width, height))
    file.draft("RGB", (needed, needed))
    turn = _TURNS.get(oriented)
    turned = file if turn is None else file.transpose(turn)
    # Labels whose size is that of the stored pixels were drawn before any turning.
    image = file if turned.size != file.size and stored == frame else turned
    if is_deep:
        image = _stretched(image)
    left, right = (min(edge, 1) * image.width for edge in (x, x + width))
    top, bottom = (min(edge, 1) * image.height for edge in (y, y + height))
    scale = side / max(right - left, bottom - top, 1e-9)
    scale = min(scale, 1) if part == (0, 0, 1, 1) else scale
    size = max(round((right - left) * scale), 1), max(round((bottom - top) * scale), 1)
    return image.convert("RGB").resize(size, box=(left, top, right, bottom), reducing_gap=3)


def _stretched(image: Image.Image) -> Image.Image:
    """By percentiles, since one hot pixel or a value for "no data" would flatten all the rest."""
    pixels = np.asarray(image.convert("RGB") if len(image.getbands()) > 1 else image, np.float32)
    sample = pixels.ravel()[:: pixels.size // 1_000_000 * 6 + 1]
    sample = sample[np.isfinite(sample)].astype(np.float64)
    # A border of "no data" may be far more than a percentile of the photo.
    inner = sample[(sample > sample.min(initial=np.inf)) & (sample < sample.max(initial=-np.inf))]
    sample = inner if len(inner) and np.ptp(inner) else np.append(sample, [] if len(sample) else 0)
    low, high = np.percentile(sample, _STRETCHED_BETWEEN)
    low, high = (low, high) if high > low else (sample.min(), sample.max())
    levels = (np.clip(np.nan_to_num(pixels, nan=low), low, high) - low) * (255 / (high - low or 1))
    return Image.fromarray(levels.astype(np.uint8))
