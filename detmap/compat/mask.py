"""pycocotools' `mask` module. An RLE is a dict of `size`, as [height, width], and `counts`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap.data import Keys, Remarks
from detmap.errors import InputError, announce, show
from detmap.geometry import boxes
from detmap.io import checks
from detmap.io.formats.columns import as_boxes
from detmap.io.options import InputOptions
from detmap.io.records import Records
from detmap.support.checks import as_array, as_column
from detmap.support.dtypes import Array
from detmap.support.scalars import number, plain

if TYPE_CHECKING:
    from detmap.geometry.masks import Masks

__all__ = ["area", "decode", "encode", "frPyObjects", "iou", "merge", "toBbox"]


def encode(bimask: Any) -> Any:
    """Pack a (height, width) mask, or a list from (height, width, n). Any value but 0 is on.

    >>> encode([[0, 1], [0, 1]])
    {'size': [2, 2], 'counts': b'22'}
    """
    from detmap.geometry.rasters import from_dense

    pixels = as_array(bimask, "the mask")
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biu":
        raise InputError(
            f"the mask has shape {pixels.shape} and holds {pixels.dtype}.\n"
            "Give (height, width) or (height, width, n), as booleans or whole numbers."
        )
    text, ends = from_dense(pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1))
    rles = [
        {"size": list(pixels.shape[:2]), "counts": part.tobytes()}
        for part in np.split(text, ends)[:-1]
    ]
    return rles[0] if pixels.ndim == 2 else rles


def decode(rleObjs: Any) -> Array:
    """Unpack one RLE to (height, width), or a list to (height, width, n)."""
    masks = _of_one_size(rleObjs)
    if isinstance(rleObjs, Mapping):
        return masks.dense(0)
    shape = *(masks.sizes[0] if len(rleObjs) else (0, 0)), len(rleObjs)
    pixels = np.empty(shape, np.uint8, order="F")
    for row in range(len(rleObjs)):
        pixels[..., row] = masks.dense(row)
    return pixels


def area(rleObjs: Any) -> Any:
    """The number of pixels of one RLE, or of each in a list."""
    areas = _masks(rleObjs).area.astype(np.uint32)
    return areas[0] if isinstance(rleObjs, Mapping) else areas


def toBbox(rleObjs: Any) -> Array:
    """The xywh box around one RLE, or around each in a list."""
    found = _masks(rleObjs).boxes
    return found[0] if isinstance(rleObjs, Mapping) else found


def merge(rleObjs: Any, intersect: Any = 0) -> dict[str, Any]:
    """The union, or the intersection."""
    from detmap.geometry.rasters import merged

    masks = _of_one_size(rleObjs)
    if len(masks.area) < 2:
        return _as_dicts(masks)[0] if len(masks.area) else {"size": [0, 0], "counts": b""}
    counts = merged(masks, intersect=bool(intersect)).text.tobytes()
    return {"size": masks.sizes[0].tolist(), "counts": counts}


def iou(dt: Any, gt: Any, pyiscrowd: Any) -> Any:
    """The (len(dt), len(gt)) overlaps of RLEs, or of xywh boxes. [] if either is empty."""
    crowd = as_column(pyiscrowd, "iscrowd", len(gt)).astype(bool)
    if not (len(dt) and len(gt)):
        return []
    if isinstance(dt[0], Mapping) != isinstance(gt[0], Mapping):
        raise InputError("one side holds RLEs and the other boxes.\nGive both the same kind.")
    rows, members = (np.arange(len(side), dtype=np.int32) for side in (dt, gt))
    groups, starts = np.zeros_like(rows), np.array([0, len(gt)], np.int64)
    if isinstance(dt[0], Mapping):
        masks = _of_one_size([*dt, *gt])
        batches = masks.overlapping_pairs(rows, groups, masks, members + len(dt), crowd, starts, 0)
    else:
        found = boxes.measure(as_boxes(dt, "dt"), rows, "xywh", "float64")
        objects = boxes.measure(as_boxes(gt, "gt"), members, "xywh", "float64")
        batches = boxes.overlapping_pairs(
            found, groups, objects, crowd, starts, arithmetic="float64", lowest=0
        )
    overlaps = np.zeros((len(dt), len(gt)), order="F")
    for near, targets, values in (pairs.listed() for pairs in batches):
        overlaps[near, targets] = values
    return overlaps


def frPyObjects(pyobj: Any, h: Any, w: Any) -> Any:
    """Pack polygons, uncompressed RLEs, or an array of xywh boxes: one, or a list of them."""
    if isinstance(pyobj, np.ndarray):
        return _as_dicts(_masks(list(boxes.outlines(as_boxes(pyobj, "the boxes"))), (h, w)))
    if isinstance(pyobj, Mapping) or (len(pyobj) and not hasattr(plain(pyobj[0]), "__len__")):
        return _as_dicts(_masks([pyobj], (h, w)))[0]
    return _as_dicts(_masks(pyobj, (h, w)))


def _of_segmentation(segmentation: Any, height: Any, width: Any) -> dict[str, Any]:
    """One RLE for an annotation's polygons together."""
    return _as_dicts(_masks([segmentation], (height, width)))[0]


def _masks(given: Any, frame: tuple[Any, Any] | None = None) -> Masks:
    """Check and pack. A polygon is drawn in `frame`, and an RLE keeps its own size."""
    from detmap.io.shapes import masks as reading
    from detmap.io.shapes.outlines import Outlines
    from detmap.kernels.json_shapes import HEIGHT, KIND

    shapes = [given] if isinstance(given, Mapping) else list(given)
    outlines, unused = Outlines.parsed(shapes, "segm"), Keys.same(len(shapes))
    sizes = outlines.table[:, HEIGHT:KIND]
    if polygons := [row for row, shape in enumerate(shapes) if not isinstance(shape, Mapping)]:
        if frame is None:
            raise InputError(
                f"{show(shapes[polygons[0]])} is no RLE.\nTurn polygons into RLEs with frPyObjects."
            )
        if not all(0 <= number(side) < 2**32 for side in frame):
            raise InputError(f"the image's size is {show(frame)}.\nGive its height and width.")
        sizes[polygons] = [int(number(side)) for side in frame]
    records = Records("", "annotation", unused, unused, np.empty((len(shapes), 4)))
    records.locator = lambda row: f"mask {row}"
    options = InputOptions(offered=frozenset())
    masks = reading.packed(records, outlines, sizes, options)
    checks.settle(records, options, remarks := Remarks())
    if all(len(shapes[row]) == 4 for row in polygons):  # boxes, surely
        announce(remarks.warnings)
    return masks


def _of_one_size(given: Any) -> Masks:
    masks = _masks(given)
    if len(other := np.flatnonzero((masks.sizes != masks.sizes[:1]).any(axis=1))):
        raise InputError(
            f"the masks have the sizes {masks.sizes[0].tolist()} and "
            f"{masks.sizes[other[0]].tolist()}.\n"
            "Resize them to the same image."
        )
    return masks


def _as_dicts(masks: Masks) -> list[dict[str, Any]]:
    return [
        {"size": size, "counts": masks.packed(row)} for row, size in enumerate(masks.sizes.tolist())
    ]
