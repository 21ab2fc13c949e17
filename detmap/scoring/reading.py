"""How the input was read and joined, as a result shows it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detmap.matching.matches import Matches
from detmap.scoring.rows import Row
from detmap.support.dtypes import Ints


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

    @classmethod
    def of(cls, written: Any) -> Method:
        """From the input as it was written."""
        dt = SideReading.of(written.labels.format, written.box_format, written.normalized)
        return cls(
            SideReading.of(*written.truth.read_as), dt, written.images_by, written.classes.by
        )

    def counted(self, matches: Matches) -> Reading:
        per_image, per_class = detections_per_image(matches), np.diff(matches.ranking.starts)
        detected = int(np.count_nonzero(per_image))
        present = matches.objects[0] > 0
        joined = int(np.count_nonzero(per_class[present]))
        return Reading(
            gt=self.gt,
            dt=self.dt,
            images=JoinReading(by=self.images_by, joined=detected, total=len(per_image)),
            classes=JoinReading(by=self.classes_by, joined=joined, total=int(present.sum())),
        )


def detections_per_image(matches: Matches) -> Ints:
    edges = np.arange(len(matches.images) + 1, dtype=np.int32)
    return np.diff(np.searchsorted(matches.image, edges))
