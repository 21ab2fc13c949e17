"""Image sizes that the detections state."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.data import frames_of
from detmap.errors import show
from detmap.io import catalogs
from detmap.io.join.images import ImageFinder
from detmap.io.records import Records


def borrow_sizes(truth: Records, found: Records) -> None:
    """Give them to the ground truth's images that have none, and warn where the two differ."""
    sizes = stated_sizes(found, truth.normalized)
    if not sizes:
        return
    images = catalogs.images_of(truth)
    places, frames = ImageFinder(images).by_keys(list(sizes)).places, frames_of(images).tolist()
    entries = [
        {**details, "id": key} for key, details in zip(images.ids, images.details, strict=True)
    ]
    differing = []
    for place, (width, height) in zip(places, sizes.values(), strict=True):
        if place >= 0 and not frames[place][0] + frames[place][1] > 0:
            entries[place].update(width=width, height=height)
        elif place >= 0 and frames[place] != [width, height]:
            differing.append((images.names[place], width, height, *frames[place]))
    truth.complete, truth.images = truth.header.lists_every_image, entries
    if differing and not found.normalized:
        name, width, height, true_width, true_height = differing[0]
        found.warnings.append(
            f"{found.source} gives {show(name)} as {width:g} by {height:g} pixels, and the ground "
            f"truth as {true_width:g} by {true_height:g} ({len(differing):,} such images in all). "
            "The boxes are scored as written. If the images were resized, scale the boxes back."
        )


def stated_sizes(found: Records, of_masks: bool) -> dict[Any, Any]:
    """Width and height by image. With `of_masks`, the size of a mask is one."""
    if found.images is not None:
        listed = catalogs.images_of(found)
        keys = [name or key for name, key in zip(listed.file_names, listed.ids, strict=True)]
        return {
            k: size
            for k, size in zip(keys, frames_of(listed).tolist(), strict=True)
            if sum(size) > 0
        }
    if of_masks and found.outlines and len(rows := np.flatnonzero(found.outlines.is_rle)):
        names = found.file_name or found.image
        rows = rows[np.unique(names.codes[rows], return_index=True)[1]]
        sizes = found.outlines.rle_sizes[rows, ::-1].tolist()
        return dict(zip(map(names.at, rows.tolist()), sizes, strict=True))
    return found.sizes
