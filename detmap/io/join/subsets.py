"""Scoring only some of the images or classes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from detmap.data import Columns, Detections, Remarks, Truths
from detmap.errors import InputError, show
from detmap.io.file_names import FileNames
from detmap.io.join.labels import by_name
from detmap.io.options import InputOptions
from detmap.support.dtypes import Bools
from detmap.support.scalars import as_id
from detmap.support.spelling import NOT_FOUND, Lookup


def narrow_images(
    truths: Truths, detections: Detections, options: InputOptions, remarks: Remarks
) -> tuple[Truths, Detections]:
    images = truths.images
    wanted = np.ones(len(images), bool)
    if options.image_ids is not None:
        wanted = _chosen(options.image_ids, "image", images.ids, FileNames(images.names))
    if options.only_detected_images:
        undetected = wanted & (np.bincount(detections.image, minlength=len(images)) == 0)
        wanted &= ~undetected
        if undetected.any():
            remarks.warnings.append(
                f"left out {undetected.sum():,} of {len(images):,} images that have no detections, "
                f"as asked, with their {undetected[truths.image].sum():,} objects. This can only "
                "raise the score."
            )
    if not wanted.all():
        remarks.deviations.append(f"scored {wanted.sum():,} of {len(images):,} images")
        truths, detections = keep_images(truths, detections, wanted)
    return truths, detections


def narrow_classes(
    truths: Truths, detections: Detections, options: InputOptions, remarks: Remarks
) -> tuple[Truths, Detections]:
    classes = truths.classes
    if options.classes is not None:
        wanted = _chosen(options.classes, "class", classes.ids, by_name(classes))
        if not wanted.all():
            remarks.deviations.append(f"scored {wanted.sum():,} of {len(classes):,} classes")
            return keep_classes(truths, detections, wanted)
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


def _chosen(keys: list[Any], noun: str, ids: list[Any], named: Callable[[Any], int]) -> Bools:
    if not keys:
        raise InputError(f"no {noun} was chosen. Choose at least one, or leave the option out.")
    by_id, wanted = Lookup.of_ids(ids), np.zeros(len(ids), bool)
    for key in keys:
        place = by_id(as_id(key))
        place = named(as_id(key)) if place == NOT_FOUND else place
        if place < 0:
            raise InputError(
                f"the chosen {noun} {show(key)} is not in the ground truth just once. Give its id or name."
            )
        wanted[place] = True
    return wanted
