"""The ground truth and several models as plain xywh boxes, on one list of images and of classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Detections, Id, Images, Truths, in_id_order
from detmap.geometry.boxes import as_xywh
from detmap.io.load import Loaded
from detmap.support.dtypes import Bools, Indices
from detmap.support.spelling import NOT_FOUND, Lookup


class Sides(NamedTuple):
    truths: Truths
    records: Indices  # each object's place in its source
    models: list[Detections]  # only in the classes that are labelled
    asked: Bools  # per class

    @classmethod
    def of(cls, loads: Sequence[Loaded]) -> Sides:
        given = loads[0].every_class[0]
        details: dict[Id, dict[str, Any]] = {}
        for loaded in loads:
            details |= zip(loaded.truths.images.ids, loaded.truths.images.details, strict=True)
        ids = in_id_order(details)
        images, classes = Images(ids, [details[key] for key in ids]), given.classes
        by_image, by_class = Lookup(ids), Lookup(classes.ids)

        def places(lookup: Lookup, keys: list[int | str]) -> Indices:
            return np.array(lookup.each(keys), np.int32)

        hard = given.difficult if given.marked is None else given.difficult | given.marked
        boxes = as_xywh(given.boxes, given.box_format)
        image = places(by_image, given.images.ids)[given.image]
        truths = Truths(
            image,
            given.label,
            boxes,
            "xywh",
            given.area,
            given.crowd,
            hard,
            images,
            classes,
            given.sized,
        )
        labelled = np.append(np.bincount(given.label, minlength=len(classes)) > 0, False)
        models = []
        for own, found in (loaded.every_class for loaded in loads):
            label = places(by_class, own.classes.ids)[found.label]
            columns = (
                places(by_image, own.images.ids)[found.image],
                label,
                as_xywh(found.boxes, found.box_format),
            )
            rows = np.flatnonzero(labelled[label])
            models.append(
                Detections(
                    columns[0][rows], label[rows], columns[2][rows], "xywh", found.score[rows]
                )
            )
        asked = places(Lookup(loads[0].truths.classes.ids), classes.ids) != NOT_FOUND
        return cls(truths, given.every_record(), models, asked)
