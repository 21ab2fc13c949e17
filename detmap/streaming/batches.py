"""A training loop's batch: a list with an entry per image, as torchvision has them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from detmap.data import Id
from detmap.errors import InputError, show
from detmap.geometry.boxes import BoxFormat, areas, as_xywh
from detmap.geometry.shapes import Geometry, Shapes
from detmap.io import checks, values
from detmap.io.formats.columns import as_boxes
from detmap.io.records import Keys, Records, Role
from detmap.io.shapes import geometries
from detmap.protocols import Protocol
from detmap.support.checks import as_array, as_column, as_floats
from detmap.support.dtypes import Array, Floats, Floats2D, Indices

if TYPE_CHECKING:
    from detmap.io.shapes.outlines import Outlines

_NUMBERS = {
    "detection": {"scores": "score"},
    "annotation": {name: name for name in ("area", "iscrowd", "difficult")},
}
_SHAPE_KEYS = {
    "segm": ("masks", "segmentation"),
    "keypoints": ("keypoints",),
    "obb": ("xyxyxyxy", "boxes"),  # supervision has both, and its boxes are upright
}


class Side(NamedTuple):
    """The predictions or the targets of some images, end to end, in arrays of their own."""

    counts: Array  # rows per image
    boxes: Floats2D
    labels: Array  # int64, or objects if any is text
    numbers: dict[str, Floats]
    shapes: Shapes | None = None  # with these, `boxes` are xywh

    @property
    def image(self) -> Indices:
        return np.arange(len(self.counts), dtype=np.int32).repeat(self.counts)

    def keeping(self, images: Array) -> Side:
        rows = images.repeat(self.counts)
        return Side(
            self.counts[images],
            self.boxes[rows],
            self.labels[rows],
            {n: c[rows] for n, c in self.numbers.items()},
            self.shapes and self.shapes.take(rows),
        )

    @classmethod
    def joined(cls, sides: list[Side]) -> Side:
        numbers = {
            name: np.concatenate([side.numbers[name] for side in sides])
            for name in sides[0].numbers
        }
        counts, boxes, labels = (
            np.concatenate([side[field] for side in sides]) for field in range(3)
        )
        shapes = [side.shapes for side in sides if side.shapes]
        return cls(
            counts, boxes, labels, numbers, shapes[0].followed_by(shapes[1:]) if shapes else None
        )


def as_entries(given: Any, name: str, box_format: BoxFormat) -> list[Mapping[str, Any]]:
    entries = list(given) if isinstance(given, list | tuple) else [given]
    for place, entry in enumerate(entries):
        if type(entry) is dict or isinstance(entry, Mapping):
            continue
        if not hasattr(entry, "xyxy"):
            raise InputError(
                f"{name}[{place}] is {show(entry)}.\nGive a dict of boxes and labels per image."
            )
        if box_format != "xyxy":
            raise InputError(
                f"{name}[{place}] is supervision's, so its boxes are xyxy.\nSet box_format to that."
            )
        fields = {"boxes": entry.xyxy, "labels": entry.class_id, "scores": entry.confidence}
        fields["masks"] = getattr(entry, "mask", None)
        entries[place] = {**getattr(entry, "metadata", {}), **entry.data, **fields}
    return entries


def image_id(entry: Mapping[str, Any], name: str, place: int) -> Id | None:
    given = entry.get("image_id")
    if given is None or type(given) is int:
        return given
    plain = values.plain(given)
    key = values.as_id(plain[0] if isinstance(plain, list) and len(plain) == 1 else plain)
    if key is None:
        raise InputError(
            f"{name}[{place}]: image_id is {show(plain)}.\nGive one whole number, or text."
        )
    return key


class Reading(NamedTuple):
    """How a batch is read."""

    box_format: BoxFormat
    protocol: Protocol
    frames: Floats2D  # each image's width and height, for masks; filled in where it is NaN
    warnings: list[str]


def read_side(entries: list[Mapping[str, Any]], name: str, role: Role, reading: Reading) -> Side:
    geometry, box_format = reading.protocol.geometry, reading.box_format
    outlines = None
    if geometry == "bbox":
        parts = _column(entries, name, "boxes", None)
    else:
        outlines, parts = _outlines(entries, name, geometry, boxed=role == "annotation")
    counts = [len(part) for part in parts]
    labels = _labels(_column(entries, name, "labels", counts), name)
    numbers = {}
    for key, field in _NUMBERS[role].items():
        if key == "scores" or any(entry.get(key) is not None for entry in entries):
            numbers[field] = as_floats(
                np.concatenate(_column(entries, name, key, counts)), f"{name}: {key}"
            )
    side = Side(
        np.array(counts), as_floats(np.concatenate(parts), f"{name}: boxes"), labels, numbers
    )

    def locate(row: int) -> str:
        image = int(side.image[row])
        return f"{name}[{image}], row {row - sum(counts[:image])}"

    unused = Keys(np.empty(0, np.int32), [])
    records = Records(
        name, role, unused, unused, side.boxes, numbers, outlines=outlines, locator=locate
    )
    checks.check_boxes(records, box_format, optional=bool(outlines))
    (checks.check_scores if role == "detection" else checks.check_annotations)(records)
    for rows, problem, _ in records.faults:
        raise InputError(
            f"{locate(rows[0])}: {problem(rows[0])}.\nFix or remove that row, and check box_format."
        )
    if outlines:
        side = _with_shapes(side, records, reading)
    if role == "annotation":
        numbers["area"] = areas(side.boxes, box_format, numbers.get("area"))
        for flag in "iscrowd", "difficult":
            numbers.setdefault(flag, np.zeros(len(side.boxes)))
    return side


def _outlines(
    entries: list[Mapping[str, Any]], name: str, geometry: Geometry, *, boxed: bool
) -> tuple[Outlines, list[Array]]:
    """All the shapes, and each image's boxes. Only an object with keypoints needs its box."""
    from detmap.io.shapes.outlines import Outlines

    geometries.reader(geometry)
    parts, boxes = [], []
    for place, entry in enumerate(entries):
        given = [entry[key] for key in _SHAPE_KEYS[geometry] if entry.get(key) is not None]
        if not given and values.plain(entry.get("labels")) not in ([], ()):
            raise InputError(
                f"{name}[{place}] has no {' or '.join(_SHAPE_KEYS[geometry])}; it has "
                f"{show(list(entry))}.\n"
                "Add that key."
            )
        parts.append(Outlines.parsed(given[0] if given else [], geometry))
        boxes.append(np.full((len(parts[-1].kind), 4), np.nan))
        if boxed and geometry == "keypoints" and entry.get("boxes") is not None:
            stated = as_boxes(entry["boxes"], f"{name}[{place}]: boxes")
            if len(stated) != len(boxes[-1]):
                raise InputError(
                    f"{name}[{place}]: boxes and keypoints differ in length.\n"
                    "Give one of each per row."
                )
            boxes[-1] = stated
    return Outlines.joined(parts), boxes


