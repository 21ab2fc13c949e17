"""The geometry `bbox`."""

from __future__ import annotations

from detmap.geometry.boxes import areas
from detmap.geometry.spec import GeometrySpec
from detmap.io.records import Records
from detmap.io.shapes.measure import Measured, Setting


def read(records: Records, outlines: None, setting: Setting) -> Measured:
    boxes, area = setting.in_pixels(records), records.numbers.get("area")
    if records.role == "annotation":
        area = areas(boxes, setting.box_format, area)
    return Measured(boxes, setting.box_format, area)


SPEC = GeometrySpec(read, needs_pixels=lambda protocol: protocol.iou_arithmetic == "pixels")
