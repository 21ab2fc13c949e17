"""Points, compared by their distance from an object, or by whether they lie in its box."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from detmap.geometry import boxes
from detmap.geometry.boxes import Arithmetic
from detmap.geometry.pairs import Pairs
from detmap.geometry.shapes import Shapes
from detmap.support.dtypes import Bools, Floats, Floats2D, Indices, Ints

AT_RADIUS = 0.5
AT_INNER_RADIUS = 0.75


@dataclass(eq=False, repr=False)
class Points(Shapes):
    """Their closeness takes IoU's place. It is 1 on the object, 0.5 at its radius, and 0 at twice that."""

    points: Floats2D
    radius: Floats  # NaN for an object whose box is its reach
    inner_radius: Floats

    def overlaps(
        self, rows: Indices, objects: Points, members: Indices, regions: Bools, lowest: float
    ) -> Floats:
        points = self.points[rows]
        radius = objects.radius[members]
        across, down = (points - objects.points[members]).T
        distance = np.sqrt(across * across + down * down)
        closeness = _closeness(distance, objects.inner_radius[members], radius)
        if (boxed := np.isnan(radius)).any():
            closeness[boxed] = _within(points[boxed], objects.boxes[members[boxed]])
        return closeness

    def overlapping_pairs(
        self,
        rows: Indices,
        groups: Indices,
        objects: Points,
        members: Indices,
        regions: Bools,
        starts: Ints,
        lowest: float,
        arithmetic: Arithmetic = "float64",
    ) -> Iterator[Pairs]:
        """A speck at each detection meets the box that each object reaches over."""
        radius = objects.radius[members, None]
        corner, size = np.hsplit(objects.boxes[members], 2)
        centres = np.where(np.isnan(radius), corner + size / 2, objects.points[members])
        reach = np.where(np.isnan(radius), size / 2, radius) * max(2 * (1 - lowest), 1)
        for pairs in boxes.overlapping_pairs(
            _squares(self.points[rows], np.zeros((len(rows), 1))),
            groups,
            _squares(centres, reach),
            np.ones(len(members), bool),
            starts,
            arithmetic="float64",
            lowest=np.finfo(float).tiny if lowest > 0 else 0.0,
        ):
            found, targets, overlaps = pairs.listed()
            overlaps[:] = self.overlaps(rows[found], objects, members[targets], regions, lowest)
            yield pairs


def _squares(centres: Floats2D, reach: Floats2D) -> Floats2D:
    """Measured, and a little larger, so that rounding loses no pair."""
    reach = reach + 1e-9 * (np.abs(centres) + reach + 1)
    corners = np.hstack([centres - reach, centres + reach])
    return boxes.measure(corners, np.arange(len(corners), dtype=np.int32), "xyxy", "float64")


def _closeness(distance: Floats, inner: Floats, radius: Floats) -> Floats:
    """Straight between the radii. A point on one is within it, to the last bit."""
    tiny = np.finfo(float).tiny
    with np.errstate(over="ignore"):
        near = 1 - 0.25 * distance / np.maximum(inner, tiny)
        between = 0.75 - 0.25 * (distance - inner) / np.maximum(radius - inner, tiny)
        far = 1 - 0.5 * distance / np.maximum(radius, tiny)
    between = np.minimum(between, np.nextafter(AT_INNER_RADIUS, 0))
    far = far.clip(0, np.nextafter(AT_RADIUS, 0))
    return np.where(distance <= inner, near, np.where(distance <= radius, between, far))


def _within(points: Floats2D, boxes: Floats2D) -> Floats:
    corner, size = np.hsplit(boxes, 2)
    closeness = 1 - (np.abs(points - corner - size / 2) / size).max(axis=1)
    inside = ((corner <= points) & (points <= corner + size)).all(axis=1)
    outside = closeness.clip(0, np.nextafter(AT_RADIUS, 0))
    return np.asarray(np.where(inside, np.maximum(closeness, AT_RADIUS), outside))
