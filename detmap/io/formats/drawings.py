"""Collecting the objects that annotation tools draw, one at a time, into `Records`."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError, counted, show, show_some
from detmap.geometry.spec import spec_of
from detmap.io import values
from detmap.io.folders import image_entries
from detmap.io.formats.source import Source
from detmap.io.records import Fault, Records
from detmap.support.scalars import number
from detmap.support.spelling import stem, without_extension


class Drawings:
    def __init__(self, source: Source, kind: str) -> None:
        self.source, self.kind = source, kind
        self.images: list[dict[str, Any]] = []
        self._places: list[str] = []
        self._image: list[int] = []
        self._labels: list[Any] = []
        self._corners: list[list[Any]] = []
        self._polygons: list[list[Any]] = []
        self._numbers: list[dict[str, Any]] = []
        self._fields: list[dict[str, Any] | None] = []
        self._groups: dict[tuple[int, str, str], int] = {}
        self._skipped: list[str] = []
        self._refused: dict[tuple[str, str], list[int]] = {}

    def add_image(self, file_name: str, width: Any, height: Any, **details: Any) -> None:
        sides = {"width": number(width), "height": number(height)}
        known = {n: int(s) if s.is_integer() else s for n, s in sides.items() if 0 < s < math.inf}
        self.images.append({"file_name": file_name, **known, **details})

    def add_image_of_file(self, name: str, stated: str, width: Any, height: Any) -> None:
        """The annotation file's own name leads, since the one it states goes stale on renaming."""
        suffix = os.path.splitext(stated)[1] if without_extension(stated) != stated else ""
        stale = {"former_file_name": stated} if stated and stem(stated) != stem(name) else {}
        self.add_image(without_extension(name) + suffix, width, height, **stale)

    def add(
        self,
        place: str,
        label: Any,
        corners: Sequence[Any],
        polygon: Any = None,
        *,
        image: int = -1,
        group: Any = None,
        fields: dict[str, Any] | None = None,
        **numbers: Any,
    ) -> None:
        """Add a box, as left, top, right and bottom, by default to the last image.

        An image's shapes with one label and one `group` are the parts of one object.
        """
        image, row = image % len(self.images), len(self._places)
        if group is not None and all(isinstance(side, float) for side in corners):
            row = self._groups.setdefault((image, str(label), str(group)), row)
        if row < len(self._places):
            both = np.array([self._corners[row], corners])
            self._corners[row] = [*both[:, :2].min(axis=0), *both[:, 2:].max(axis=0)]
            self._polygons[row].append(polygon)
            return
        self._places.append(place)
        self._image.append(image)
        self._labels.append((label.strip() or None) if isinstance(label, str) else label)
        self._corners.append(list(corners))
        self._polygons.append([polygon])
        self._numbers.append(numbers)
        self._fields.append(fields)

    def add_points(self, place: str, kind: str, label: Any, points: Any, **details: Any) -> None:
        """Each is an object, if points are what is scored."""
        if not spec_of(self.source.geometry).is_point:
            self.skip(kind)
            return
        for point in points if isinstance(points, list) and points else [points]:
            corners = [*point, *point] if isinstance(point, list) else [show(point)]
            self.add(place, label, corners, **details)

    def skip(self, kind: str) -> None:
        self._skipped.append(kind)

    def refuse(self, place: str, problem: str, remedy: str) -> None:
        """Add an object that cannot be scored, and that would change the score if left out."""
        self._refused.setdefault((problem, remedy), []).append(len(self._places))
        self.add(place, None, [0.0] * 4)

    def records(self) -> Records:
        faults = [_fault(rows, *reason) for reason, rows in self._refused.items()]
        name, file_names = self.source.name, [image["file_name"] for image in self.images]
        if twice := [file for file, count in Counter(file_names).items() if count > 1]:
            raise InputError(
                f"{name} has the image {show(twice[0])} more than once.\n"
                "Give each image its own name, or pass --split to choose one of its subsets."
            )
        entries = [a | b for a, b in zip(image_entries(file_names), self.images, strict=True)]
        image = Keys(np.array(self._image, np.int32), [entry["id"] for entry in entries])
        label = values.key_column(self._labels, "the class", faults)
        boxes = values.box_column(self._corners, faults)
        numbers = {
            field: values.number_column([row.get(field) for row in self._numbers], field, faults)
            for field in set().union(*self._numbers)
        }
        records = Records(name, self.source.role, image, label, boxes, numbers, faults=faults)
        records.format, records.box_format, records.labels_are = self.kind, "xyxy", "names"
        records.images, records.locator = entries, self._places.__getitem__
        if self.source.wants_fields:
            from detmap.support.fields import columns_of

            records.fields = columns_of(self._fields)
        if "segmentation" in spec_of(self.source.geometry).fields:
            from detmap.io.shapes.outlines import Outlines

            drawn = [None if None in parts else parts for parts in self._polygons]
            records.outlines = Outlines.parsed(drawn, self.source.geometry)
        if self._skipped:
            records.warnings.append(
                f"{name}: left out {counted(len(self._skipped), 'shape')} with no area to box "
                f"({show_some(sorted(set(self._skipped)))}). Draw them as rectangles or polygons "
                "to score them."
                + " For points, pass --geometry point."
                * any("point" in own for own in self._skipped)
            )
        return records


def _fault(rows: list[int], problem: str, remedy: str) -> Fault:
    return Fault(np.array(rows), lambda _: problem, remedy)


def outlined(points: Any) -> tuple[list[Any], list[float] | None]:
    """The corners of the box around some points, and the polygon. A refused box if they are not points."""
    try:
        array = np.array(points, np.float64)
    except (TypeError, ValueError, OverflowError):
        array = np.empty(0)
    if array.ndim != 2 or array.shape[1] != 2 or len(array) < 2:
        return [show(points)], None
    return [*array.min(axis=0).tolist(), *array.max(axis=0).tolist()], array.ravel().tolist()


def turned(corners: Sequence[float], degrees: float, about: Sequence[float]) -> list[list[float]]:
    """The four corners of a box, turned clockwise on the screen about a point."""
    left, top, right, bottom = corners
    points = [[left, top], [right, top], [right, bottom], [left, bottom]]
    if not degrees:
        return points
    turn = math.radians(degrees) if math.isfinite(degrees) else math.nan
    cos, sin, (x, y) = math.cos(turn), math.sin(turn), about
    return [
        [x + (a - x) * cos - (b - y) * sin, y + (a - x) * sin + (b - y) * cos] for a, b in points
    ]


def around_ellipse(centre_and_radii: Sequence[float], degrees: float = 0) -> list[float]:
    x, y, across, down = centre_and_radii
    turn = math.radians(degrees) if math.isfinite(degrees) else math.nan
    cos, sin = math.cos(turn), math.sin(turn)
    across, down = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    return [x - across, y - down, x + across, y + down]
