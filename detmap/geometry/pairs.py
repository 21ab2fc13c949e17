"""What every geometry hands to the matcher."""

from __future__ import annotations

from typing import NamedTuple

from detmap.kernels.arrays import Floats, Indices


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
