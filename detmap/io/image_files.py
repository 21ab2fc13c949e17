"""Image files: which there are, and their sizes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detmap.errors import InputError
from detmap.io import catalogs
from detmap.io.file_names import FileNames
from detmap.io.folders import ending_in, files_under, image_entries, relative_names
from detmap.io.image_headers import size_of
from detmap.io.records import Records
from detmap.support import parallel
from detmap.support.spelling import IMAGE_SUFFIXES, NOT_FOUND


def images_under(folder: str | Path) -> list[str]:
    return ending_in(files_under(folder), *IMAGE_SUFFIXES)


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
    lacking = [
        (entry, place)
        for entry, place in zip(entries, places, strict=True)
        if place != NOT_FOUND and not (entry.get("width") and entry.get("height"))
    ]
    for (entry, _), size in zip(
        lacking, sizes_of([paths[place] for _, place in lacking]), strict=True
    ):
        entry.update(size)
    truth.images, truth.complete, truth.photos = entries, True, str(folder)
