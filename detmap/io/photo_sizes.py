"""Settling an image's size where the ground truth states one, and its photo has another."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.data import Images, frames_of
from detmap.errors import counted, show
from detmap.geometry.boxes import as_xyxy
from detmap.io.image_sizes import PHOTO_SIZE
from detmap.io.records import Records
from detmap.support.dtypes import Bools, Floats2D
from detmap.support.spelling import Lookup

_OVERHANG = 1.02  # a sound box may pass its image's edge by a little


def settle(truth: Records, entries: list[dict[str, Any]], photos: Floats2D) -> None:
    """The size that holds the boxes decides. `photos` has each entry's width and height, or NaN."""
    images = Images([entry["id"] for entry in entries], entries)
    stated = frames_of(images)
    differs = (np.abs(stated - photos) >= 1).any(axis=1)
    if not differs.any():
        return
    reach = _reach_of_boxes(truth, images)
    fits_stated = (reach <= stated * _OVERHANG + 1).all(axis=1)
    fits_photo = (reach <= photos * _OVERHANG + 1).all(axis=1)
    is_turned = (stated == photos[:, ::-1]).all(axis=1)
    # One cause gave all the sizes of a kind, so the images that show it speak for the others.
    for kind in differs & is_turned, differs & ~is_turned:
        by_photo = kind & fits_photo & ~fits_stated
        by_stated = kind & fits_stated & ~fits_photo
        undecided = kind & ~by_photo & ~by_stated
        if by_photo.any() and not by_stated.any():
            by_photo = kind
        elif by_stated.any() and not by_photo.any():
            by_stated = kind
        elif not by_photo.any():
            by_stated = undecided & _is_smaller_copy(stated, photos)
        for at in np.flatnonzero(kind & ~by_photo & ~by_stated):
            entries[at][PHOTO_SIZE] = _shown(photos[at])
        if by_photo.any():
            first = int(by_photo.argmax())
            truth.deviations.append(
                f"took the size of {counted(int(by_photo.sum()), 'image')} from the photo, since "
                f"the boxes do not fit the stated one: {show(images.names[first])} is "
                f"{_shown(photos[first])}, not {_shown(stated[first])}"
            )
        for at in np.flatnonzero(by_photo):
            entries[at].update(width=int(photos[at, 0]), height=int(photos[at, 1]))


def _reach_of_boxes(truth: Records, images: Images) -> Floats2D:
    """How far right and down each image's boxes go."""
    reach = np.zeros((len(images) + 1, 2))  # the last row is for an unknown image
    if truth.box_format is not None and not truth.normalized:
        image = truth.image.spread(Lookup.of_ids(images.ids).each(truth.image.values))
        with np.errstate(all="ignore"):
            np.fmax.at(reach, image, as_xyxy(truth.boxes, truth.box_format)[:, 2:])
    return reach[:-1]


def _is_smaller_copy(stated: Floats2D, photos: Floats2D) -> Bools:
    """Then the labels were drawn on a reduced photo, or their boxes would have passed its edge."""
    scale = stated[:, 0] / photos[:, 0]
    return np.asarray((scale < 1) & (np.abs(photos[:, 1] * scale - stated[:, 1]) <= 1))


def _shown(size: Floats2D) -> str:
    return f"{size[0]:g} by {size[1]:g}"
