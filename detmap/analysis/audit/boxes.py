"""An audit compares plain xywh boxes, whatever the geometry and the rules of the evaluation."""

from __future__ import annotations

import numpy as np

from detmap.data import Detections, Truths
from detmap.evaluation.comparison import Comparison, places_in
from detmap.geometry.boxes import as_xywh
from detmap.support.dtypes import Bools
from detmap.support.spelling import NOT_FOUND


def plain_boxes(comparison: Comparison) -> tuple[Truths, list[Detections], Bools]:
    """The labels, each model's detections in the labelled classes, and the classes asked about."""
    loads = [evaluation.basis.loaded for evaluation in comparison.evaluations]
    given = loads[0].every_class[0]
    images = comparison.images
    classes = given.classes
    truths = Truths(
        places_in(images.ids, given.images.ids)[given.image],
        given.label,
        as_xywh(given.boxes, given.box_format),
        "xywh",
        given.area,
        given.crowd,
        given.difficult if given.marked is None else given.difficult | given.marked,
        images,
        classes,
        given.sized,
    )
    labelled = np.append(np.bincount(given.label, minlength=len(classes)) > 0, False)
    models = []
    for own, found in (loaded.every_class for loaded in loads):
        image = places_in(images.ids, own.images.ids)[found.image]
        label = places_in(classes.ids, own.classes.ids)[found.label]
        boxes = as_xywh(found.boxes, found.box_format)
        rows = np.flatnonzero(labelled[label])
        models.append(Detections(image[rows], label[rows], boxes[rows], "xywh", found.score[rows]))
    return truths, models, places_in(loads[0].truths.classes.ids, classes.ids) != NOT_FOUND
