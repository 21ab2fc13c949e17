"""Image sizes, and boxes given as fractions of them."""

from __future__ import annotations

import numpy as np

from detmap.data import Images
from detmap.errors import InputError, show
from detmap.io.lookup import NOT_FOUND
from detmap.io.records import Records
from detmap.io.values import number_column
from detmap.kernels.arrays import Floats2D, Indices

# Stands in when both sides are fractions and no size is known. IoU does not depend on it, and as
# a power of two it changes no bit.
NOMINAL_SIDE = 1024.0


def frames_of(images: Images) -> Floats2D:
    """Each image's width and height, or NaN."""
    given = [image.get(side) for image in images.details for side in ("width", "height")]
    sides = number_column(given, "size", [])
    return np.where((sides > 0) & (sides < np.inf), sides, np.nan).reshape(-1, 2)


def in_pixels(records: Records, image: Indices, images: Images, *, sized: bool) -> Floats2D:
    if not sized:
        return records.boxes * NOMINAL_SIDE
    frames = np.tile(np.vstack([frames_of(images), [1, 1]]), 2)  # the last row is for NOT_FOUND
    scale = frames.take(image, axis=0)
    if (
        np.isnan(frames).any()
        and (unknown := np.isnan(scale).any(axis=1) & (image != NOT_FOUND)).any()
    ):
        row = int(unknown.argmax())
        raise InputError(
            f"{records.locate(row)}: the box is in fractions of image "
            f"{show(images.ids[image[row]])}, whose size is not known.\n"
            "Pass --images with a folder that holds that image."
        )
    scale *= records.boxes
    return scale
