"""Detections on tiles, named NAME__RATE__X___Y as DOTA's tools cut them, back on their whole images."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from detmap.data import Detections, Images, Keys, Remarks
from detmap.errors import InputError
from detmap.geometry.boxes import as_xyxy
from detmap.geometry.rotated import Quads
from detmap.geometry.suppression import suppress
from detmap.io.options import InputOptions
from detmap.io.records import Records
from detmap.support.dtypes import Floats2D

_TILE = re.compile(r"(.+?)__(\d*\.?\d*[1-9]\d*\.?\d*)__(\d+)___(\d+)(?:\.[A-Za-z]{3,4})?")


def untile(found: Records, images: Images) -> Floats2D | None:
    """Rename the images, and give each record's rate, x and y. None unless only the detections are tiles."""
    names = found.file_name or found.image
    tiles = [_TILE.fullmatch(str(name)) for name in names.values]
    if not len(found) or not all(tiles) or any(map(_TILE.fullmatch, images.names)):
        return None
    whole = Keys.of([tile[1] for tile in tiles if tile])
    found.image = found.file_name = Keys(whole.codes[names.codes], whole.values)
    return np.array([tile.groups()[1:] for tile in tiles if tile], np.float64)[names.codes]


def merged(
    detections: Detections, offsets: Floats2D, options: InputOptions, remarks: Remarks
) -> Detections:
    rate, corner = np.hsplit(offsets[detections.every_record()], [1])
    if options.normalized or (detections.shapes and not isinstance(detections.shapes, Quads)):
        raise InputError(
            "only boxes and rotated boxes in pixels can be merged from tiles.\nMerge these first."
        )
    if isinstance(detections.shapes, Quads):
        quads = Quads.of((detections.shapes.corners + corner[:, None]) / rate[:, None])
        detections = replace(detections, boxes=quads.boxes, area=quads.area, shapes=quads)
    else:
        boxes = (as_xyxy(detections.boxes, detections.box_format) + np.tile(corner, 2)) / rate
        detections = replace(detections, boxes=boxes, box_format="xyxy", area=None)
    protocol = options.protocol
    groups = detections.image.astype(np.int64) << 32 | detections.label
    shapes = detections.boxes, detections.box_format, detections.shapes
    kept = suppress(
        groups, detections.score, *shapes, protocol.tile_nms or 0.0, protocol.iou_arithmetic
    )
    remarks.deviations.append(
        f"the detections were on tiles; merging them, with NMS at IoU {protocol.tile_nms:g}, kept "
        f"{kept.sum():,} of {len(kept):,}"
    )
    return detections.take(kept)
