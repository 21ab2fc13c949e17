"""What a worker does. Each stage is the ordinary pipeline's, on part of the data."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detmap.dask import outlines, shares
from detmap.dask.outlines import Outline
from detmap.dask.pieces import LinesPiece, Piece, TablePiece
from detmap.data import Classes, Detections, Images, Keys, Remarks, Truths
from detmap.evaluation.pipeline import note_signs
from detmap.geometry.boxes import BoxFormat
from detmap.io import catalogs, checks, load
from detmap.io.join import subsets
from detmap.io.join.classes import ClassJoin, without_strays
from detmap.io.join.images import join_images
from detmap.io.join.labels import Labels
from detmap.io.join.sizes import borrow_sizes
from detmap.io.options import InputOptions
from detmap.io.read import read
from detmap.io.records import Fault, Placeholders, Records
from detmap.kernels import grouping
from detmap.matching.matcher import find_matches
from detmap.scoring.reading import Method, SideReading
from detmap.streaming.running import RunningRemarks
from detmap.streaming.shards import Shard
from detmap.support.dtypes import Indices, Ints


class Plan(NamedTuple):
    """What is decided once, for every run of images."""

    options: InputOptions
    images: Images
    classes: Classes
    runs: Ints
    method: Method
    remarks: Remarks


class Joining(NamedTuple):
    """What is decided once, for every piece."""

    plan: Plan
    frame: Truths  # with the lists, and no rows
    placeholders: Placeholders | None
    classes: ClassJoin  # of all the pieces' labels, end to end
    box_format: BoxFormat
    image: Indices  # per row of the detections' joined outlines
    faults: list[Fault]  # of those rows
    listed: Classes  # the ground truth's, before the join


class Start(NamedTuple):
    """What the earlier pieces hold."""

    records: int = 0
    outline_rows: int = 0
    labels: int = 0


def loaded_whole(
    gt: Any, dt: Any, options: InputOptions, workers: int
) -> tuple[Plan, list[Truths], list[Detections]]:
    """For input that cannot be cut."""
    written = load.load(gt, dt, options).written
    truths, detections = sides = written.truths, written.detections
    rows = sum(np.bincount(side.image, minlength=len(truths.images)) for side in sides)
    runs = shares.runs_of(np.asarray(rows), workers)
    plan = Plan(
        written.options, truths.images, truths.classes, runs, Method.of(written), written.remarks
    )
    return plan, shares.dealt(truths, runs, 0), shares.dealt(detections, runs, 0)


def read_truth(given: Any, options: InputOptions) -> tuple[Records, InputOptions]:
    if not isinstance(given, TablePiece):
        return load.read_truth(given, options)
    table = given.table(every_column=bool(options.protocol._conditions))
    truth, options = load.read_truth(table, options, given.name)
    return _located(truth, given), options


def read_detections(piece: Piece, options: InputOptions) -> Records:
    none = Keys.of([])
    truth = Records(
        "", "annotation", none, none, np.empty((0, 4))
    )  # these formats ask nothing of it
    if isinstance(piece, LinesPiece):
        folder = tempfile.TemporaryDirectory(prefix="detmap-")
        with folder:
            return read(piece.saved(folder), options, truth, name=piece.name)
    return _located(read(piece.table(every_column=False), options, truth, name=piece.name), piece)


def _located(records: Records, piece: TablePiece) -> Records:
    if len(piece.parts) > 1:
        locate = records.locate
        later = f" (counting on through {piece.parts[-1].name})"
        records.locator = lambda row: locate(row) + later
    return records


def joining(
    truth: Records | Sequence[Outline],
    found: Sequence[Outline],
    options: InputOptions,
    names: tuple[str, str],
    workers: int,
) -> tuple[Joining, list[Truths]]:
    """Ground truth that is whole is dealt out here. Otherwise its pieces do that."""
    remarks = Remarks()
    detected = outlines.joined(found, names[1])
    whole = truth.copy() if isinstance(truth, Records) else outlines.joined(truth, names[0])
    checks.check_roles(whole, detected, options)
    checks.check_split(options, whole, detected)
    borrow_sizes(whole, detected)
    normalized = detected.normalized or options.normalized
    if isinstance(truth, Records):
        may_lack_sizes = normalized or not len(detected)
        truths = load.truths_of(whole, options, remarks, may_lack_sizes=may_lack_sizes)
    else:  # each piece counts and reports its own faults
        truths = load.truths_of(whole, replace(options, skip_invalid=True), Remarks())
        remarks = Remarks([*whole.warnings], [*whole.deviations])
    labels = Labels.joined([outline.labels for outline in found], names[1])
    classes = ClassJoin.of(labels, whole.header, truths, options, remarks)
    image, images, images_by = join_images(detected, truths.images, whole.header)
    listed = truths.classes
    truths = classes.relabelled(catalogs.renumbered(truths, images, truths.classes))
    truths = load.with_sizes_for(detected, whole.header, truths, options, remarks)
    box_format = checks.box_format_of(detected, options.box_format)
    remarks = remarks.followed_by(Remarks(detected.warnings, detected.deviations))

    counts = [np.pad(own.counts, (0, len(own.records) - len(own.counts))) for own in found]
    rows = np.bincount(image + 1, np.concatenate(counts), len(images) + 1)[1:].astype(np.int64)
    runs = shares.runs_of(rows + np.bincount(truths.image, minlength=len(images)), workers)
    dt = SideReading.of(labels.format, box_format, normalized)
    method = Method(SideReading.of(*whole.header.read_as), dt, images_by, classes.by)
    plan = Plan(options, truths.images, truths.classes, runs, method, remarks)
    frame = replace(truths.take(np.arange(0)), shapes=None, fields=None)
    decided = Joining(
        plan, frame, whole.placeholders, classes, box_format, image, detected.faults, listed
    )
    return decided, shares.dealt(truths, runs, 0) if isinstance(truth, Records) else []


def dealt_objects(
    piece: Records, joining: Joining, start: Start
) -> tuple[RunningRemarks, list[Truths]]:
    plan = joining.plan
    remarks = RunningRemarks()
    remarks.count(piece.role, len(piece))
    options = replace(plan.options, gt_box_format=joining.frame.box_format)
    piece = replace(piece.copy(), placeholders=joining.placeholders)
    truths = load.truths_of(piece, options, remarks, lists=(plan.images, joining.listed))
    return remarks, shares.dealt(joining.classes.relabelled(truths), plan.runs, start.records)


def dealt_detections(
    piece: Records, joining: Joining, start: Start
) -> tuple[RunningRemarks, list[Detections]]:
    piece = piece.copy()
    remarks = RunningRemarks()
    remarks.count(piece.role, len(piece))
    stand_in = outlines.image_naming(piece) + np.int32(start.outline_rows)
    for fault in joining.faults:
        piece.refuse(
            np.isin(stand_in, fault.rows),
            lambda row, fault=fault: fault.problem(stand_in[row]),  # type: ignore[misc]
            fault.remedy,
        )
    options = replace(joining.plan.options, box_format=joining.box_format)
    coded = load.placed(piece, joining.image[stand_in], joining.frame, options, remarks)
    coded = replace(coded, label=coded.label + np.int32(start.labels))
    joining.classes.note_strays(coded, len(piece), remarks)
    detections = replace(coded, label=grouping.take(joining.classes.places, coded.label))
    return remarks, shares.dealt(detections, joining.plan.runs, start.records)


def matched(
    plan: Plan, run: int, objects: Sequence[Truths], found: Sequence[Detections]
) -> tuple[Shard, Ints, int]:
    """Also give each image's objects, and how many detections are of classes that cannot be judged."""
    options = plan.options
    first, end = plan.runs[run : run + 2].tolist()
    truths = shares.gathered(objects, first)
    detections = shares.gathered(found, first)
    object_records = np.append(truths.every_record(), np.int32(-1))  # the last is for no partner
    records = detections.every_record()
    truths = replace(truths, images=_images_of(plan, first, end), classes=plan.classes, origin=None)
    detections = without_strays(replace(detections, origin=None), options, truths)
    per_image = [np.bincount(side.image, minlength=end - first) for side in (truths, detections)]

    remarks = RunningRemarks()
    unjudged = 0
    if options.classes is not None:
        before = len(detections)
        truths, detections = subsets.judged_classes(truths, detections, options)
        unjudged = before - len(detections)
        truths, detections = subsets.narrow_classes(truths, detections, options, remarks)
    matches = find_matches(truths, detections, options.protocol)
    note_signs(truths, detections, options, matches.protocol, remarks)
    matches = replace(
        matches,
        record=records[matches.record],
        partner=object_records[matches.partner],
        object_record=object_records[matches.object_record],
    )
    shard = replace(Shard.of(truths, detections, matches, remarks), fed=per_image[1] > 0)
    return shard, per_image[0], unjudged


def _images_of(plan: Plan, first: int, end: int) -> Images:
    """A rule may ask for a field that only other runs' images have."""
    every = plan.images.details
    details = list(every[first:end])
    if details and plan.options.protocol._image_fields:
        details[0] = dict.fromkeys(set().union(*every)) | details[0]
    return Images(plan.images.ids[first:end], details)
