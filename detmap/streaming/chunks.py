"""Matching the batches that an `Evaluator` has gathered."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from detmap.data import (
    ABSENT,
    PARTIAL,
    PRESENT,
    Classes,
    Detections,
    Id,
    Images,
    Remarks,
    Truths,
    in_id_order,
)
from detmap.errors import InputError, show
from detmap.geometry.boxes import BoxFormat
from detmap.io.image_sizes import frames_of
from detmap.io.join.join_classes import find_classes
from detmap.io.records import Keys
from detmap.io.shapes import geometries
from detmap.io.spelling import NOT_FOUND, Lookup, canonical
from detmap.io.values import plain
from detmap.kernels import grouping
from detmap.matching import ignore_rules
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.streaming import shards
from detmap.streaming.batches import Reading, Side, read_side
from detmap.streaming.shards import Shard
from detmap.support.dtypes import Array, Bools, Floats2D, Ints, Words


class Batch(NamedTuple):
    ids: list[Id]
    found: Side
    truth: Side | None  # None when the ground truth is a file
    truth_prints: Words
    detection_prints: Words
    details: list[dict[str, Any]]  # per image, the lists of classes that its target gave
    warnings: list[str]

    def keeping(self, images: Bools) -> Batch:
        return Batch(
            list(compress(self.ids, images)),
            self.found.keeping(images),
            self.truth and self.truth.keeping(images),
            self.truth_prints[images],
            self.detection_prints[images],
            list(compress(self.details, images)),
            self.warnings,
        )


class KnownTruth:
    """Ground truth that was read once, from which any images can be drawn."""

    def __init__(self, truths: Truths, remarks: Remarks) -> None:
        self.truths, self.remarks, self.prints = truths, remarks, shards.truth_fingerprints(truths)
        self.order, self.starts = grouping.group(truths.image, len(truths.images))
        self._by_id = Lookup.of_ids(truths.images.ids)
        self._by_name = Lookup.of_files(truths.images.file_names)

    def place(self, image: Id | None, where: str) -> int:
        place = self._by_id(image)
        place = self._by_name(image) if place == NOT_FOUND and isinstance(image, str) else place
        if place == NOT_FOUND:
            problem = (
                "there is no image_id"
                if image is None
                else f"image_id {show(image)} is not in the ground truth"
            )
            raise InputError(
                f"{where}: {problem}.\nGive each prediction the image_id of its image."
            )
        return place

    @cached_property
    def frames(self) -> Floats2D:
        return geometries.known_frames(self.truths)

    def of_images(self, ids: list[Id]) -> Truths:
        places = np.array(self._by_id.each(ids), np.intp)
        counts = self.starts[places + 1] - self.starts[places]
        rows = self.order[grouping.ranges(self.starts[places], counts)]
        images = Images(ids, [self.truths.images.details[place] for place in places.tolist()])
        return replace(
            self.truths.take(rows),
            image=np.arange(len(ids), dtype=np.int32).repeat(counts),
            images=images,
        )


def read_batch(
    ids: list[Id],
    preds: list[Mapping[str, Any]],
    targets: list[Mapping[str, Any]],
    places: list[int],
    known: KnownTruth | None,
    box_format: BoxFormat,
    protocol: Protocol,
) -> Batch:
    """With `known` ground truth, `places` finds the images in it and `targets` is not read."""
    frames = np.empty((0, 2))
    details: list[dict[str, Any]] = [{}] * len(preds)
    if protocol.geometry == "segm":
        frames = known.frames[places] if known else frames_of(Images([], list(map(dict, targets))))
    if protocol.labels == "federated" or any(ABSENT in target for target in targets[:1]):
        fields = ABSENT, PRESENT, PARTIAL
        details = [{f: copy(plain(own[f])) for f in fields if f in own} for own in targets]
    reading = Reading(box_format, protocol, frames, [])
    if known:
        truth, truth_prints = None, known.prints[places]
    else:
        truth = read_side(targets, "targets", "annotation", reading)
        truth_prints = _fingerprints(truth)
    found = read_side(preds, "preds", "detection", reading)
    return Batch(ids, found, truth, truth_prints, _fingerprints(found), details, reading.warnings)


def _fingerprints(side: Side) -> Words:
    labels: Ints = side.labels
    if labels.dtype == object:
        keys = Keys.of(labels)
        labels = shards.label_hashes(list(map(canonical, keys.values)))[keys.codes]
    values = side.numbers["score" if "score" in side.numbers else "area"]
    if "iscrowd" in side.numbers:
        labels = shards.marked(labels, side.numbers["iscrowd"] == 1, side.numbers["difficult"] == 1)
    return shards.fingerprints(len(side.counts), side.image, labels, side.boxes, values)


def match_batches(
    batches: list[Batch],
    protocol: Protocol,
    box_format: BoxFormat,
    known: KnownTruth | None,
    *,
    identified: bool,
) -> Shard:
    ids = [image for batch in batches for image in batch.ids]
    found = Side.joined([batch.found for batch in batches])
    labels, remarks = Keys.of(found.labels), Remarks()
    remarks.warnings += [warning for batch in batches for warning in batch.warnings]
    box_format = "xywh" if found.shapes else box_format
    if known:
        truths = known.of_images(ids)
    else:
        truths = _truths(
            Side.joined([batch.truth for batch in batches if batch.truth]),
            Images(ids, [own for batch in batches for own in batch.details]),
            labels,
            box_format,
        )
    places = find_classes(labels.values, truths.classes)
    detections = Detections(
        found.image,
        labels.spread(places),
        found.boxes,
        box_format,
        found.numbers["score"],
        found.numbers.get("area"),
        shapes=found.shapes,
    )
    for label in (
        label for label, place in zip(labels.values, places, strict=True) if place == NOT_FOUND
    ):
        remarks.warnings.append(
            f"the ground truth has no class {show(label)}, so its detections play no part in the "
            "score. If the model numbers its classes differently, map them before update()."
        )
    if NOT_FOUND in places:
        detections = detections.with_limit_noted(protocol.max_per_image, len(ids))
        detections = detections.take(detections.label != NOT_FOUND)
    remarks.warnings += ignore_rules.warnings(truths, detections, protocol)
    matches = find_matches(truths, detections, protocol)
    matches = _counted_within_images(
        matches, found.counts, None if known else np.bincount(truths.image, minlength=len(ids))
    )
    truth_prints = np.concatenate([batch.truth_prints for batch in batches])
    detection_prints = np.concatenate([batch.detection_prints for batch in batches])
    return Shard(
        matches, truth_prints, detection_prints, np.ones(len(ids), bool), identified, remarks
    )


def _truths(truth: Side, images: Images, detected: Keys, box_format: BoxFormat) -> Truths:
    labels = Keys.of(truth.labels)
    class_ids = in_id_order({canonical(label) for label in labels.values + detected.values})
    classes = Classes(class_ids, list(map(str, class_ids)))
    marks = truth.numbers["area"], truth.numbers["iscrowd"] == 1, truth.numbers["difficult"] == 1
    label = labels.spread(find_classes(labels.values, classes))
    unlabelled = truth.numbers["unlabelled"] == 1 if "unlabelled" in truth.numbers else None
    return Truths(
        truth.image,
        label,
        truth.boxes,
        box_format,
        *marks,
        images,
        classes,
        unlabelled=unlabelled,
        shapes=truth.shapes,
    )


def _counted_within_images(matches: Matches, detections: Array, objects: Array | None) -> Matches:
    """Make each record a row of the entry it came in, which does not depend on the batching."""
    starts = (np.cumsum(detections) - detections).astype(np.int32)
    matches = replace(matches, record=matches.record - grouping.take(starts, matches.image))
    if objects is None:
        return matches
    starts = (np.cumsum(objects) - objects).astype(np.int32)
    partner = np.maximum(matches.partner - grouping.take(starts, matches.image), np.int32(-1))
    return replace(
        matches, partner=partner, object_record=matches.object_record - starts[matches.object_image]
    )
