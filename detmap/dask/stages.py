"""What a worker does with one partition. Each stage is the ordinary engine on part of the data."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from detmap.data import Boxes, Detections, Images, Keys, Remarks, Truths
from detmap.errors import InputError
from detmap.geometry.boxes import BoxFormat
from detmap.io.join.classes import ClassJoin, unjudged_line
from detmap.io.join.labels import Labels
from detmap.io.load import detections_of
from detmap.io.options import InputOptions
from detmap.io.read import read
from detmap.io.records import Records
from detmap.kernels import grouping
from detmap.matching.ignore_rules import without_unscored
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.reading import Method, SideReading
from detmap.scoring.sweep import confidence_grid
from detmap.streaming.known_truth import KnownTruth
from detmap.streaming.running import RunningRemarks
from detmap.support.dtypes import Array, Floats, Ints, Ints2D
from detmap.support.parallel import using_threads
from detmap.support.spelling import NOT_FOUND, Lookup

DETECTION, OBJECT, CROWD, DIFFICULT = 0, 1, 2, 4
_SIDES = ["a", "b", "c", "d"]


def _bytes_in(matches: Matches) -> int:
    """So that a worker spills them while they wait for the confidence. Their ranking adds 80%."""
    columns = (own for own in vars(matches).values() if isinstance(own, np.ndarray))
    return int(1.8 * sum(column.nbytes for column in columns))


sizeof.register(Matches, _bytes_in)


class Reading(NamedTuple):
    box_format: BoxFormat = "xywh"  # as the boxes are held
    written_as: str = "xywh"
    normalized: bool = False
    images_by: str = "id"


class Report(NamedTuple):
    """What must be known of one piece to read the input as a whole."""

    labels: Labels
    counts: Array  # detections per label
    reading: Reading | None  # None for an empty piece
    scores: list[float]  # the lowest and the highest
    remarks: RunningRemarks


@dataclass(frozen=True, eq=False, repr=False)
class Whole:
    """What is decided once, from every piece."""

    blank: Matches  # with the protocol and the classes, and no rows
    objects: Ints2D
    truths: Truths  # with no objects
    box_format: BoxFormat
    method: Method
    classes: Array  # the class of each of the objects' labels, then of each piece's labels
    starts: Array  # where each of those lists starts
    grid: Floats
    remarks: Remarks


def as_rows(side: Boxes, values: Floats, kind: Array | int, first: int) -> Any:
    """Objects and detections share one table, so that one shuffle brings an image's together."""
    columns = {
        "image": side.image,
        "label": side.label,
        **dict(zip(_SIDES, side.boxes.T, strict=True)),
    }
    order = first + np.arange(len(side), dtype=np.int64)  # a shuffle loses it, and it settles ties
    return pd.DataFrame(
        columns | {"value": values, "kind": np.full(len(side), kind, np.int8), "order": order}
    )


def read_piece(
    piece: Any, number: int, source: str, known: KnownTruth, options: InputOptions
) -> tuple[Any, Report]:
    """Its labels stay codes until every piece's are known."""
    remarks, none = RunningRemarks(), Keys.of([])
    with using_threads(1), tempfile.TemporaryDirectory(prefix="detmap-") as folder:
        if isinstance(piece, bytes):
            (path := Path(folder, "piece.jsonl")).write_bytes(piece if piece.strip() else b"[]")
            piece = path
        found = read(
            piece, options, Records("", "annotation", none, none, np.empty((0, 4))), name=source
        )
        _, coded, by = detections_of(found, known.header, known.truths, options, remarks)
    remarks.count("detection", len(found))
    counts = np.bincount(coded.label, minlength=len(found.label.values))
    _, coded = without_unscored(known.truths, coded, options.protocol)
    scores = [float(coded.score.min()), float(coded.score.max())] if len(coded) else []
    form = options.box_format or found.box_format or "xywh", found.normalized or options.normalized
    reading = Reading(coded.box_format, *form, by) if scores else None
    report = Report(Labels.of(found, options), counts, reading, scores, remarks)
    return as_rows(coded, coded.score, DETECTION, number << 32), report


