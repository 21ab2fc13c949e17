"""From what the user gave to checked `Truths` and `Detections`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from detmap.data import Boxes, Detections, Remarks, Truths, in_id_order
from detmap.errors import counted, show, show_some
from detmap.geometry.boxes import areas, as_xywh
from detmap.io import catalogs, checks, image_sizes
from detmap.io.join import join_classes, subsets
from detmap.io.join.join_classes import Labels
from detmap.io.join.join_images import join_images
from detmap.io.options import InputOptions
from detmap.io.read import read
from detmap.io.records import Records
from detmap.io.shapes import geometries
from detmap.io.sources import reading
from detmap.io.spelling import NOT_FOUND, Lookup
from detmap.support.dtypes import Floats2D, Indices


@dataclass(frozen=True, eq=False, repr=False)
class Written:
    """The input before any of it was left out, on which other readings can be tried."""

    source: str
    format: str
    truths: Truths
    detections: Detections  # a label is NOT_FOUND where the ground truth lacks the class
    labels: Labels
    codes: Indices  # per record, its place in `labels`
    boxes: Floats2D  # per record, before any scaling
    normalized: bool
    options: InputOptions


@dataclass(frozen=True, eq=False, repr=False)
class Loaded:
    truths: Truths
    detections: Detections
    remarks: Remarks
    written: Written


def load(gt: Any, dt: Any, options: InputOptions) -> Loaded:
    return next(load_each(gt, [dt], options))


def load_each(gt: Any, models: Iterable[Any], options: InputOptions) -> Iterator[Loaded]:
    """Read the ground truth once, and join each model's detections to it."""
    written = _read_truth(gt, options)
    for dt in models:
        truth, remarks = written.copy(), Remarks()
        found = read(dt, options, truth)
        checks.check_roles(truth, found)
        fractions = found.normalized or options.normalized or not len(found)
        truths = truths_of(truth, options, remarks, may_lack_sizes=fractions)
        yield join_detections(truth, truths, found, options, remarks)


def load_truth(gt: Any, options: InputOptions, remarks: Remarks) -> tuple[Records, Truths]:
    truth = _read_truth(gt, options)
    return truth, truths_of(truth, options, remarks, may_lack_sizes=False)


def join_detections(
    truth: Records,
    truths: Truths,
    found: Records,
    options: InputOptions,
    remarks: Remarks | None = None,
) -> Loaded:
    remarks, normalized = remarks or Remarks(), found.normalized or options.normalized
    image, images = join_images(found, truths.images, truth)
    labels = join_classes.labels_of(found, options.categories)
    class_map = options.class_map
    if class_map is None:
        class_map = join_classes.usual_map(found, truth, truths.classes)
    meant = labels.meant(truths.classes, class_map)
    join_classes.check_comparable(
        found, labels, meant, truths.classes, mapped=class_map is not None
    )
    classes = (
        truths.classes if truth.lists_every_class else join_classes.extended(truths.classes, meant)
    )
    truths = catalogs.renumbered(truths, images, classes)
    places = join_classes.places_of(meant, classes)

    box_format = checks.box_format_of(found, options.box_format)
    shaped = options.protocol.geometry != "bbox"
    checks.check_boxes(found, box_format, optional=shaped)
    checks.check_scores(found)
    boxes = (
        image_sizes.in_pixels(found, image, images, sized=truths.sized)
        if normalized
        else found.boxes
    )
    detections = Detections(
        image,
        found.label.spread(places),
        boxes,
        box_format,
        found.numbers["score"],
        found.numbers.get("area"),
    )
    if shaped:
        shapes, area, _ = _shaped(found, detections, truths, options, normalized=normalized)
        detections = replace(
            detections, boxes=shapes.boxes, box_format="xywh", shapes=shapes, area=area
        )
    if (sound := checks.settle(found, options.skip_invalid, remarks)) is not None:
        detections = detections.take(sound)
    written = Written(
        found.source,
        found.format,
        truths,
        detections,
        labels,
        found.label.codes,
        found.boxes,
        normalized,
        options,
    )

    if NOT_FOUND in places or options.classes:
        detections = detections.with_limit_noted(options.protocol.max_per_image, len(images))
    if NOT_FOUND in places and (unknown := detections.label == NOT_FOUND).any():
        codes = np.unique(found.label.codes[detections.records(np.flatnonzero(unknown))]).tolist()
        _warn_of_strays(found, [meant[code] for code in codes], int(unknown.sum()), remarks)
        detections = detections.take(~unknown)
    return Loaded(*subsets.narrow(truths, detections, options, remarks), remarks, written)


