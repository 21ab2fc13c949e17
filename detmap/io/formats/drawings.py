"""Collecting the objects that annotation tools draw, one at a time, into `Records`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detmap.errors import counted, show, show_some
from detmap.io import values
from detmap.io.folders import image_entries
from detmap.io.records import Fault, Keys, Records
from detmap.io.spelling import stem, without_extension


class Drawings:
    def __init__(self, source: str, kind: str) -> None:
        self.source, self.kind = source, kind
        self.images: list[dict[str, Any]] = []
        self._places: list[str] = []
        self._image: list[int] = []
        self._labels: list[Any] = []
        self._corners: list[list[Any]] = []
        self._flags: dict[str, list[Any]] = {"difficult": [], "iscrowd": []}
        self._skipped: list[str] = []

    def add_image(self, file_name: str, width: Any, height: Any, **details: Any) -> None:
        sides = {"width": values.number(width), "height": values.number(height)}
        known = {
            name: int(side) if side.is_integer() else side
            for name, side in sides.items()
            if 0 < side < math.inf
        }
        self.images.append({"file_name": file_name, **known, **details})

    def add_image_of_file(self, name: str, stated: str, width: Any, height: Any) -> None:
        """The annotation file's own name leads, since the one it states goes stale on renaming."""
        suffix = Path(stated).suffix if without_extension(stated) != stated else ""
        stale = {"former_file_name": stated} if stated and stem(stated) != stem(name) else {}
        self.add_image(without_extension(name) + suffix, width, height, **stale)

    def add(
        self, place: str, label: Any, corners: Sequence[Any], *, image: int = -1, **flags: Any
    ) -> None:
        """Add a box, as left, top, right and bottom, by default to the last image."""
        self._places.append(place)
        self._image.append(image % len(self.images))
        self._labels.append((label.strip() or None) if isinstance(label, str) else label)
        self._corners.append(list(corners))
        for name, column in self._flags.items():
            column.append(flags.get(name) or None)

    def skip(self, kind: str) -> None:
        self._skipped.append(kind)

    def records(self) -> Records:
        faults: list[Fault] = []
        named = image_entries([image["file_name"] for image in self.images])
        entries = [entry | image for entry, image in zip(named, self.images, strict=True)]
        image = Keys(np.array(self._image, np.int32), [entry["id"] for entry in entries])
        label = values.key_column(self._labels, "the class", faults)
        boxes = values.box_column(self._corners, faults)
        flags = {name: values.number_column(c, name, faults) for name, c in self._flags.items()}
        records = Records(self.source, "annotation", image, label, boxes, flags, faults=faults)
        records.format, records.box_format = self.kind, "xyxy"
        records.images, records.locator = entries, self._places.__getitem__
        if self._skipped:
            records.warnings.append(
                f"{self.source}: left out {counted(len(self._skipped), 'shape')} with no area to "
                f"box ({show_some(sorted(set(self._skipped)))}). Draw them as rectangles or "
                "polygons to score them."
            )
        return records


def around(points: Any) -> list[Any]:
    """The corners of the box around some points. If they are not points, a box that is refused."""
    try:
        array = np.array(points, np.float64)
    except (TypeError, ValueError, OverflowError):
        array = np.empty(0)
    if array.ndim != 2 or array.shape[1] != 2 or len(array) < 2:
        return [show(points)]
    return [*array.min(axis=0).tolist(), *array.max(axis=0).tolist()]
