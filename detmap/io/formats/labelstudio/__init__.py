"""Label Studio's JSON and JSON-MIN exports: a task per image, with regions in percent of it."""

from __future__ import annotations

import re
from typing import Any

from detmap.errors import InputError, counted, show
from detmap.io.formats.drawings import Drawings, around_ellipse, outlined, turned
from detmap.io.formats.labelstudio.tasks import Picture, Region, pictures_of
from detmap.io.formats.source import Source
from detmap.io.records import ONE_CLASS, Records
from detmap.protocols.values import UNLABELLED
from detmap.support.scalars import number

_KEY = re.compile(
    r'"(rectanglelabels|keypointlabels|polygonlabels|original_width|from_name|was_cancelled)"\s*:'
)


def recognises(source: Source) -> bool:
    return bool(_KEY.search(source.head))


def read(source: Source) -> Records:
    tasks = source.parsed if isinstance(source.parsed, list) else [source.parsed]
    pictures = pictures_of(tasks, source.name, source.role)
    drawn = [picture for picture in pictures if picture.regions]
    # Percents hold at any size, and a model may have seen another size than the annotator.
    in_fractions = source.truth is not None and source.truth.header.lists_every_image
    in_fractions |= not all(picture.is_sized for picture in drawn)
    has_classes = not drawn or any(_labels_of(r) for picture in drawn for r in picture.regions)
    drawings = Drawings(source, "labelstudio")
    for picture in pictures:
        is_unlabelled = source.truth is None and not picture.versions
        drawings.add_image(picture.name, *picture.size, **{UNLABELLED: 1} if is_unlabelled else {})
        for count, region in enumerate(picture.regions, start=1):
            place = f"{picture.place}, region {count}"
            labels = _labels_of(region) if has_classes else [ONE_CLASS]
            _add_region(region, labels, picture, place, drawings, in_fractions=in_fractions)
    records = drawings.records()
    records.normalized = in_fractions
    records.labels_are = "names" if has_classes else "absent"
    _remark(records, pictures)
    return records


def _remark(records: Records, pictures: list[Picture]) -> None:
    kind = "annotation" if records.role == "annotation" else "prediction"
    without = [picture.name for picture in pictures if not picture.versions]
    if without and len(without) == len(pictures):
        raise InputError(
            f"{records.source} has no {kind} in any task.\n"
            "Export it again once it has some, and check that the ground truth comes first."
        )
    if without and records.role == "annotation":
        records.deviations.append(
            f"left out the detections on {counted(len(without), 'image')} whose task was skipped "
            f"or never labelled, such as {show(without[0])}"
        )
    if several := list(dict.fromkeys(p.place for p in pictures if p.versions > 1)):
        records.warnings.append(
            f"{several[0]} has several {kind}s ({counted(len(several), 'such task')} in all), and "
            f"the last is scored. Keep one {kind} to a task."
        )
    if len({picture.place for picture in pictures}) < len(pictures):
        records.deviations.append(
            f"{records.source} has several images in a task, so each region goes to the image "
            "that its to_name or item_index gives"
        )


def _labels_of(region: Region) -> list[Any]:
    """With no tag for labels, a choice that is made for each region gives its class."""
    keys = [*(key for key in region if key.endswith("labels")), "choices", "taxonomy"]
    labels: Any = next((region[key] for key in keys if region.get(key)), [])
    labels = labels if isinstance(labels, list) else [labels]
    return [label[-1] if label and isinstance(label, list) else label for label in labels]


def _add_region(
    region: Region,
    labels: list[Any],
    picture: Picture,
    place: str,
    drawings: Drawings,
    *,
    in_fractions: bool,
) -> None:
    if "sequence" in region:
        raise InputError(f"{place} is a track in a video.\nLabel the frames as images.")
    if "rle" in region:
        drawings.refuse(place, "a brush mask is not read", "Draw it as a polygon or a rectangle")
        return
    if not region.keys() & {"height", "radiusX", "points"} and drawings.source.geometry != "point":
        drawings.skip("keypoint")
        return
    if len(labels) > 1:
        raise InputError(f"{place} has the labels {show(labels)}.\nGive each region one label.")
    if number(region.get("rotation") or 0) and not picture.is_sized:
        raise InputError(
            f"{place} is rotated, and has no original_width and original_height.\n"
            "Export it again, with them."
        )
    size = picture.size if picture.is_sized else (1.0, 1.0)
    corners, polygon = _shape_of(region, *size)
    if in_fractions and len(corners) == 4:
        corners = _divided(corners, size)
        polygon = polygon and _divided(polygon, size)
    scores: dict[str, Any] = {} if drawings.source.truth is None else {"score": region.get("score")}
    drawings.add(place, labels[0] if labels else None, corners, polygon, **scores)


def _divided(numbers: list[float], size: tuple[float, float]) -> list[float]:
    return [value / size[at % 2] for at, value in enumerate(numbers)]


def _shape_of(region: Region, width: float, height: float) -> tuple[list[Any], Any]:
    def pixels(across: Any, down: Any) -> list[float]:
        return [number(across) * width / 100, number(down) * height / 100]

    if "points" in region:
        corners, polygon = outlined(region["points"])
        if polygon is None:
            return corners, None
        return outlined(list(map(pixels, polygon[::2], polygon[1::2])))
    x, y = pixels(region.get("x"), region.get("y"))
    degrees = number(region.get("rotation") or 0)
    if "radiusX" in region:
        radii = pixels(region["radiusX"], region.get("radiusY"))
        return around_ellipse([x, y, *radii], degrees), None
    if "height" not in region:  # a keypoint, whose width is only that of its marker
        return [x, y, x, y], None
    across, down = pixels(region.get("width"), region["height"])
    return outlined(turned([x, y, x + across, y + down], degrees, [x, y]))  # about its first corner
