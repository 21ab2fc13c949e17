"""Holding the stated size of each image against the boxes that lie on it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap.data import Images, Remarks, Truths, frames_of
from detmap.errors import InputError, counted, show
from detmap.geometry.boxes import as_xyxy
from detmap.support.dtypes import Bools, Floats2D

_SLACK = 1.02  # labelling tools overshoot by a pixel or two
_MOST_OUTSIDE = 0.2  # some benchmarks box a whole person who is half out of the picture


def with_sound_sizes(truths: Truths, source: str, remarks: Remarks) -> Truths:
    """Call this before the sizes are used. Sizes that are swapped are turned back."""
    frames = frames_of(truths.images)
    own = frames[truths.image]
    corners = as_xyxy(truths.boxes, truths.box_format)
    outside = (corners[:, :2] + corners[:, 2:] > 2 * own).any(axis=1)  # by its centre
    if not outside.any():
        return truths

    def images_too_small(sizes: Floats2D) -> Bools:
        rows = (corners[:, 2:] > _SLACK * sizes).any(axis=1)
        return np.bincount(truths.image[rows], minlength=len(frames)) > 0

    unfit = images_too_small(own)
    unfit_swapped = images_too_small(own[:, ::-1])
    row = int(outside.argmax())
    width, height = own[row]
    example = (
        f"{source} gives {show(truths.images.names[truths.image[row]])} as {width:g} by {height:g} "
        f"pixels, but a box on it reaches x {corners[row, 2]:.0f} and y {corners[row, 3]:.0f}"
    )
    if (unfit & unfit_swapped).any():
        if outside.mean() <= _MOST_OUTSIDE:
            return truths
        raise InputError(
            f"{example} ({counted(int(outside.sum()), 'box')} outside in all). The detections are "
            "placed by these sizes.\nCorrect the sizes or --gt-box-format, or pass --images with "
            "the folder of the images."
        )
    # If no image shows its size to be right, the writer swapped them all.
    swapped = unfit if unfit_swapped.any() else abs(frames[:, 0] - frames[:, 1]) > 0
    remarks.warnings.append(
        f"{example}. The boxes fit with width and height swapped, so that was done for "
        f"{counted(int(swapped.sum()), 'image')}. Correct the sizes, or pass --images with the "
        "folder of the images."
    )
    details = [
        {**image, "width": image["height"], "height": image["width"]} if turn else image
        for image, turn in zip(truths.images.details, swapped.tolist(), strict=True)
    ]
    return replace(truths, images=Images(truths.images.ids, details))
