"""Image files: which there are, and their sizes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from detmap.data import Images, frames_of
from detmap.errors import InputError
from detmap.io import catalogs, photo_sizes
from detmap.io.file_names import FileNames
from detmap.io.folders import ending_in, files_under, image_entries, relative_names
from detmap.io.image_headers import size_of
from detmap.io.records import Records
from detmap.support import parallel
from detmap.support.run_files import note_read
from detmap.support.spelling import IMAGE_SUFFIXES, NOT_FOUND, without_extension


def images_under(folder: str | Path) -> list[str]:
    photos = ending_in(files_under(folder), *IMAGE_SUFFIXES)
    note_read(*photos)
    return photos


def photos_of(images: Images, folder: str | Path) -> list[str | None]:
    """Each image's path, if it is in the folder."""
    paths = images_under(folder)
    places, _ = FileNames(relative_names(folder, paths)).each(images.names)
    return [None if place < 0 else paths[place] for place in places]


def sizes_of(paths: Sequence[str]) -> list[dict[str, int]]:
    return list(parallel.stream(size_of, paths, "reading image sizes", ahead=1))


def complete(truth: Records, folder: Path) -> None:
    """Give the ground truth's images their sizes. If it cannot list them all, add the others."""
    paths = images_under(folder)
    if not paths:
        raise InputError(
            f"{folder} holds no images.\nGive --images the folder of the images that were scored."
        )
    names, images = relative_names(folder, paths), catalogs.images_of(truth)
    entries: list[dict[str, Any]] = [
        {**details, "id": key} for key, details in zip(images.ids, images.details, strict=True)
    ]
    places = [max(place, NOT_FOUND) for place in FileNames(names).each(images.names)[0]]
    if places and max(places) == NOT_FOUND:
        raise InputError(
            f"{folder} holds none of the images of {truth.source}, such as {images.ids[0]!r}.\n"
            "Give --images the folder of the images that were scored."
        )
    if not truth.header.lists_every_image:
        others = sorted(set(range(len(paths))) - set(places))
        added = image_entries([names[place] for place in others])
        if set(images.ids) & {entry["id"] for entry in added}:
            added = [entry | {"id": entry["file_name"]} for entry in added]
        entries, places = entries + added, places + others
    stated = ~np.isnan(frames_of(Images([], entries)).sum(axis=1))
    photos = np.full((len(entries), 2), np.nan)

    def measure(at: int) -> None:
        if not stated[at]:
            entries[at].update(size_of(paths[places[at]]))
            return
        with suppress(InputError):  # scoring does not need this photo
            photos[at] = list(size_of(paths[places[at]]).values())

    found = [at for at, place in enumerate(places) if place != NOT_FOUND]
    for at in found:
        _name_after_photo(entries[at], names[places[at]])
    list(parallel.stream(measure, found, "reading image sizes", ahead=1))
    photo_sizes.settle(truth, entries, photos)
    truth.images, truth.complete, truth.photos = entries, True, str(folder)


def _name_after_photo(entry: dict[str, Any], photo: str) -> None:
    """An image that is known only by its file of labels takes its photo's extension."""
    name = entry.get("file_name")
    if isinstance(name, str) and name.lower().endswith(".txt"):
        entry["file_name"] = without_extension(name) + os.path.splitext(photo)[1]
