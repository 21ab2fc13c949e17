"""How the input was read and joined, as a result shows it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.matching.matches import Matches
from detmap.scoring.rows import Row
from detmap.support.dtypes import Bools, Ints


class SideReading(Row):
    format: str
    box_format: str | None
    units: str | None

    @classmethod
    def of(cls, format: str, box_format: str | None, normalized: bool = False) -> SideReading:
        units = box_format and ("fractions" if normalized else "pixels")
        return cls(format=format, box_format=box_format, units=units)


class JoinReading(Row):
    by: str
    joined: int  # how many of the total have a detection
    total: int  # the images, or the classes with objects


class Reading(Row):
    gt: SideReading
    dt: SideReading
    images: JoinReading
    classes: JoinReading

    def line(self) -> str:
        gt, dt = (", ".join(filter(None, side.values())) for side in (self.gt, self.dt))
        images, classes = (
            "{joined:,} of {total:,} {0} by {by}".format(noun, **self[noun])
            for noun in ("images", "classes")
        )
        return f"Read: ground truth ({gt}), detections ({dt}). Joined: {images}, {classes}."


class Method(NamedTuple):
    """A `Reading` without its counts."""

    gt: SideReading
    dt: SideReading
    images_by: str
    classes_by: str

    def counted(self, matches: Matches) -> Reading:
        per_image, per_class = detections_per_image(matches), np.diff(matches.ranking.starts)
        images = int(np.count_nonzero(per_image)), len(per_image)
        return self.with_counts(*images, per_class > 0, matches.objects[0] > 0)

    def with_counts(self, detected: int, images: int, found: Bools, present: Bools) -> Reading:
        """`found` and `present` say of each class if it has detections, and if it has objects."""
        joined = int((found & present).sum())
        return Reading(
            gt=self.gt,
            dt=self.dt,
            images=JoinReading(by=self.images_by, joined=detected, total=images),
            classes=JoinReading(by=self.classes_by, joined=joined, total=int(present.sum())),
        )


def detections_per_image(matches: Matches) -> Ints:
    edges = np.arange(len(matches.images) + 1, dtype=np.int32)
    return np.diff(np.searchsorted(matches.image, edges))