def _read_truth(gt: Any, options: InputOptions) -> Records:
    names = options.categories
    truth = read(gt, options)
    if (
        names
        and truth.categories is None
        and not any(map(join_classes.is_name, truth.label.values))
    ):
        truth.categories = names
    if options.images is not None:
        from detmap.io.image_files import complete

        with reading(Path(options.images)):
            complete(truth, Path(options.images))
    return truth


def truths_of(
    truth: Records, options: InputOptions, remarks: Remarks, *, may_lack_sizes: bool
) -> Truths:
    images, classes = catalogs.images_of(truth), catalogs.classes_of(truth)
    image = truth.image.spread(Lookup.of_ids(images.ids).each(truth.image.values))
    label = truth.label.spread(join_classes.find_classes(truth.label.values, classes))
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
    box_format = checks.box_format_of(truth, options.gt_box_format)
    protocol, normalized = options.protocol, truth.normalized or options.gt_normalized
    checks.check_boxes(truth, box_format, optional=protocol.geometry != "bbox")
    checks.check_annotations(truth)
    checks.warn_of_annotations(truth, ignore_field=protocol.ignore_field)

    boxes, sized = truth.boxes, True
    if normalized:
        sized = not may_lack_sizes or any("width" in details for details in images.details)
        boxes = image_sizes.in_pixels(truth, image, images, sized=sized)
        truth.numbers.pop("area", None)
    crowd, difficult, marked = (
        truth.numbers[name] == 1 if name in truth.numbers else np.zeros(len(truth), bool)
        for name in ("iscrowd", "difficult", "ignore")
    )
    area = areas(boxes, box_format, truth.numbers.get("area"))
    truths = Truths(
        image, label, boxes, box_format, area, crowd, difficult, images, classes, sized, marked
    )
    if protocol.geometry != "bbox":
        shapes, area, unlabelled = _shaped(truth, truths, truths, options, normalized=normalized)
        truths = replace(
            truths,
            boxes=shapes.boxes,
            box_format="xywh",
            shapes=shapes,
            area=area,
            unlabelled=unlabelled,
        )
    if (sound := checks.settle(truth, options.skip_invalid, remarks)) is not None:
        truths = truths.take(sound)
    if options.image_labels is not None or options.hierarchy is not None:
        from detmap.io import open_images

        truths = open_images.completed(truths, truth, options, remarks)
    return truths


def _shaped(
    records: Records, placed: Boxes, truths: Truths, options: InputOptions, *, normalized: bool
) -> geometries.Shaped:
    """Read the shapes of some records, whose images and stated boxes are those of `placed`."""
    geometry = options.protocol.geometry
    known = geometries.known_frames(truths) if geometry == "segm" else np.empty((0, 2))
    boxes, scale = placed.boxes, None
    if normalized:
        scale = image_sizes.scale_of(records, placed.image, truths.images, sized=truths.sized)
        boxes, scale = records.boxes * scale, scale[:, :2]
    setting = geometries.Setting(
        placed.image, known, scale, as_xywh(boxes, placed.box_format), options.protocol.sigmas
    )
    return geometries.read_shapes(records, geometry, setting)


def _warn_of_strays(found: Records, labels: list[Any], count: int, remarks: Remarks) -> None:
    remarks.warnings.append(
        f"{found.source}: the ground truth has no class {show_some(in_id_order(labels))}, so "
        f"{count:,} of {len(found):,} detections play no part in the score. If the two number or "
        "name their classes differently, pass --class-map."
    )
    remarks.deviations.append(
        f"left out {counted(count, 'detection')} of classes that the ground truth lacks"
    )
