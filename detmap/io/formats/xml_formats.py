"""Pascal VOC and CVAT XML."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from detmap.errors import InputError, show
from detmap.io.folders import relative_names
from detmap.io.formats.drawings import Drawings, around
from detmap.io.records import Records
from detmap.io.sources import check_size
from detmap.io.values import number
from detmap.kernels.json_text import MAX_NESTING
from detmap.support import parallel

MAX_XML_BYTES = 1 << 30
MAX_FRAMES = 10_000_000


def parse(path: str, source: str) -> Element:
    """Parse with no entities. Tags lose their case and namespace."""
    check_size(source, Path(path).stat().st_size, MAX_XML_BYTES)
    depth = 0
    try:
        with open(path, "rb") as file:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                depth += 1 if event == "start" else -1
                element.tag = element.tag.rpartition("}")[2].lower()
                if depth > MAX_NESTING:
                    raise InputError(
                        f"{source} nests more than {MAX_NESTING} deep, the limit.\nCheck the file."
                    )
    except DefusedXmlException as error:
        raise InputError(
            f"{source} declares XML entities, which are not expanded.\nRemove its DOCTYPE."
        ) from error
    except (ParseError, LookupError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{source} is not valid XML: {error}.\nCorrect it, or export it again."
        ) from error
    root: Element = element
    return root


def read(folder: Path, paths: Sequence[str], source: str, kind: str | None) -> Records:
    drawings = Drawings(source, kind or "voc")
    names = relative_names(folder, paths)
    shown = [source] if len(paths) == 1 and not Path(source).is_dir() else paths
    roots = parallel.stream(
        lambda at: parse(paths[at], shown[at]), range(len(paths)), "reading", ahead=1
    )
    for root, name, where in zip(roots, names, shown, strict=True):
        if root.tag == "annotation" and kind != "cvat":
            _voc(root, name, where, drawings)
        elif root.tag == "annotations" and kind != "voc":
            _cvat(root, where, drawings)
        else:
            raise InputError(
                f"{where} has the root element <{root.tag}>.\n"
                "Give Pascal VOC files, with <annotation>, or a CVAT export, with <annotations>."
            )
    return drawings.records()


def _text(element: Element, path: str) -> str | None:
    return (element.findtext(path) or "").strip() or None


def _voc(root: Element, name: str, where: str, drawings: Drawings) -> None:
    size = _text(root, "size/width"), _text(root, "size/height")
    drawings.add_image_of_file(name, _text(root, "filename") or "", *size)
    for count, item in enumerate(root.findall("object"), start=1):
        corners = [_text(item, f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
        drawings.add(
            f"{where}, object {count}",
            _text(item, "name"),
            corners,
            difficult=_text(item, "difficult"),
        )


def _cvat(root: Element, where: str, drawings: Drawings) -> None:
    for image in root.findall("image"):
        name = image.get("name") or image.get("id") or ""
        drawings.add_image(name, image.get("width"), image.get("height"))
        for count, shape in enumerate(image, start=1):
            if shape.tag != "tag":  # a tag labels the whole image
                _cvat_shape(
                    shape, shape.get("label"), f"{where}, image {name}, shape {count}", drawings, -1
                )
    tracks = root.findall("track")
    if not tracks:
        return
    first, last = (number(_text(root, f"meta/*/{end}_frame") or "nan") for end in ("start", "stop"))
    if drawings.images or not 0 <= first <= last < first + MAX_FRAMES:
        raise InputError(
            f"{where} has tracks, but not one video's range of frames.\n"
            "Export it as 'CVAT for images'."
        )
    step = re.fullmatch(r"step=([1-9]\d{0,8})", _text(root, "meta/*/frame_filter") or "")
    frames = range(int(first), int(last) + 1, int(step[1]) if step else 1)
    size = [_text(root, f"meta//original_size/{side}") for side in ("width", "height")]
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
                _cvat_shape(
                    shape, track.get("label"), place, drawings, frames.index(int(frame_number))
                )


def _cvat_shape(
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
