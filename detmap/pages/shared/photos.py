"""Finding each image's photo, and cutting a small JPEG from it."""

from __future__ import annotations

import io
import math
import os
from typing import NamedTuple

from detmap.data import PHOTO_BOX, Images, frames_of
from detmap.io import values
from detmap.io.file_names import FileNames
from detmap.io.folders import relative_names
from detmap.io.image_files import images_under
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.io.pixels import UnreadablePhotoError, upright

Box = tuple[float, float, float, float]  # xywh, in the units of the labels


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
        x, y, width, height = part
        photo = upright(path, self.frame(image), math.ceil(side / max(width, height)))
        left, right = (min(edge, 1) * photo.width for edge in (x, x + width))
        top, bottom = (min(edge, 1) * photo.height for edge in (y, y + height))
        scale = side / max(right - left, bottom - top, 1e-9)
        scale = min(scale, 1) if part == (0, 0, 1, 1) else scale
        size = max(round((right - left) * scale), 1), max(round((bottom - top) * scale), 1)
        small = photo.resize(size, box=(left, top, right, bottom), reducing_gap=3)
        small.save(packed := io.BytesIO(), "JPEG", quality=80)
        return packed.getvalue()
