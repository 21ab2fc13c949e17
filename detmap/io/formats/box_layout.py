"""What four numbers mean where their format does not say, if the ground truth proves it."""

from __future__ import annotations

import numpy as np

from detmap.data import frames_of
from detmap.geometry.boxes import BoxFormat, as_xyxy
from detmap.io import catalogs
from detmap.io.join.images import ImageFinder
from detmap.io.options import InputOptions
from detmap.io.records import Records
from detmap.support.dtypes import Floats2D
from detmap.support.spelling import Lookup

_LAYOUTS: tuple[BoxFormat, ...] = "xyxy", "xywh", "cxcywh"
_IMAGES_TRIED = 200
_BOXES_TRIED = 100  # of an image, on each side
_OVERLAPS = 0.5, 0.75, 0.9  # near the origin, two layouts may differ only at a high one
_MARGIN = 4


def proven_format(found: Records, truth: Records, options: InputOptions) -> BoxFormat | None:
    """The one that finds several times as many objects as any other."""
    truth_format = options.gt_box_format or truth.box_format
    if truth_format is None:
        return None
    images = catalogs.images_of(truth)
    frames = np.tile(frames_of(images), 2)
    # 1 if only the detections are fractions, and -1 if only the objects are.
    power = int(found.normalized or options.normalized) - (
        truth.normalized or options.gt_normalized
    )
    of_objects = truth.image.spread(Lookup.of_ids(images.ids).each(truth.image.values))
    of_found = found.image.spread(ImageFinder(images).by_keys(found.image.values).places)
    shared = np.intersect1d(of_objects, of_found)
    hits = np.zeros((len(_LAYOUTS), len(_OVERLAPS)), np.int64)
    with np.errstate(all="ignore"):
        for image in shared[shared >= 0][:_IMAGES_TRIED]:
            objects = as_xyxy(truth.boxes[of_objects == image][:_BOXES_TRIED], truth_format)
            boxes = found.boxes[of_found == image][:_BOXES_TRIED] * frames[image] ** power
            for at, box_format in enumerate(_LAYOUTS):
                best = _best_overlaps(objects, as_xyxy(boxes, box_format))
                hits[at] += (best[:, None] >= _OVERLAPS).sum(axis=0)
    runner_up, most = np.sort(hits, axis=0)[-2:]
    winners = set(hits.argmax(axis=0)[most > _MARGIN * runner_up].tolist())
    return _LAYOUTS[winners.pop()] if len(winners) == 1 else None


def _best_overlaps(objects: Floats2D, boxes: Floats2D) -> Floats2D:
    """For each object, its highest IoU with these boxes. All are corners."""
    low = np.maximum(objects[:, None, :2], boxes[:, :2])
    high = np.minimum(objects[:, None, 2:], boxes[:, 2:])
    shared = (high - low).clip(0).prod(axis=2)
    own, theirs = ((side[:, 2:] - side[:, :2]).prod(axis=1) for side in (objects, boxes))
    return np.asarray(np.nan_to_num(shared / (own[:, None] + theirs - shared)).max(axis=1))
