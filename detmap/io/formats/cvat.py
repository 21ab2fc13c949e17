"""CVAT's XML, for images or for a video."""

from __future__ import annotations

import math
import re
from xml.etree.ElementTree import Element

from detmap.errors import InputError, show
from detmap.io.formats.drawings import Drawings, around
from detmap.io.formats.source import Source
from detmap.io.parsing.xml_tree import roots, starts_with, text_at
from detmap.io.records import Records
from detmap.io.values import number

MAX_FRAMES = 10_000_000


def recognises(source: Source) -> bool:
    return starts_with(source.head, "annotations")


def read(source: Source) -> Records:
    drawings = Drawings(source.name, "cvat")
    for root, where in roots(source.paths, source.shown(source.paths), "annotations"):
        _add_export(root, where, drawings)
    return drawings.records()


def _add_export(root: Element, where: str, drawings: Drawings) -> None:
    for image in root.findall("image"):
        name = image.get("name") or image.get("id") or ""
        drawings.add_image(name, image.get("width"), image.get("height"))
        for count, shape in enumerate(image, start=1):
            if shape.tag != "tag":  # a tag labels the whole image
                _add_shape(
                    shape, shape.get("label"), f"{where}, image {name}, shape {count}", drawings, -1
                )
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
                _add_shape(
                    shape, track.get("label"), place, drawings, frames.index(int(frame_number))
                )


def _add_shape(
    shape: Element, label: str | None, place: str, drawings: Drawings, image: int
) -> None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name)) for name in names]

    degrees = number(shape.get("rotation") or 0)
    turn = math.radians(degrees) if math.isfinite(degrees) else math.nan
    cos, sin = abs(math.cos(turn)), abs(math.sin(turn))
    if shape.tag == "box":
        corners = left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        if turn:
            x = (left + right) / 2
            y = (top + bottom) / 2
            a = (right - left) / 2
            b = (bottom - top) / 2
            corners = _about(x, y, a * cos + b * sin, a * sin + b * cos)
    elif shape.tag == "ellipse":
        x, y, a, b = numbers("cx", "cy", "rx", "ry")
        corners = _about(x, y, math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos))
    elif shape.tag == "polygon":
        corners = around([point.split(",") for point in (shape.get("points") or "").split(";")])
    elif shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        corners = [left, top, left + width, top + height]
    else:
        drawings.skip(shape.tag)
        return
    marks = {
        (mark.get("name") or "").lower(): (mark.text or "").strip()
        for mark in shape.findall("attribute")
    }
    crowd = marks.get("iscrowd") or marks.get("is_crowd")
    drawings.add(
        place, label, corners, image=image, difficult=marks.get("difficult"), iscrowd=crowd
    )


def _about(x: float, y: float, across: float, down: float) -> list[float]:
    return [x - across, y - down, x + across, y + down]
