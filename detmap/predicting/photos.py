"""The photos that a model is run on."""

from __future__ import annotations

import math
from typing import NamedTuple

from PIL import Image

from detmap.data import Images, frames_of
from detmap.errors import InputError, show
from detmap.io import pixels
from detmap.io.image_files import photos_of


class Photo(NamedTuple):
    number: int  # its id in the file that is written
    name: str  # as the ground truth has it
    path: str
    frame: tuple[int, int] | None  # the width and height that the labels are measured in

    def opened(self) -> Image.Image:
        try:
            image = pixels.upright(self.path, self.frame)
        except pixels.UnreadablePhotoError as error:
            raise InputError(
                f"cannot read {self.path}: {error}.\nReplace it and run this again. The images "
                "before it are done, and will not be run twice."
            ) from None
        return image if self.frame in (None, image.size) else image.resize(self.frame)


def photos_to_run(images: Images, folder: str) -> list[Photo]:
    paths = photos_of(images, folder)
    if lacking := [name for name, path in zip(images.names, paths, strict=True) if path is None]:
        raise InputError(
            f"{folder} has no photo for {len(lacking):,} of the ground truth's images, such as "
            f"{show(lacking[0])}.\nAdd them, or choose the others with --image-ids."
        )
    are_numbers = all(type(key) is int for key in images.ids)
    rows = zip(images.ids, images.names, paths, frames_of(images).tolist(), strict=True)
    return [
        Photo(
            int(key) if are_numbers else at,
            name,
            str(path),
            None if math.isnan(w + h) else (round(w), round(h)),
        )
        for at, (key, name, path, (w, h)) in enumerate(rows, start=1)
    ]
