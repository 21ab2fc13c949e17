"""What every geometry hands to the matcher."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.support.dtypes import Floats, Indices


class Pairs(NamedTuple):
    """For the detections from `first` to before `end`, the objects that each overlaps enough.

    Detection `d` has `targets[ends[d - 1]:ends[d]]`, counted from 0 for the first. The arrays are
    reused for the next batch, so memory does not follow the number of pairs.
    """

    first: int
    end: int
    ends: Indices
    targets: Indices
    overlaps: Floats

    def listed(self) -> tuple[Indices, Indices, Floats]:
        """Each pair's detection, with views of its target and its overlap."""
        counts = np.diff(self.ends[self.first : self.end], prepend=0)
        found = np.arange(self.first, self.end, dtype=np.int32).repeat(counts)
        return found, self.targets[: len(found)], self.overlaps[: len(found)]
