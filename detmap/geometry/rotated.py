"""Rotated boxes, as any four corners: compared exactly, or by ProbIoU."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from detmap.geometry.boxes import around
from detmap.geometry.shapes import Shapes
from detmap.kernels import quads as kernels
from detmap.support.dtypes import Bools, Floats, Floats2D, Floats3D, Indices

_SIGNS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
_EPSILON = 1e-7  # ultralytics' own


def corners_of(boxes: Floats2D) -> Floats3D:
    """From centre, width, height and an angle in radians, clockwise on the screen."""
    centre = boxes[:, :2]
    half = boxes[:, 2:4] / 2
    (cos, sin) = (np.cos(boxes[:, 4]), np.sin(boxes[:, 4]))
    along = np.column_stack([cos, sin]) * half[:, :1]
    across = np.column_stack([-sin, cos]) * half[:, 1:]
    return np.asarray(
        centre[:, None] + _SIGNS[:, :1] * along[:, None] + _SIGNS[:, 1:] * across[:, None]
    )


def _cross(one: Floats, other: Floats) -> Floats:
    return one[..., 0] * other[..., 1] - one[..., 1] * other[..., 0]


def _turns(corners: Floats3D) -> Floats2D:
    sides = np.roll(corners, -1, axis=1) - corners
    return _cross(np.roll(sides, 1, axis=1), sides)


def crosses_itself(corners: Floats3D) -> Bools:
    """A bow tie turns twice each way. Rounding alone can twist a flat box, so that does not count."""
    turns, slack = _turns(corners), 1e-9 * (around(corners)[:, 2:] ** 2).sum(axis=1, keepdims=True)
    return np.asarray(((turns > slack).sum(axis=1) == 2) & ((turns < -slack).sum(axis=1) == 2))


@dataclass(eq=False, repr=False)
class Quads(Shapes):
    corners: Floats3D
    convex: Bools

    @classmethod
    def of(cls, corners: Floats3D) -> Quads:
        """Put the corners in the order that the kernel needs."""
        twice = _cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
        corners = np.where(twice[:, None, None] < 0, corners[:, ::-1], corners)
        turns = _turns(corners)
        order = (turns.argmin(axis=1)[:, None] + np.arange(4)) % 4
        corners = np.ascontiguousarray(np.take_along_axis(corners, order[..., None], axis=1))
        return cls(around(corners), np.abs(twice) / 2, corners, turns.min(axis=1) >= 0)

    def overlaps(
        self, rows: Indices, objects: Quads, members: Indices, regions: Bools, lowest: float
    ) -> Floats:
        overlaps, work = np.empty(len(rows)), np.empty((2, kernels.MOST_CORNERS, 2))
        theirs = objects.corners, objects.area, objects.convex
        kernels.quad_overlaps(
            rows, members, regions, self.corners, self.area, *theirs, work, overlaps
        )
        return overlaps


@dataclass(eq=False, repr=False)
class Gaussians(Shapes):
    """Each box as the normal distribution that has its mean and covariance."""

    OVERLAP_APART = 0.3  # centres are then √3 (sigma + sigma) apart, which allows 0.274

    moments: Floats2D  # x, y, their variances, and their covariance

    @classmethod
    def of(cls, quads: Quads) -> Gaussians:
        boxes = _smallest_rectangles(quads.corners)
        x, y, width, height, angle = boxes.T
        along, across, cos, sin = width**2 / 12, height**2 / 12, np.cos(angle), np.sin(angle)
        spread = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2
        moments = np.column_stack([x, y, *spread, (along - across) * cos * sin])
        return cls(around(corners_of(boxes)), quads.area, moments)

    def overlaps(
        self, rows: Indices, objects: Gaussians, members: Indices, regions: Bools, lowest: float
    ) -> Floats:
        """One less the Hellinger distance, by way of Bhattacharyya's."""
        ours, theirs = self.moments[rows], objects.moments[members]
        (x, y), (xx, yy, xy) = (ours - theirs)[:, :2].T, (ours + theirs)[:, 2:].T
        one, other = (np.maximum(m[:, 2] * m[:, 3] - m[:, 4] ** 2, 0) for m in (ours, theirs))
        joint = np.maximum(xx * yy - xy**2, 0)
        apart = (yy * x**2 - 2 * xy * x * y + xx * y**2) / (joint + _EPSILON) / 4
        unlike = np.log(joint / (4 * np.sqrt(one * other) + _EPSILON) + _EPSILON) / 2
        distance = np.clip(apart + unlike, _EPSILON, 100)
        return np.asarray(np.maximum(1 - np.sqrt(1 - np.exp(-distance) + _EPSILON), 0))


def _smallest_rectangles(corners: Floats3D) -> Floats2D:
    """The smallest rectangle around four points has a side through two of them."""
    best, least = np.zeros((len(corners), 5)), np.full(len(corners), np.inf)
    points = corners[..., 0] + 1j * corners[..., 1]
    for one, other in combinations(range(4), 2):
        angle = np.angle(points[:, other] - points[:, one])
        turned = (points - points[:, :1]) * np.exp(-1j * angle)[:, None]
        x, y, width, height = around(np.stack([turned.real, turned.imag], axis=-1)).T
        centre = points[:, 0] + (x + width / 2 + 1j * (y + height / 2)) * np.exp(1j * angle)
        smaller = width * height < least
        best[smaller] = np.column_stack([centre.real, centre.imag, width, height, angle])[smaller]
        least = np.minimum(least, width * height)
    return best
