"""Fixing Pascal VOC's XML."""

from __future__ import annotations

import os
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, indent, tostring

from defusedxml.ElementTree import DefusedXMLParser

from detmap.analysis.fix.changes import Change, Changes
from detmap.analysis.fix.copying import copy_tree
from detmap.errors import InputError
from detmap.io.sources import contents
from detmap.support.atomic import new_folder, write_bytes

_SIDES = "xmin", "ymin", "xmax", "ymax"


def write(gt: Path, changes: Changes, out: str | os.PathLike[str]) -> Path:
    edited = {path: _edited(path, own) for path, own in changes.by_file().items()}
    if gt.is_dir():
        with new_folder(out) as folder:
            copy_tree(gt, folder, edited)
    else:
        write_bytes(out, next(iter(edited.values()), contents(gt)))
    return Path(out)


def _edited(path: str, changes: list[tuple[int | None, Change]]) -> bytes:
    root = Element("annotation")
    if os.path.exists(path):  # an image without objects needs no file
        parser = DefusedXMLParser(target=TreeBuilder(insert_comments=True))
        parser.feed(contents(path))
        root = parser.close()
    objects = _children(root, "object")
    for place, change in changes:
        item = _new_object(root) if place is None else objects[place]
        if change.is_removed:
            root.remove(item)
        if change.name is not None:
            _children(item, "name")[0].text = change.name
        if change.box is not None:
            if not _children(item, "bndbox"):
                raise InputError(
                    f"{path} has a rotated box, which cannot be moved to an upright one.\n"
                    "Reject that issue, and move it in your labelling tool."
                )
            x, y, width, height = change.box
            # Most readers of VOC take only whole pixels.
            corners = round(x), round(y), round(x + width), round(y + height)
            for side, value in zip(_SIDES, corners, strict=True):
                _children(_children(item, "bndbox")[0], side)[0].text = str(value)
    return tostring(root, "unicode").encode() + b"\n"


def _children(parent: Element, tag: str) -> list[Element]:
    return [child for child in parent if str(child.tag).rpartition("}")[2].lower() == tag]


def _new_object(root: Element) -> Element:
    item = SubElement(root, "object")
    for tag, text in ("name", ""), ("pose", "Unspecified"), ("truncated", "0"), ("difficult", "0"):
        SubElement(item, tag).text = text
    SubElement(item, "bndbox").extend(map(Element, _SIDES))
    indent(item, "\t", 1)
    item.tail = "\n"
    return item
