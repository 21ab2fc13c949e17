"""Boxes such as MOT's static people and KITTI's vans, on which a detection is neither true nor false."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap.data import Detections, Truths
from detmap.matching.matcher import find_pairs
from detmap.protocols import Protocol
from detmap.protocols.standard import ANY_SIZE, COCO
from detmap.support.dtypes import Bools

_PAIRING = COCO.replace(iou_thresholds=0.5, max_detections=(), area_ranges=ANY_SIZE)


def excused(
    truths: Truths, detections: Detections, distractors: Bools, protocol: Protocol
) -> Bools:
    """The detections that pair with a distractor, when those compete with the objects as equals."""
    rows = np.flatnonzero(distractors | ~truths.crowd)
    rivals = replace(truths.take(rows), crowd=np.zeros(len(rows), bool), origin=None, fields=None)
    rivals = replace(rivals, spared=None, outside=None)
    found = replace(detections, origin=None, ignore_rule=None, skipped=None)
    rules = _PAIRING.replace(class_agnostic=protocol.class_agnostic)
    paired, partners, _ = find_pairs(rivals, found, rules)
    is_excused = np.zeros(len(detections), bool)
    is_excused[paired[distractors[rows[partners]]]] = True
    return is_excused
