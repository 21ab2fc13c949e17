"""From a source's outlines to checked shapes. Each geometry's code is imported only when used."""

from __future__ import annotations

from collections.abc import Callable, Collection
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from detmap.data import Truths
from detmap.errors import InputError
from detmap.geometry.shapes import Geometry, Shapes
from detmap.io.image_sizes import frames_of, learn_frames
from detmap.io.records import Records
from detmap.support.dtypes import Bools, Floats, Floats2D, Indices

if TYPE_CHECKING:
    from detmap.io.shapes.outlines import Outlines

# The fields of a COCO record that may hold its shape. Of two, the later one counts.
FIELDS: dict[Geometry, tuple[str, ...]] = {
    "bbox": (),
    "segm": ("segmentation",),
    "keypoints": ("keypoints",),
    "obb": ("segmentation", "rbox", "poly"),
}
_READERS = {"segm": "masks", "keypoints": "keypoints", "obb": "rotated"}
_SOURCES = {
    "segm": "COCO JSON with segmentation, or YOLO polygons",
    "keypoints": "COCO JSON with keypoints, or YOLO pose labels",
    "obb": "DOTA or YOLO-OBB text, or COCO JSON with poly or rbox",
}


class Setting(NamedTuple):
    """What a record's shape is read against."""

    image: Indices  # per record; NOT_FOUND for one that is refused anyway
    frames: Floats2D  # each image's width and height, or NaN; a mask's own size fills one in
    scale: Floats2D | None  # per record, if it is in fractions of the image
    boxes: Floats2D  # as stated, xywh in pixels, or NaN
    sigmas: tuple[float, ...] | None


class Shaped(NamedTuple):
    shapes: Shapes
    area: Floats  # for the area ranges
    unlabelled: Bools | None = None  # objects with nothing to find


def reader(geometry: Geometry) -> Callable[[Records, Outlines, Setting], Shaped]:
    """Call this before any kernel runs, so that a first run compiles all it needs at once."""
    return import_module(f"detmap.io.shapes.{_READERS[geometry]}").read  # type: ignore[no-any-return]


def suggest(fields: Collection[str], source: str) -> None:
    """For a source with no boxes: if it has other shapes, name their geometry."""
    for geometry, names in FIELDS.items():
        if found := [name for name in names if name in fields]:
            raise InputError(
                f"{source} has {found[0]} and no bbox.\nPass --geometry {geometry} to score that."
            )


def known_frames(truths: Truths) -> Floats2D:
    """Each image's width and height: as stated, or else as its objects' masks have them."""
    frames = frames_of(truths.images)
    if (sizes := getattr(truths.shapes, "sizes", None)) is not None:
        learn_frames(frames, truths.image, sizes)
    return frames


def read_shapes(records: Records, geometry: Geometry, setting: Setting) -> Shaped:
    from detmap.io.shapes.outlines import Outlines

    if geometry == "obb":  # an upright box beside a rotated one says nothing of its area
        setting = setting._replace(boxes=np.full_like(setting.boxes, np.nan))
    none = np.zeros(len(records), np.int64)
    outlines = records.outlines or Outlines.of_lists(np.empty(0), none, none)
    # Detections with no masks are scored as their boxes, as in pycocotools.
    needed = len(records) and (geometry, records.role) != ("segm", "detection")
    if needed and not outlines.kind.any() and not records.faults:
        raise InputError(
            f"{records.source} gives no shapes for the geometry {geometry}.\n"
            f"Give {_SOURCES[geometry]}; or score its boxes with --geometry bbox."
        )
    return reader(geometry)(records, outlines, setting)


def stated_or(records: Records, boxes: Floats2D, own: Floats) -> Floats:
    """The areas that pycocotools would use: stated ones, or for results with boxes the boxes'."""
    stated = records.numbers.get("area")
    if stated is None and records.role == "detection" and not np.isnan(boxes[:1]).any():
        stated = boxes[:, 2] * boxes[:, 3]
    return own if stated is None else np.where(np.isnan(stated), own, stated)
