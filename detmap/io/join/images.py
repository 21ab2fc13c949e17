"""Finding each detection's image in the ground truth."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.data import Images, in_id_order
from detmap.errors import show
from detmap.io import catalogs
from detmap.io.records import Header, Keys, Records
from detmap.io.spelling import NOT_FOUND, Lookup, stem
from detmap.support.dtypes import Indices


class ImageFinder:
    """Finds images by id, or else by file name, for callers that have one key at a time."""

    def __init__(self, images: Images) -> None:
        self.by_id, self.by_name = Lookup.of_ids(images.ids), Lookup.of_files(images.names)

    def __call__(self, key: Any) -> int:
        place = self.by_id(key)
        return self.by_name(key) if place == NOT_FOUND and isinstance(key, str) else place


def join_images(found: Records, images: Images, truth: Header) -> tuple[Indices, Images]:
    """Return each detection's image, and the images, which grow if the ground truth lists none."""
    keys = found.image
    places = Lookup.of_ids(images.ids).each(keys.values)
    names = _own_file_names(found)
    if names is not None or NOT_FOUND in places:
        keys, places = _by_file_name(found, names, places, images)

    if NOT_FOUND in places and not truth.lists_every_image and (max(places) > NOT_FOUND):
        images, places = _with_background(found, keys, places, images, truth.source)
    image = keys.spread(places)
    if NOT_FOUND in places:
        what = (
            "image_id" if keys is found.image and found.format in ("coco", "columns") else "image"
        )
        found.refuse(
            image == NOT_FOUND,
            lambda row: f"{what} {show(keys.at(row))} is not in the ground truth",
            "Check that both files cover the same split",
        )
    return image, images


def _own_file_names(found: Records) -> Keys | None:
    """The detections' file names, from each record or from their own list of images."""
    if found.images is not None and len(found):
        own = catalogs.images_of(found)
        by_id, names = Lookup.of_ids(own.ids), [*own.file_names, None]
        named = Keys(found.image.codes, [names[by_id(key)] for key in found.image.values])
        if any(name is not None for name in named.values):
            # Its ids may be its own, so one that it does not list cannot be trusted.
            found.refuse(
                found.image.spread([by_id(key) == NOT_FOUND for key in found.image.values]) == 1,
                lambda row: (
                    f"image_id {show(found.image.at(row))} is not among its own file's images"
                ),
                "Add the image to that list",
            )
            return named
    return found.file_name


def _by_file_name(
    found: Records, names: Keys | None, by_id: list[int], images: Images
) -> tuple[Keys, list[int]]:
    """Prefer file names to ids, since two files may number the same images differently."""
    known = images.names
    if names is None:  # an id may itself be a file name or a stem
        places = list(map(Lookup.of_files(known), found.image.values))
        better = places.count(NOT_FOUND) < by_id.count(NOT_FOUND)
        return found.image, places if better else by_id

    if len(names.values) != len(by_id) or not np.array_equal(names.codes, found.image.codes):
        pairs = Keys.of(names.codes.astype(np.int64) << 32 | found.image.codes)
        names = Keys(pairs.codes, [names.values[pair >> 32] for pair in pairs.values])
        ids = [by_id[pair & 0xFFFFFFFF] for pair in pairs.values]
    else:
        ids = by_id
    by_name = Lookup.of_files(known)
    by_former_name = Lookup.of_files([image.get("former_file_name") for image in images.details])
    places = []
    for name, place in zip(names.values, ids, strict=True):
        agrees = name is None or (place != NOT_FOUND and name == known[place])
        named = place if agrees else by_name(name)
        named = by_former_name(name) if named == NOT_FOUND else named
        shares_stem = named == NOT_FOUND != place and stem(name) == stem(known[place])
        places.append(place if shares_stem else named)
    if max(places, default=0) > NOT_FOUND or max(by_id, default=NOT_FOUND) == NOT_FOUND:
        return names, places
    if any(images.file_names):
        found.warnings.append(
            f"{found.source} shares no file name with the ground truth (it has "
            f"{show(names.values[0])}), so images are joined by id. Check that both files cover "
            "the same images."
        )
    return found.image, by_id


def _with_background(
    found: Records, keys: Keys, places: list[int], images: Images, truth: str
) -> tuple[Images, list[int]]:
    """A table of boxes cannot list an image without objects, so take unknown ones as such."""
    unknown = [key for key, place in zip(keys.values, places, strict=True) if place == NOT_FOUND]
    added = list(dict.fromkeys(key for key in unknown if key is not None))
    if not added:
        return images, places
    found.warnings.append(
        f"{truth} has no boxes on {len(added):,} of the detected images, such as {show(added[0])}, "
        "and no list of images. They are scored as images with no objects. To confirm that, list "
        "them in the ground truth or pass --images."
    )
    details = dict(zip(images.ids, images.details, strict=True))
    ids = in_id_order({*images.ids, *added})
    positions = {image: place for place, image in enumerate(ids)}
    joined = (
        key if place == NOT_FOUND else images.ids[place]
        for key, place in zip(keys.values, places, strict=True)
    )
    return Images(ids, [details.get(image, {}) for image in ids]), [
        positions.get(key, NOT_FOUND) for key in joined
    ]