def settle_whole(
    reports: list[Report], known: KnownTruth, options: InputOptions, objects: Ints2D
) -> Whole:
    readings = {report.reading for report in reports if report.reading} or {Reading()}
    if len(readings) > 1:
        raise InputError(
            "the detections' files give their boxes in different formats, or their images in "
            "different ways.\nGive them one schema."
        )
    remarks, listed = RunningRemarks(), known.truths.classes
    for report in reports:
        remarks.add(report.remarks)
    labels = Labels.joined([report.labels for report in reports], "the detections")
    join = ClassJoin.of(labels, known.header, known.truths, options, remarks)
    counts = np.concatenate([report.counts for report in reports])
    join.note_counts(counts, 0, remarks)

    every = join.classes
    judged = every if options.protocol.class_agnostic else every.keeping(every.judged)
    places = np.array(Lookup(judged.ids).each(listed.ids), np.int32)
    of_labels = np.array([*Lookup(judged.ids).each(every.ids), NOT_FOUND], np.int32)[join.places]
    unjudged = unjudged_line(
        int(counts[(of_labels == NOT_FOUND) & (join.places != NOT_FOUND)].sum())
    )
    truths = replace(known.truths.take(np.arange(0)), images=Images([], []), classes=judged)
    blank = find_matches(truths, Detections.none(), options.protocol)
    grown = np.zeros_like(blank.objects)
    grown[:, slice(None) if options.protocol.class_agnostic else places] = objects
    starts = np.cumsum([0, len(places), *(len(report.counts) for report in reports)])
    grid = confidence_grid(np.array([score for report in reports for score in report.scores]))
    classes = np.concatenate([places, of_labels])
    read_as = readings.pop()
    dt = SideReading.of(labels.format, read_as.written_as, normalized=read_as.normalized)
    method = Method(SideReading.of(*known.header.read_as), dt, read_as.images_by, join.by)
    return Whole(
        blank,
        grown,
        truths,
        read_as.box_format,
        method,
        classes,
        starts,
        grid,
        remarks.summed().followed_by(Remarks([], unjudged)),
    )


def match_partition(rows: Any, whole: Whole) -> Any:
    order = np.argsort(rows["order"].to_numpy(), kind="stable")
    column = {name: rows[name].to_numpy()[order] for name in rows.columns}
    label = whole.classes[whole.starts[(column["order"] >> 32) + 1] + column["label"]]
    kind, value, boxes = (
        column["kind"],
        column["value"],
        np.column_stack([column[s] for s in _SIDES]),
    )
    with using_threads(1):
        image, places = grouping.distinct(column["image"])
        marks = value, kind & CROWD > 0, kind & DIFFICULT > 0
        catalogs = Images(places.tolist(), [{}] * len(places)), whole.truths.classes
        truths = Truths(image, label, boxes, whole.truths.box_format, *marks, *catalogs)
        detections = Detections(image, label, boxes, whole.box_format, value)
        sides = truths.take(kind != DETECTION), detections.take((kind == DETECTION) & (label >= 0))
        matches = find_matches(*sides, whole.blank.protocol)
    return as_flag_rows(replace(matches, image=places[matches.image]))


def as_flag_rows(matches: Matches) -> Any:
    """Within an image and class, rank gives the order. So image and rank settle every tie."""
    columns = {name: getattr(matches, name) for name in ("label", "image", "rank", "score")}
    for name in "hits", "ignored":
        columns |= {f"{name}{word}": words for word, words in enumerate(getattr(matches, name))}
    return pd.DataFrame(columns)


def detected_in(rows: Any, whole: Whole) -> Ints:
    """How many images have detections, then how many detections each class has."""
    per_class = np.bincount(rows["label"].to_numpy(), minlength=whole.objects.shape[1])
    return np.append(rows["image"].nunique(), per_class)


def class_partition(rows: Any, whole: Whole) -> Matches:
    """All the detections of some classes, and no objects."""
    order = np.argsort(rows["image"].to_numpy().astype(np.int64) << 32 | rows["rank"].to_numpy())
    columns: dict[str, Any] = {n: rows[n].to_numpy()[order] for n in ("label", "rank", "score")}
    for name in "hits", "ignored":
        words = range(whole.blank.layout.words)
        columns[name] = np.array([rows[f"{name}{word}"].to_numpy()[order] for word in words])
    matches = replace(whole.blank, **columns)
    vars(matches)["objects"] = whole.objects  # counted by the client, which alone has every object
    return matches


def accumulate_partition(matches: Matches) -> Accumulated:
    with using_threads(1):
        return Accumulated.of(matches)
