"""CVAT's XML, for images or for a video."""

from __future__ import annotations

import re
from bisect import bisect_left
from xml.etree.ElementTree import Element

from detmap.errors import InputError, show, show_some
from detmap.io.formats.drawings import Drawings, around_ellipse, outlined, turned
from detmap.io.formats.source import Source
from detmap.io.formats.videos import frames
from detmap.io.parsing.xml_tree import roots, starts_with, text_at
from detmap.io.records import Records
from detmap.support.scalars import number
from detmap.support.spelling import canonical, folded

_NO_AREA = "tag", "points", "polyline", "skeleton", "cuboid"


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
    video = None
    left_out: list[str] = []
    for root, where in exports:
        _add_images(root, where, drawings, chosen or subsets)
        if root.find("track") is not None:
            video = _frames_of(root, where, drawings)
            left_out = _add_tracks(root, where, drawings, video)
    records = drawings.records()
    records.info = video
    records.complete = not left_out
    records.deviations += left_out
    _list_classes(records, [root for root, _ in exports], source.geometry)
    records.is_split = any(subsets)
    if len(chosen) > 1:
        records.warnings.append(
            f"{source.name} holds the subsets {show_some(chosen)}, and all are scored. Pass --split "
            "to choose one."
        )
    return records


def _list_classes(records: Records, exports: list[Element], geometry: str) -> None:
    """A label that was offered and never drawn is a class with no objects."""
    unscored = {*_NO_AREA} - ({"points"} if geometry == "point" else set())
    offered = {
        text_at(label, "name")
        for root in exports
        for label in root.iterfind("meta/*/labels/label")
        if text_at(label, "type") not in unscored and label.find("parent") is None
    }
    drawn = set(records.label.values)
    if drawn < offered and all(isinstance(canonical(name), str) for name in offered):
        records.categories = [{"id": name, "name": name} for name in offered]


def _add_images(root: Element, where: str, drawings: Drawings, subsets: list[str]) -> None:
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


def _frames_of(root: Element, where: str, drawings: Drawings) -> range:
    first, last = (number(text_at(root, f"meta/*/{end}_frame")) for end in ("start", "stop"))
    if drawings.images or not 0 <= first <= last <= frames.LAST_FRAME:
        raise InputError(
            f"{where} has tracks, but not one video's range of frames.\n"
            "Export it as 'CVAT for images'."
        )
    step = re.fullmatch(r"step=([1-9]\d{0,8})", text_at(root, "meta/*/frame_filter") or "")
    return range(int(first), int(last) + 1, int(step[1]) if step else 1)


def _add_tracks(root: Element, where: str, drawings: Drawings, video: range) -> list[str]:
    """Give what must be said of frames that are not listed."""
    shapes = []
    for track in root.iterfind("track"):
        place = f"{where}, track {track.get('id')}"
        for shape in track:
            if shape.get("outside") == "1" or shape.tag == "attribute":  # it may lie past the end
                continue
            frame = number(shape.get("frame"))
            if not (frame.is_integer() and int(frame) in video):
                raise InputError(
                    f"{place}: frame {show(shape.get('frame'))} is not in the video.\n"
                    "Export it again."
                )
            shapes.append((int(frame), shape, track, place))
    [listed], left_out = frames.listed([video], [{frame for frame, *_ in shapes}], drawings.source)
    size = [text_at(root, f"meta//original_size/{side}") for side in ("width", "height")]
    for frame in listed:
        drawings.add_image(f"frame_{frame:06}", *size, id=frame)
    for frame, shape, track, place in shapes:
        _add_shape(shape, track, place, drawings, bisect_left(listed, frame))
    return left_out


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
    elif shape.tag != "points":
        drawings.skip(shape.tag)
        return
    marks = {(a.get("name") or "").lower(): a.text for a in shape.findall("attribute")}
    flags = {
        "difficult": marks.get("difficult"),
        "iscrowd": marks.get("iscrowd") or marks.get("is_crowd"),
    }
    group = None if owner.get("group_id") in ("0", "") else owner.get("group_id")
    fields = shape.attrib | marks if drawings.source.wants_fields else None
    if shape.tag == "points":
        points = [point.split(",") for point in (shape.get("points") or "").split(";")]
        label = owner.get("label")
        drawings.add_points(place, shape.tag, label, points, image=image, fields=fields, **flags)
        return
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