def _with_shapes(side: Side, records: Records, reading: Reading) -> Side:
    boxes, protocol = as_xywh(side.boxes, reading.box_format), reading.protocol
    setting = geometries.Setting(side.image, reading.frames, None, boxes, protocol.sigmas)
    shapes, area, unlabelled = geometries.read_shapes(records, protocol.geometry, setting)
    for rows, problem, remedy in records.faults:
        raise InputError(f"{records.locate(rows[0])}: {problem(rows[0])}.\n{remedy}.")
    reading.warnings.extend(records.warnings)
    side.numbers["area"] = area
    if unlabelled is not None:
        side.numbers["unlabelled"] = unlabelled.astype(np.float64)
    return side._replace(boxes=shapes.boxes, shapes=shapes)


def _column(
    entries: list[Mapping[str, Any]], name: str, key: str, counts: list[int] | None
) -> list[Array]:
    """One array per image. Those that are already well shaped cost one test each."""
    parts = []
    for place, entry in enumerate(entries):
        part = entry.get(key)
        if part is None:
            if counts is None or (counts[place] and key in ("labels", "scores")):
                raise InputError(
                    f"{name}[{place}] has no {key}; it has {show(list(entry))}.\nAdd that key."
                )
            part = np.full(counts[place], np.nan)
        elif type(part) is not np.ndarray:
            part = as_array(part, f"{name}[{place}]: {key}")
        if counts is None:
            if part.shape[1:] != (4,):
                part = as_boxes(part, f"{name}[{place}]: {key}")
        elif part.shape != (counts[place],):
            part = as_column(part, f"{name}[{place}]: {key}", counts[place])
        parts.append(part)
    return parts


def _labels(parts: list[Array], name: str) -> Array:
    filled = [
        part for part in parts if len(part)
    ]  # an empty tensor is float32, whatever the others
    labels = np.concatenate(filled) if filled else np.empty(0, np.int64)
    if labels.dtype.kind == "i":
        return labels.astype(np.int64, copy=False)
    written = Keys.of(labels if labels.dtype != object else list(map(values.as_id, labels)))
    ids = list(map(values.as_id, written.values))
    if None in ids:
        _refuse_label(name, labels[(written.codes == ids.index(None)).argmax()])
    whole = all(isinstance(key, int) and abs(key) < 2**63 for key in ids)
    return np.array(ids, np.int64 if whole else object)[written.codes]


def _refuse_label(name: str, label: Any) -> NoReturn:
    raise InputError(
        f"{name} has the label {show(values.plain(label))}.\n"
        "Give whole numbers or text, not scores."
    )
