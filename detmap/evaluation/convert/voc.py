"""Writing Pascal VOC's XML, with any detections as JSON that names its images and classes."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from detmap.data import frames_of
from detmap.errors import InputError, counted, show, show_some
from detmap.evaluation.convert import per_image
from detmap.evaluation.convert.coco import Lists
from detmap.evaluation.convert.contents import SHAPES, Contents, Row
from detmap.geometry.boxes import as_xyxy
from detmap.support.atomic import new_folder
from detmap.support.export import write_data_set
from detmap.support.spelling import without_extension

_OWN_TAGS = "pose", "truncated", "occluded"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write(contents: Contents, out: str | os.PathLike[str], warnings: list[str]) -> list[Path]:
    truths, detections = contents.truths, contents.detections
    names = per_image.photo_names(truths.images)
    frames = frames_of(truths.images)
    corners = as_xyxy(truths.boxes, truths.box_format)
    rows = contents.object_rows()
    with new_folder(out) as folder:
        for image, own in enumerate(per_image.rows_by_image(truths, len(names))):
            root = Element("annotation")
            _add(root, filename=names[image].rpartition("/")[2])
            if not np.isnan(frames[image]).any():
                _add(
                    SubElement(root, "size"),
                    width=frames[image, 0],
                    height=frames[image, 1],
                    depth=3,
                )
            for row in own:
                item = SubElement(root, "object")
                is_difficult = int(truths.difficult[row] or truths.crowd[row])
                _add(item, name=truths.classes.names[truths.label[row]], difficult=is_difficult)
                _add_attributes(item, rows[row])
                sides = zip(("xmin", "ymin", "xmax", "ymax"), corners[row], strict=True)
                _add(SubElement(item, "bndbox"), **dict(sides))
            indent(root, "\t")
            path = folder / "Annotations" / f"{without_extension(names[image])}.xml"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(tostring(root, "unicode") + "\n", "utf-8")
        if detections is not None:
            lists = Lists(contents)
            sections = lists.sections(every_class=True)
            sections["images"] = [
                {"id": own["id"], "file_name": name}
                for own, name in zip(sections["images"], names, strict=True)
            ]
            columns = lists.columns(detections) | {"score": detections.score}
            write_data_set(folder / "dt.json", sections, columns)
    warnings += per_image.left_out("VOC", _lost(contents))
    return [Path(out, name) for name in ("Annotations", "dt.json")[: 1 + (detections is not None)]]


def _add(parent: Element, **children: Any) -> None:
    for tag, value in children.items():
        text = f"{value:.12g}" if isinstance(value, float | bool) else str(value)
        if _NOT_XML.search(text):
            raise InputError(f"XML cannot hold {show(text)}.\nRename it, or convert to coco.")
        SubElement(parent, tag).text = text


def _add_attributes(item: Element, row: Row) -> None:
    """Those that VOC has no tag for go where CVAT puts them."""
    inner = row.get("attributes")
    every = row | (inner if isinstance(inner, dict) else {})
    plain = {
        k: v
        for k, v in every.items()
        if isinstance(v, str | int | float) and k not in ("id", "num_keypoints")
    }
    _add(item, **{tag: plain.pop(tag) for tag in _OWN_TAGS if tag in plain})
    if plain:
        listed = SubElement(item, "attributes")
        for name, value in plain.items():
            _add(SubElement(listed, "attribute"), name=name, value=value)


def _lost(contents: Contents) -> list[str]:
    truths = contents.truths
    lost = []
    if crowds := int(truths.crowd.sum()):
        lost.append(f"{counted(crowds, 'crowd')}, which become difficult objects")
    lost += [
        f"the {key} of {counted(contents.having(key), 'object')}"
        for key in SHAPES
        if contents.having(key)
    ]
    nested = {
        key
        for row in contents.object_rows()
        for key, value in row.items()
        if isinstance(value, list | dict)
    }
    if nested := nested - {*SHAPES, "attributes"}:
        lost.append(f"the lists {show_some(sorted(nested))}")
    unused = truths.classes.judged & (np.bincount(truths.label, minlength=len(truths.classes)) == 0)
    if unused.any():
        lost.append(f"{counted(int(unused.sum()), 'listed class')} with no objects")
    return lost + per_image.lost_by_both(contents)
