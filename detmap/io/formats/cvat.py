"""CVAT's XML, for images or for a video."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from detmap.errors import InputError, show, show_some
from detmap.io.formats.drawings import Drawings, around_ellipse, outlined, turned
from detmap.io.formats.source import Source
from detmap.io.parsing.xml_tree import roots, starts_with, text_at
from detmap.io.records import Records
from detmap.support.scalars import number
from detmap.support.spelling import folded

MAX_FRAMES = 10_000_000


def recognises(source: Source) -> bool:
    return starts_with(source.head, "annotations")


def read(source: Source) -> Records:
    drawings, split = Drawings(source, "cvat"), source.options.split
    exports = list(roots(source.paths, source.shown(source.paths), "annotations"))
    subsets = sorted(
        {image.get("subset") or "" for root, _ in exports for image in root.findall("image")}
    )
    chosen = [subset for subset in subsets if split is None or folded(subset) == folded(split)]
    if any(subsets) and not chosen:
        raise InputError(
            f"{source.name} has no subset {show(split)}.\nChoose from {show_some(subsets)}."
        )
    for root, where in exports:
        _add_export(root, where, drawings, chosen or subsets)
    records = drawings.records()
    records.is_split = any(subsets)
    if len(chosen) > 1:
        records.warnings.append(
            f"{source.name} holds the subsets {show_some(chosen)}, and all are scored. Pass --split "
            "to choose one."
        )
    return records


def _add_export(root: Element, where: str, drawings: Drawings, subsets: list[str]) -> None:
    for image in root.findall("image"):
        if (subset := image.get("subset") or "") not in subsets:
            continue
        name, details = (
            image.get("name") or image.get("id") or "",
            {"subset": subset} if subset else {},
        )
        drawings.add_image(name, image.get("width"), image.get("height"), **details)
        for count, shape in enumerate(image, start=1):
            if shape.tag != "tag":  # a tag labels the whole image
                _add_shape(shape, shape, f"{where}, image {name}, shape {count}", drawings, -1)
    tracks = root.findall("track")
    if not tracks:
        return
    first, last = (
        number(text_at(root, f"meta/*/{end}_frame") or "nan") for end in ("start", "stop")
    )
    if drawings.images or not 0 <= first <= last < first + MAX_FRAMES:
        raise InputError(
            f"{where} has tracks, but not one video's range of frames.\n"
            "Export it as 'CVAT for images'."
        )
    step = re.fullmatch(r"step=([1-9]\d{0,8})", text_at(root, "meta/*/frame_filter") or "")
    frames = range(int(first), int(last) + 1, int(step[1]) if step else 1)
    size = [text_at(root, f"meta//original_size/{side}") for side in ("width", "height")]
    for frame in frames:
        drawings.add_image(f"frame_{frame:06}", *size, id=frame)
    for track in tracks:
        for shape in track:
            place, frame_number = f"{where}, track {track.get('id')}", number(shape.get("frame"))
            if not (frame_number.is_integer() and int(frame_number) in frames):
                raise InputError(
                    f"{place}: frame {show(shape.get('frame'))} is not in the video.\n"
                    "Export it again."
                )
            if shape.get("outside") != "1":
                _add_shape(shape, track, place, drawings, frames.index(int(frame_number)))


def _add_shape(shape: Element, owner: Element, place: str, drawings: Drawings, image: int) -> None:
    """`owner` has the label and the group: it is the shape itself, or its track."""

    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name)) for name in names]

    degrees, polygon = number(shape.get("rotation") or 0), None
    if shape.tag == "box":
        corners = left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        around, polygon = outlined(
            turned(corners, degrees, [(left + right) / 2, (top + bottom) / 2])
        )
        corners = around if degrees else corners
    elif shape.tag == "ellipse":
        corners = around_ellipse(numbers("cx", "cy", "rx", "ry"), degrees)
    elif shape.tag == "polygon":
        corners, polygon = outlined([p.split(",") for p in (shape.get("points") or "").split(";")])
    elif shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        corners = [left, top, left + width, top + height]
    else:
        drawings.skip(shape.tag)
        return
    marks = {(a.get("name") or "").lower(): a.text for a in shape.findall("attribute")}
    flags = {
        "difficult": marks.get("difficult"),
        "iscrowd": marks.get("iscrowd") or marks.get("is_crowd"),
    }
    group = None if owner.get("group_id") in ("0", "") else owner.get("group_id")
    fields = shape.attrib | marks if drawings.source.wants_fields else None
    drawings.add(
        place,
        owner.get("label"),
        corners,
        polygon,
        image=image,
        group=group,
        fields=fields,
        **flags,
    )
