"""Pascal VOC's XML: a file per image."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from detmap.data import Images, frames_of
from detmap.errors import InputError, show
from detmap.io.folders import files_under, relative_names
from detmap.io.formats.drawings import Drawings, outlined, turned
from detmap.io.formats.source import Source
from detmap.io.parsing.xml_tree import roots, starts_with, text_at
from detmap.io.records import Records
from detmap.io.sources import text_of
from detmap.support.dtypes import Bools
from detmap.support.scalars import number
from detmap.support.spelling import stem

_PRESENCE = re.compile(r"\s+(-1|0|1)$")  # after the image, in the list of one class


def recognises(source: Source) -> bool:
    return starts_with(source.head, "annotation")


def read(source: Source) -> Records:
    drawings = Drawings(source, "voc")
    paths, backgrounds = _in_split(source.given, source.paths, source.options.split)
    writers = []
    parsed = roots(paths, source.shown(paths), "annotation")
    for (root, where), name in zip(parsed, relative_names(source.folder, paths), strict=True):
        size = _texts_in(root, "size", "width", "height")
        drawings.add_image_of_file(name, text_at(root, "filename") or "", *size)
        writers.append(_writer_of(root))
        _add_objects(root, where, drawings)
    for name in backgrounds:
        drawings.add_image(name, None, None)
    records = drawings.records()
    options = source.options
    records.label_file = lambda image: source.file_of(image, ".xml")
    records.is_split = paths is not source.paths
    records.complete = bool(options.split) or source.labels_all_of("JPEGImages")
    if not (options.gt_box_format or options.protocol.iou_arithmetic == "pixels"):
        for writer in sorted(set(writers) - {""}):
            _count_from_zero(records, (np.array(writers) == writer)[records.image.codes], writer)
    return records


def _add_objects(root: Element, where: str, drawings: Drawings) -> None:
    if root.find("object/polygon/pt") is not None and root.find("object/bndbox") is None:
        raise InputError(
            f"{where} is the XML of MIT's LabelMe, which detmap does not read.\n"
            "Export the labels as Pascal VOC or COCO."
        )
    wants_fields = drawings.source.wants_fields
    for count, item in enumerate(root.findall("object"), start=1):
        drawings.add(
            f"{where}, object {count}",
            text_at(item, "name"),
            *_shape_of(item),
            fields=_fields_of(item) if wants_fields else None,
            difficult=text_at(item, "difficult"),
        )


def _writer_of(root: Element) -> str:
    """Roboflow and supervision name the same database, but only Roboflow writes a path."""
    if _texts_in(root, "source", "database") != ["roboflow.ai"]:
        return ""
    return "supervision" if root.find("path") is None else "Roboflow"


def _count_from_zero(records: Records, rows: Bools, writer: str) -> None:
    """Roboflow adds 1 to both corners, as supervision did to 0.31.0. It now adds 1 to the first."""
    boxes = records.boxes[rows]
    frames = frames_of(Images([], records.images or []))[records.image.codes[rows]]
    passes_by_one = (boxes[:, 2:] == frames + 1).any()
    if not len(boxes) or ((boxes[:, :2] < 1).any() and not passes_by_one):
        return
    both = passes_by_one or writer == "Roboflow"
    records.boxes[rows, : 4 if both else 2] -= 1
    records.deviations.append(
        f"{records.source} is {writer}'s, which counts pixels from 1, so 1 is taken off "
        f"{'all four coordinates' if both else 'xmin and ymin'}; --gt-box-format xyxy keeps them "
        "as written"
    )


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


def _in_split(root: Path, paths: list[str], split: str | None) -> tuple[list[str], list[str]]:
    """The files that ImageSets lists for a split, and the photos that it lists with no such file."""
    if split is None or not (root / "ImageSets").is_dir():
        return paths, []
    listing = root / "ImageSets" / "Main" / f"{split}.txt"
    lines = (_PRESENCE.sub("", line.strip()) for line in text_of(listing).splitlines())
    wanted = set(map(stem, filter(None, lines)))
    backgrounds = sorted(wanted - set(map(stem, paths)))
    if backgrounds:
        photos = files_under(root / "JPEGImages") if (root / "JPEGImages").is_dir() else []
        if lacking := set(backgrounds) - set(map(stem, photos)):
            raise InputError(
                f"{listing} lists {show(min(lacking))}, which has no XML file and no photo.\n"
                "Add the file."
            )
    return [path for path in paths if stem(path) in wanted], backgrounds
