"""Image sizes, and boxes given as fractions of them."""

from __future__ import annotations

import numpy as np

from detmap.data import Images, Truths, frames_of
from detmap.errors import InputError, show
from detmap.io.records import Records
from detmap.protocols.values import UNLABELLED
from detmap.support.dtypes import Floats2D, Indices, Ints2D
from detmap.support.spelling import NOT_FOUND

# Stands in when both sides are fractions and no size is known. IoU does not depend on it, and as
# a power of two it changes no bit.
NOMINAL_SIDE = 1024.0
PHOTO_SIZE = "photo_size"  # on an image whose photo has another size, if neither is surely right


def learn_frames(frames: Floats2D, image: Indices, sizes: Ints2D) -> None:
    """Where an image states no size, take the height and width of its first mask."""
    if (unknown := np.isnan(frames.sum(axis=1))).any():
        rows = np.flatnonzero(unknown[image] & (image != NOT_FOUND))[::-1]
        frames[image[rows]] = sizes[rows, ::-1]


def known_frames(truths: Truths) -> Floats2D:
    """Each image's width and height: as stated, or else as its objects' masks have them."""
    frames = frames_of(truths.images)
    if (sizes := getattr(truths.shapes, "sizes", None)) is not None:
        learn_frames(frames, truths.image, sizes)
    return frames


def scale_of(records: Records, image: Indices, images: Images, *, sized: bool) -> Floats2D:
    """Per record, what to multiply its x and y by."""
    if not sized:
        return np.full((len(records), 2), NOMINAL_SIDE)
    frames = np.vstack([frames_of(images), [1, 1]])  # the last row is for NOT_FOUND
    frames[_marked(images, UNLABELLED)] = 1  # nothing on these is scored
    doubted = _marked(images, PHOTO_SIZE)
    if doubted and (rows := np.isin(image, doubted)).any():
        row = int(rows.argmax())
        width, height = frames[image[row]]
        raise InputError(
            f"{records.locate(row)}: the box is in fractions of image "
            f"{show(images.names[image[row]])}, which is {width:g} by {height:g} in the ground "
            f"truth, but whose photo is {images.details[image[row]][PHOTO_SIZE]}. The objects fit "
            "both.\nCorrect the size in the ground truth; or if it is right, leave out --images."
        )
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
    return scale


def _marked(images: Images, mark: str) -> list[int]:
    return [at for at, details in enumerate(images.details) if mark in details]
