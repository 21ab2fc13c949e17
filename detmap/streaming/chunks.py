"""Reading a batch, and matching the batches that have gathered."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from detmap.data import (
    ABSENT,
    GROUP,
    PARTIAL,
    PRESENT,
    VIDEO_FIELDS,
    Classes,
    Id,
    Images,
    Keys,
    Remarks,
    Truths,
    frames_of,
)
from detmap.diagnostics import protocol_signs, truth_signs
from detmap.errors import InputError, counted, show
from detmap.geometry.boxes import areas
from detmap.io.catalogs import classes_of
from detmap.io.checks import drop_placeholder_areas
from detmap.io.join.class_names import apply_names
from detmap.io.join.classes import ClassJoin, extended, find_classes, is_real_name, without_strays
from detmap.io.join.labels import Labels, supplied_classes
from detmap.io.load import Written
from detmap.io.options import InputOptions
from detmap.io.records import Header, Records, Role
from detmap.kernels import grouping
from detmap.matching.ignore_rules import note_empty
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.streaming import shards
from detmap.streaming.batches import Side, image_id, read_side
from detmap.streaming.known_truth import KnownTruth
from detmap.streaming.running import RunningRemarks
from detmap.streaming.shards import Shard
from detmap.streaming.targets import in_pixels, written_as
from detmap.support.dtypes import Array, Bools, Words
from detmap.support.scalars import plain
from detmap.support.spelling import NOT_FOUND, canonical

# Any class may turn up in a later batch, so the list stays open.
TARGETS = Header("targets", "batches", lists_every_image=True, lists_every_class=False)


class Batch(NamedTuple):
    ids: list[Id]  # none if the images have none
    found: Side
    truth: Side | None  # None when the ground truth is a file
    truth_hashes: Words
    detection_hashes: Words
    details: list[dict[str, Any]]  # per image, the lists of classes that its target gave

    @property
    def sizes(self) -> Array:
        """Per image, its boxes and one for itself."""
        return np.asarray(self.found.counts + (self.truth.counts if self.truth else 0) + 1)

    def keeping(self, images: Bools) -> Batch:
        sides = self.found.keeping(images), self.truth and self.truth.keeping(images)
        hashes = self.truth_hashes[images], self.detection_hashes[images]
        ids, details = list(compress(self.ids, images)), list(compress(self.details, images))
        return Batch(ids, *sides, *hashes, details)


def read_batch(
    preds: list[Any],
    targets: list[Any],
    options: InputOptions,
    known: KnownTruth | None,
    *,
    described: bool = False,
) -> tuple[Batch, RunningRemarks]:
    """With `known` ground truth, `targets` gives only the images' ids.

    `described` keeps the images' file names and sizes.
    """
    ids, spec, frames = _ids_of(preds, targets), options.protocol._spec, np.empty((0, 2))
    details: list[dict[str, Any]] = [{}] * len(preds)
    if known:
        places = np.array(list(map(known.find, ids)))
        unknown = _unknown(ids, places, options)
        ids = [
            key if at < 0 else known.truths.images.ids[at]
            for key, at in zip(ids, places, strict=True)
        ]
        frames = known.frames[places] if spec.needs_image_sizes else frames
        remarks = RunningRemarks(ids=ids)
        found = read_side(preds, "detection", options, frames, remarks, unknown)
        batch = Batch(ids, found, None, known.hashes[places], _hashes(found), details)
        return batch.keeping(places != NOT_FOUND) if unknown else batch, remarks

    shards.check_all_or_no_ids({key is not None for key in ids})
    remarks = RunningRemarks(ids=(ids := [key for key in ids if key is not None]))
    remarks.targets_are = written_as(targets[0], options)
    targets = [in_pixels(each, f"targets[{at}]", options) for at, each in enumerate(targets)]
    if spec.needs_image_sizes:
        frames = frames_of(Images([], list(map(dict, targets))))
    fields = [ABSENT, PRESENT, PARTIAL, *_image_fields(options.protocol, described)]
    fields += [name for name in VIDEO_FIELDS if name != GROUP and name in targets[0]]
    if len(fields) > 3 or options.protocol.labels == "federated" or ABSENT in targets[0]:
        details = [{f: copy(plain(target[f])) for f in fields if f in target} for target in targets]
    truth = read_side(targets, "annotation", options, frames, remarks, {})
    found = read_side(preds, "detection", options, frames, remarks, {})
    return Batch(ids, found, truth, _hashes(truth), _hashes(found), details), remarks


def _image_fields(protocol: Protocol, described: bool) -> list[str]:
    sized = described or protocol.clip_to_image or protocol.regions
    return [*protocol._image_fields, *(["file_name", "width", "height"] if sized else [])]


def _ids_of(preds: list[Any], targets: list[Any]) -> list[Any]:
    if len(targets) != len(preds):
        raise InputError(
            f"preds has {counted(len(preds), 'image')} and targets has {len(targets)}.\n"
            "Give both one entry per image."
        )
    ids = []
    for place, (pred, target) in enumerate(zip(preds, targets, strict=True)):
        found, true = image_id(pred, "preds", place), image_id(target, "targets", place)
        if None not in (found, true) and canonical(found) != canonical(true):
            raise InputError(
                f"preds[{place}] is image {show(found)}, but its target is {show(true)}.\n"
                "Give both in one order."
            )
        ids.append(found if true is None else true)
    return ids


def _unknown(ids: list[Any], places: Array, options: InputOptions) -> dict[int, str]:
    problems = {}
    for at in np.flatnonzero(places == NOT_FOUND).tolist():
        problems[at] = f"image_id {show(ids[at])} is not in the ground truth"
        if ids[at] is None or not options.skip_invalid:
            problem = "there is no image_id" if ids[at] is None else problems[at]
            raise InputError(
                f"preds[{at}]: {problem}.\nGive each prediction the image_id of its image."
            )
    return problems


def _hashes(side: Side) -> Words:
    labels, numbers = side.labels, side.numbers
    if labels.dtype == object:
        keys = Keys.of(labels)
        labels = shards.label_hashes(list(map(canonical, keys.values)))[keys.codes]
    if "iscrowd" in numbers:
        labels = shards.marked(labels, numbers["iscrowd"] == 1, numbers["difficult"] == 1)
    values: Any = numbers.get("score", side.measured.area)
    return shards.fingerprints(len(side.counts), side.image, labels, side.measured.boxes, values)


def join_batches(
    batches: list[Batch], options: InputOptions, known: KnownTruth | None, remarks: RunningRemarks
) -> Written:
    ids, found = remarks.ids or [], Side.joined([batch.found for batch in batches])
    header = known.header if known else TARGETS
    if known:
        truths = known.of_images(ids)
    else:
        truth = Side.joined([batch.truth for batch in batches if batch.truth])
        details = [image for batch in batches for image in batch.details]
        # Images with no id get their numbers when shards are merged.
        targets = _labelled(truth, "targets", options.categories)
        if options.protocol._spec.overlap != "OKS":  # keypoints warn of their own areas
            truth = _with_true_areas(truth, targets)
        truths = _truths(truth, targets, Images(ids or [0] * len(details), details), options)
        header = header._replace(names_classes=targets.header.names_classes)
        for notice in targets.notices:
            remarks.note(notice, len(targets))
        note_empty(truths, options.protocol, remarks)
        truth_signs.note_objects(truths, options, remarks)
    preds = _labelled(found, "preds", None)
    keys = preds.label
    labels = Labels.of(preds, options)
    if not known:  # `names` are the targets'
        labels = _for_targets(labels._replace(supplied=None), truths.classes, options)
    classes = ClassJoin.of(labels, header, known.truths if known else truths, options, remarks)
    if not (known or len(truths.classes)):
        classes = classes._replace(classes=_with_own_names(classes.classes, labels))
    coded = found.measured.as_detections(found.image, keys.codes, found.numbers["score"])
    classes.note_strays(coded, len(coded), remarks)
    remarks.classes_by = classes.by
    truths, detections = classes.applied(truths, coded)
    boxes = keys.codes, coded.boxes, False, header, coded.box_format
    return Written(truths, detections, classes, *boxes, "id" if ids else "place", Remarks())


def match_batches(
    batches: list[Batch], options: InputOptions, known: KnownTruth | None
) -> tuple[Shard, RunningRemarks]:
    remarks = RunningRemarks(ids=(ids := [key for batch in batches for key in batch.ids]))
    truths, detections, *_ = join_batches(batches, options, known, remarks)
    detections = without_strays(detections, options, truths)
    note_empty(detections, options.protocol, remarks)
    truth_signs.note_padding(detections, truths.classes, remarks)
    protocol_signs.note_detections(truths, detections, options.protocol, remarks)
    found = np.concatenate([batch.found.counts for batch in batches])
    objects = None if known else np.concatenate([b.truth.counts for b in batches if b.truth])
    matches = find_matches(truths, detections, options.protocol)
    matches = _counted_within_images(matches, found, objects)
    truth_hashes = np.concatenate([batch.truth_hashes for batch in batches])
    detection_hashes = np.concatenate([batch.detection_hashes for batch in batches])
    fed = np.ones(len(truths.images), bool)
    return Shard(
        matches, truth_hashes, detection_hashes, fed, bool(known or ids), Remarks()
    ), remarks


def _labelled(side: Side, source: str, categories: list[dict[str, Any]] | None) -> Records:
    """A side's classes as a file would give them, with any names beside the ids applied."""
    role: Role = "annotation" if source == "targets" else "detection"
    image = Keys(side.image, [])
    records = Records(source, role, image, Keys.of(side.labels), side.measured.boxes)
    records.format = "batches"
    records.labels_are = "ids"
    records.categories = categories
    records.locator = lambda _: f"a row of {source}"
    if side.names is not None:
        records.label_names = Keys.of(side.names)
        apply_names(records)
    return records


