"""From what the user gave to checked `Truths` and `Detections`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detmap.data import Detections, Images, Remarks, Truths
from detmap.errors import InputError, counted, show, show_some
from detmap.geometry.boxes import BoxFormat, sizes
from detmap.io import catalogs, checks, subsets
from detmap.io.join_classes import find_classes, join_classes
from detmap.io.join_images import join_images
from detmap.io.lookup import NOT_FOUND, Lookup
from detmap.io.options import InputOptions
from detmap.io.read import read
from detmap.io.records import Keys, Records


@dataclass(frozen=True, eq=False, repr=False)
class Loaded:
    truths: Truths
    detections: Detections
    remarks: Remarks
    # For testing suspicions: the detections' labels as written, by record, and those that name no class.
    written_labels: Keys
    strays: Detections | None
    source: str


def load(gt: Any, dt: Any, options: InputOptions) -> Loaded:
    truth = read(gt, "annotation", options)
    found = read(dt, "detection", options)
    _check_roles(truth, found)
    remarks = Remarks()
    truths = _truths(truth, options, remarks)

    image, images = join_images(found, truths.images, truth)
    truths = _with_images(truths, images)
    places = join_classes(found, truths.classes)
    box_format = _box_format(found, options.box_format)
    checks.check_boxes(found, box_format)
    checks.check_scores(found)
    detections = Detections(
        image, found.label.spread(places), found.boxes, box_format, found.numbers["score"]
    )
    if (sound := checks.settle(found, options.skip_invalid, remarks)) is not None:
        detections = detections.take(sound)

    strays = None
    if NOT_FOUND in places and (unknown := detections.label == NOT_FOUND).any():
        strays, detections = detections.take(unknown), detections.take(~unknown)
        _warn_of_strays(found, strays, remarks)
    truths, detections = subsets.narrow(truths, detections, options, remarks)
    return Loaded(truths, detections, remarks, found.label, strays, found.source)


def _check_roles(truth: Records, found: Records) -> None:
    if len(found) and "score" not in found.numbers and not found.faults:
        if "score" in truth.numbers or not len(truth):
            raise InputError(
                f"{found.source} has no scores, and {truth.source} looks like detections: the two "
                "seem to be swapped.\nGive the ground truth first and the detections second."
            )
        raise InputError(
            f"{found.locate(0)}: there is no score, here or on any other record.\n"
            "Give each detection a score, and check that this is not a second ground truth."
        )
    if "score" in truth.numbers and truth.images is None:
        raise InputError(
            f"{truth.source} has scores and no list of images, so it looks like detections.\n"
            "Give the ground truth first. If this is the ground truth, remove its scores."
        )


def _box_format(records: Records, chosen: BoxFormat | None) -> BoxFormat:
    if box_format := chosen or records.box_format or (None if len(records) else "xywh"):
        return box_format
    option = "--box-format" if records.role == "detection" else "--gt-box-format"
    raise InputError(
        f"{records.locate(0)}: nothing says what the four numbers {checks.shown_box(records.boxes, 0)} mean.\n"
        f"Pass {option} xywh (corner and size), xyxy (two corners) or cxcywh (centre and size)."
    )


def _truths(truth: Records, options: InputOptions, remarks: Remarks) -> Truths:
    images, classes = catalogs.images_of(truth), catalogs.classes_of(truth)
    image = truth.image.spread(Lookup.of_ids(images.ids).each(truth.image.values))
    label = truth.label.spread(find_classes(truth.label.values, classes))
    truth.refuse(
        image == NOT_FOUND,
        lambda row: f"image_id {show(truth.image.at(row))} is not among the ground truth's images",
        "Add the image to that list",
    )
    truth.refuse(
        label == NOT_FOUND,
        lambda row: f"category_id {show(truth.label.at(row))} is not among the declared categories",
        "Add the class to that list",
    )
    box_format = _box_format(truth, options.gt_box_format)
    checks.check_boxes(truth, box_format)
    checks.check_annotations(truth)
    checks.warn_of_annotations(truth)
    sound = checks.settle(truth, options.skip_invalid, remarks)

    area = truth.numbers.get("area")
    if area is None or np.isnan(area).any():
        with np.errstate(all="ignore"):  # only in rows that are left out
            own = np.multiply(*sizes(truth.boxes, box_format))
        area = own if area is None else np.where(np.isnan(area), own, area)
    crowd, difficult = (
        truth.numbers[name] == 1 if name in truth.numbers else np.zeros(len(truth), bool)
        for name in ("iscrowd", "difficult")
    )
    truths = Truths(image, label, truth.boxes, box_format, area, crowd, difficult, images, classes)
    return truths if sound is None else truths.take(sound)


def _with_images(truths: Truths, images: Images) -> Truths:
    if images is truths.images:
        return truths
    places = np.array(Lookup(images.ids).each(truths.images.ids), np.int32)
    return replace(truths, image=places[truths.image], images=images)


def _warn_of_strays(found: Records, strays: Detections, remarks: Remarks) -> None:
    codes = np.unique(found.label.codes[strays.records(np.arange(len(strays)))])
    labels = catalogs.in_id_order(found.label.values[code] for code in codes.tolist())
    remarks.warnings.append(
        f"{found.source}: the ground truth has no class {show_some(labels)}, so "
        f"{len(strays):,} of {len(found):,} detections play no part in the score. If the two "
        "number or name their classes differently, pass --class-map."
    )
    remarks.deviations.append(
        f"left out {counted(len(strays), 'detection')} of classes that the ground truth lacks"
    )
