"""Scoring only some of the images or classes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from detmap.data import Classes, Columns, Detections, Images, Remarks, Truths
from detmap.errors import InputError, show
from detmap.io.join.images import ImageFinder
from detmap.io.join.labels import by_name
from detmap.io.options import InputOptions
from detmap.support.dtypes import Bools, Ints
from detmap.support.scalars import as_id
from detmap.support.spelling import NOT_FOUND, Lookup


def narrow_images(
    truths: Truths, detections: Detections, options: InputOptions, remarks: Remarks
) -> tuple[Truths, Detections]:
    if options.image_ids is None and not options.only_detected_images:
        return truths, detections
    images = truths.images
    objects, found = (np.bincount(s.image, minlength=len(images)) for s in (truths, detections))
    wanted = wanted_images(images, objects, found > 0, options, remarks)
    return (truths, detections) if wanted.all() else keep_images(truths, detections, wanted)


def wanted_images(
    images: Images, objects: Ints, is_detected: Bools, options: InputOptions, remarks: Remarks
) -> Bools:
    wanted = np.ones(len(images), bool)
    if options.image_ids is not None:
        wanted = _chosen_images(options.image_ids, images, remarks)
    if options.only_detected_images:
        undetected = wanted & ~is_detected
        wanted &= ~undetected
        if undetected.any():
            remarks.warnings.append(
                f"left out {undetected.sum():,} of {len(images):,} images that have no detections, "
                f"as asked, with their {objects[undetected].sum():,} objects. This can only "
                "raise the score."
            )
    if not wanted.all():
        remarks.deviations.append(f"scored {wanted.sum():,} of {len(images):,} images")
    return wanted


def narrow_classes(
    truths: Truths, detections: Detections, options: InputOptions, remarks: Remarks
) -> tuple[Truths, Detections]:
    classes = truths.classes
    if options.classes is not None:
        wanted = _chosen_classes(options.classes, classes)
        if not wanted.all():
            remarks.deviations.append(f"scored {wanted.sum():,} of {len(classes):,} classes")
            return keep_classes(truths, detections, wanted)
    return truths, detections


def judged_classes(
    truths: Truths, detections: Detections, options: InputOptions
) -> tuple[Truths, Detections]:
    if truths.classes.unlisted and not options.protocol.class_agnostic:
        return keep_classes(truths, detections, truths.classes.judged)
    return truths, detections


def keep_classes(
    truths: Truths, detections: Detections, wanted: Bools
) -> tuple[Truths, Detections]:
    truths = replace(_keep(truths, "label", wanted), classes=truths.classes.keeping(wanted))
    return truths, _keep(detections, "label", wanted)


def keep_images(truths: Truths, detections: Detections, wanted: Bools) -> tuple[Truths, Detections]:
    images = truths.images.keeping(wanted)
    return replace(_keep(truths, "image", wanted), images=images), _keep(
        detections, "image", wanted
    )


def _keep(columns: Columns, name: str, wanted: Bools) -> Columns:
    kept = columns.take(wanted.take(getattr(columns, name)))
    positions = np.cumsum(wanted, dtype=np.int32) - np.int32(1)
    return replace(kept, **{name: positions.take(getattr(kept, name))})


def _chosen_images(keys: list[Any], images: Images, remarks: Remarks) -> Bools:
    """As for detections, numbers are all ids or all the stems of file names."""
    keys = list({as_id(key): key for key in keys}.values())
    places, _, doubt = ImageFinder(images).by_keys(list(map(as_id, keys)))
    if doubt:
        remarks.warnings.append(f"the choice of images {doubt}")
    return _marked(keys, places, "image", len(images))


def _chosen_classes(keys: list[Any], classes: Classes) -> Bools:
    ids = list(map(as_id, keys))
    named = by_name(classes)
    places = [
        named(key) if place == NOT_FOUND else place
        for key, place in zip(ids, Lookup.of_ids(classes.ids).each(ids), strict=True)
    ]
    return _marked(keys, places, "class", len(classes))


def _marked(keys: list[Any], places: list[int], noun: str, count: int) -> Bools:
    if not keys:
        raise InputError(f"no {noun} was chosen. Choose at least one, or leave the option out.")
    for key, place in zip(keys, places, strict=True):
        if place < 0:
            raise InputError(
                f"the chosen {noun} {show(key)} is not in the ground truth just once. Give its id or name."
            )
    wanted = np.zeros(count, bool)
    wanted[places] = True
    return wanted