def _with_true_areas(truth: Side, targets: Records) -> Side:
    """One batch is too little to tell a placeholder by, so that waits until now."""
    measured = truth.measured
    assert measured.area is not None
    targets.numbers["area"] = measured.area
    drop_placeholder_areas(targets, measured.box_format)
    area = targets.numbers["area"]
    own = (
        measured.shapes.area
        if measured.shapes
        else areas(measured.boxes, measured.box_format, None)
    )
    return truth._replace(measured=measured._replace(area=np.where(np.isnan(area), own, area)))


def _for_targets(labels: Labels, classes: Classes, options: InputOptions) -> Labels:
    """Targets that name their classes have named only those so far, so none need be shared yet."""
    lists = classes.names, labels.own.names if labels.own else []
    if options.names or options.class_map or not all(any(map(is_real_name, n)) for n in lists):
        return labels
    return labels._replace(written=labels.names, own=None)


def _with_own_names(classes: Classes, labels: Labels) -> Classes:
    """With no targets yet, the names are kept for `shards.merged` to join by."""
    own = dict(zip(labels.own.ids, labels.own.names, strict=True)) if labels.own else {}
    pairs = zip(classes.ids, classes.names, strict=True)
    return replace(classes, names=[own.get(key, name) for key, name in pairs])


def _truths(truth: Side, targets: Records, images: Images, options: InputOptions) -> Truths:
    labels = targets.label
    listed = classes_of(targets) if targets.categories else Classes([], [])
    classes = extended(supplied_classes(options) or listed, labels.values)
    label = labels.spread(find_classes(labels.values, classes))
    truths = truth.measured.as_truths(truth.image, label, truth.numbers, images, classes)
    given = {name: column for name, column in truth.numbers.items() if not np.isnan(column).all()}
    return replace(truths, fields=given)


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
