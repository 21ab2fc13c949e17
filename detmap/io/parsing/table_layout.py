"""Telling from a table's column names what each column holds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from detmap.errors import InputError, show, show_some
from detmap.geometry.boxes import BoxFormat
from detmap.io.records import LabelKind

# Names with case and punctuation removed, the most specific first.
_NAMES = {
    "image": "imageid imgid image img frameid frame frameindex frameidx framenumber framenum videoframe",
    "file_name": "filename file imagename imagefile imagefilename imagepath imgpath filepath path",
    "label": "categoryid classid labelid catid classindex cls class label category",
    "name": "categoryname classname labelname name class label category",
    "score": "score confidence conf confidencescore probability prob confscore",
    "area": "area",
    "radius": "radius",
    "iscrowd": "iscrowd crowd isgroupof",
    "difficult": "difficult",
    "ignore": "ignore",
    "image_width": "imagewidth imgwidth imgw",
    "image_height": "imageheight imgheight imgh",
}
_STATED_IDS = {"categoryid", "classid", "labelid", "catid", "classindex"}
_STATED_NAMES = {"categoryname", "classname", "labelname", "name"}
_SPLITS = {"split", "subset"}
_GROUPS = {*_SPLITS, "folder", "directory", "dir"} | {
    kind + ending
    for kind in ("video", "vid", "sequence", "seq", "clip", "camera", "cam", "scene", "recording")
    for ending in ("", "id", "name", "file", "path")
}
_CORNERS = (
    "xmin ymin xmax ymax",
    "x1 y1 x2 y2",
    "left top right bottom",
    "xtl ytl xbr ybr",
    "x0 y0 x1 y1",
)
_CENTRES = "cx cy", "xc yc", "xcenter ycenter", "centerx centery", "xcentre ycentre"
_ORIGINS = "xmin ymin", "x1 y1", "left top", "x y"
_BOXES: list[tuple[str, BoxFormat | None]] = [
    *((names, "xyxy") for names in _CORNERS),
    *((f"{names} {size}", "cxcywh") for names in _CENTRES for size in ("w h", "width height")),
    *((f"{names} {size}", "xywh") for names in _ORIGINS for size in ("w h", "width height")),
    ("bbox", "xywh"),  # COCO's own name
    ("xyxy", "xyxy"),
    ("box", None),
    ("boxes", None),
    ("bboxes", None),  # corners in some libraries, and COCO's boxes in others
]
_POINTS = "x y", *_CENTRES, "pointx pointy", "centroidx centroidy"


class Layout(NamedTuple):
    """Columns by position."""

    fields: dict[str, int]
    box: list[int]  # four columns, one of lists, or a point's two
    box_format: BoxFormat | None
    open_images: bool
    groups: list[int]  # columns that may tell one frame 1 from another
    split: int | None
    labels_are: LabelKind


def _folded(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"\(.*\)", "", name)).lower()


def _names_in(header: Sequence[str]) -> list[str]:
    """A plural, such as `labels`, stands for its singular unless the table has that too."""
    names = list(map(_folded, header))
    singulars = [_SINGULARS.get(name, name) for name in names]
    return [own if one in names else one for own, one in zip(names, singulars, strict=True)]


def _plural(name: str) -> str:
    if name.endswith("y"):
        return name[:-1] + "ies"
    return name + ("es" if name.endswith(("s", "x")) else "s")


def _place(names: list[str], source: str, name: str) -> int:
    if names.count(name) > 1:
        raise InputError(f"{source} has two columns named {show(name)}.\nRemove or rename one.")
    return names.index(name)


def fields_of(header: Sequence[str], source: str) -> dict[str, int]:
    names = _names_in(header)
    fields: dict[str, int] = {}
    for field, choices in _NAMES.items():
        if found := [
            n for n in choices.split() if n in names and names.index(n) not in fields.values()
        ]:
            fields[field] = _place(names, source, found[0])
    return fields


def layout_of(header: Sequence[str], source: str) -> Layout:
    names = _names_in(header)
    fields = fields_of(header, source)
    place = partial(_place, names, source)
    boxes = [
        (sides, box_format)
        for prefix in ("bbox", "box", "")
        for spelled, box_format in _BOXES
        if set(sides := [prefix + name for name in spelled.split()]) <= set(names)
    ]
    boxes += [(sides, "xywh") for own in _POINTS if set(sides := own.split()) <= set(names)]
    needed = {
        "the image (image_id or file_name)": fields.keys() & {"image", "file_name"},
        "the box (xmin, ymin, xmax, ymax; or x, y, w, h; or bbox)": boxes,
    }
    lacking = [what for what, present in needed.items() if not present]
    if lacking:
        raise InputError(
            f"{source} has no column for {' or '.join(lacking)}; it has {show_some(header, 12)}.\n"
            "Name the columns so, in a header row."
        )
    sides, box_format = boxes[0]
    # Beside corners, a width and height are the image's only in TensorFlow's layout.
    if {"width", "height"} <= set(names) - set(sides) and (
        box_format != "xyxy" or "filename" in names
    ):
        fields = {"image_width": place("width"), "image_height": place("height")} | fields
    open_images = {"imageid", "labelname", "xmin"} <= set(names)
    groups = sorted((at for at, name in enumerate(names) if name in _GROUPS), key=names.__getitem__)
    split = next((at for at in groups if names[at] in _SPLITS), None)
    label = names[fields.get("label", fields.get("name", 0))]
    kind: LabelKind = (
        "ids" if label in _STATED_IDS else "names" if label in _STATED_NAMES else "either"
    )
    kind = kind if fields.keys() & {"label", "name"} else "absent"
    return Layout(fields, list(map(place, sides)), box_format, open_images, groups, split, kind)


def names_classes(column: str) -> bool:
    """Whether a column is surely the class's name. A plain `name` may be something else's."""
    return _names_in([column])[0] in _STATED_NAMES - {"name"}


def header_likeness(cells: Sequence[str]) -> int:
    """How many cells are names that a header could hold."""
    return sum(name.removeprefix("bbox") in _KNOWN for name in _names_in(cells) if name)


_SINGULARS = {_plural(name): name for name in [*" ".join(_NAMES.values()).split(), *_GROUPS]}
_KNOWN = {
    "",
    "id",
    "predictionstring",
    *" ".join([*_NAMES.values(), *(names for names, _ in _BOXES), *_POINTS]).split(),
}
