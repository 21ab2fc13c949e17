"""Envelopes as the results that 158ed8d pickled hold them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.support.dtypes import Bools, Floats2D, Floats3D


class DenseEnvelopes(NamedTuple):
    samples: Floats3D
    recall: Floats2D
    ap: Floats2D

    def in_coco_order(self, classes: Bools, thresholds: slice) -> Floats3D:
        return np.moveaxis(self.samples[classes, thresholds], 0, -1)
