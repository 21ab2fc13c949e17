"""Pascal VOC's XML: a file per image."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from detmap.errors import InputError, show
from detmap.io.folders import relative_names
from detmap.io.formats.drawings import Drawings, outlined, turned
from detmap.io.formats.source import Source
from detmap.io.parsing.xml_tree import roots, starts_with, text_at
from detmap.io.records import Records
from detmap.io.sources import text_of
from detmap.support.scalars import number
from detmap.support.spelling import stem


def recognises(source: Source) -> bool:
    return starts_with(source.head, "annotation")


def read(source: Source) -> Records:
    drawings = Drawings(source, "voc")
    paths = _in_split(source.given, source.paths, source.options.split)
    from_one, wants_fields = [], source.wants_fields
    parsed = roots(paths, source.shown(paths), "annotation")
    for (root, where), name in zip(parsed, relative_names(source.folder, paths), strict=True):
        size = _texts_in(root, "size", "width", "height")
        drawings.add_image_of_file(name, text_at(root, "filename") or "", *size)
        from_one.append(_texts_in(root, "source", "database") == ["roboflow.ai"])
        for count, item in enumerate(root.findall("object"), start=1):
            corners, polygon = _shape_of(item)
            label, difficult = text_at(item, "name"), text_at(item, "difficult")
            fields = _fields_of(item) if wants_fields else None
            drawings.add(
                f"{where}, object {count}",
                label,
                corners,
                polygon,
                fields=fields,
                difficult=difficult,
            )
    records, options = drawings.records(), source.options
    records.is_split = paths is not source.paths
    records.complete = bool(options.split) or source.labels_all_of("JPEGImages")
    counts_pixels = options.protocol.iou_arithmetic == "pixels"
    if from_one and all(from_one) and not (options.gt_box_format or counts_pixels):
        records.boxes[:, :2] -= 1
        records.deviations.append(
            f"{source.name} is supervision's, which counts pixels from 1, so 1 is taken off xmin "
            "and ymin; --gt-box-format xyxy keeps them as written"
        )
    return records


def _fields_of(item: Element) -> dict[str, Any]:
    """Its plain elements, and the attributes that CVAT adds."""
    added = {
        text_at(own, "name") or "": text_at(own, "value")
        for own in item.findall("attributes/attribute")
    }
    return {child.tag: child.text for child in item if not len(child)} | added


def _texts_in(parent: Element, tag: str, *fields: str) -> list[str | None]:
    element = parent.find(tag)
    return [None if element is None else text_at(element, field) for field in fields]


def _shape_of(item: Element) -> tuple[list[Any], list[float] | None]:
    """A rotated box is roLabelImg's: a centre, a size and an angle in radians."""
    if item.find("robndbox") is None:
        return _texts_in(item, "bndbox", "xmin", "ymin", "xmax", "ymax"), None
    x, y, w, h, angle = map(number, _texts_in(item, "robndbox", "cx", "cy", "w", "h", "angle"))
    return outlined(
        turned([x - w / 2, y - h / 2, x + w / 2, y + h / 2], math.degrees(angle), [x, y])
    )


def _in_split(root: Path, paths: list[str], split: str | None) -> list[str]:
    """Keep the files that VOC's ImageSets lists for a split."""
    if split is None or not (root / "ImageSets").is_dir():
        return paths
    listing = root / "ImageSets" / "Main" / f"{split}.txt"
    wanted = {line.split()[0] for line in text_of(listing).splitlines() if line.strip()}
    if lacking := wanted - set(map(stem, paths)):
        raise InputError(
            f"{listing} lists {show(min(lacking))}, which has no XML file.\nAdd the file."
        )
    return [path for path in paths if stem(path) in wanted]
