"""Columns in, `Matches` out. Each run of images is matched on its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap import grouping, parallel
from detmap.data import Classes, Columns, Detections, Truths
from detmap.errors import InputError
from detmap.geometry import boxes
from detmap.kernels import assignment
from detmap.kernels.arrays import Bools, Floats, Floats2D, Words
from detmap.kernels.boxes import AREA
from detmap.kernels.sorting import sort_groups
from detmap.matches import FlagLayout, Matches, operating_threshold
from detmap.protocols import Protocol

ANY_CLASS = Classes([-1], ["any class"])
_EVERY_BIT = ~np.uint64(0)


def find_matches(truths: Truths, detections: Detections, protocol: Protocol) -> Matches:
    if not truths.sized:
        if protocol.iou_arithmetic == "pixels":
            raise InputError(
                f"{protocol.name} counts pixels, but the boxes are fractions of images whose sizes "
                "are not known.\n"
                "Pass --images with the folder of the images."
            )
        protocol = protocol.replace(area_ranges=protocol.area_ranges[:1])
    if "dropped" in (protocol.crowds, protocol.difficult):
        truths = truths.take(~_treated(truths, protocol, "dropped"))
    if protocol.class_agnostic:
        classes = len(truths.classes)
        truths = replace(_as_one_class(truths, classes), classes=ANY_CLASS)
        detections = _as_one_class(detections, classes)
    job = _Job(truths, detections, protocol)
    work = job.starts + job.group_starts[job.image_groups]
    parallel.run(job.match_images, parallel.spans(work), "matching")
    return job.matches


def _treated(truths: Truths, protocol: Protocol, *treatments: str) -> Bools:
    crowd = truths.crowd & (protocol.crowds in treatments)
    return crowd | truths.difficult & (protocol.difficult in treatments)


def _as_one_class(columns: Columns, classes: int) -> Columns:
    """pycocotools joins an image's records in class order, and that settles ties."""
    by_class = columns.take(grouping.group(columns.label, classes)[0])
    return replace(by_class, label=np.zeros_like(by_class.label))


def _bars(protocol: Protocol, layout: FlagLayout) -> Floats2D:
    """The overlap needed at each threshold, a row per flag word."""
    thresholds = np.array(protocol.iou_thresholds)
    bars = np.full(layout.words * layout.width, np.inf)
    if protocol.iou_arithmetic == "float32":
        bars[: len(thresholds)] = thresholds.astype(np.float32)
    else:
        bars[: len(thresholds)] = np.minimum(thresholds, 1 - 1e-10)
    return bars.reshape(layout.words, layout.width)


class _Job:
    """The inputs put in image order, and the `Matches` that `match_images` fills in."""

    def __init__(self, truths: Truths, detections: Detections, protocol: Protocol) -> None:
        self.truths, self.detections, self.protocol = truths, detections, protocol
        self.layout = FlagLayout.of(protocol)
        self.bars = _bars(protocol, self.layout)
        self.ranges = np.array([bounds for _, *bounds in protocol.area_ranges])
        self.absorbs = _treated(truths, protocol, "region", "ignored")
        self.regions = truths.crowd & (protocol.crowds == "region")
        uncounted = self._out_of_range(truths.area)
        uncounted[self.absorbs] = _EVERY_BIT

        # A group is one image's objects of one class.
        images = len(truths.images)
        by_class, _ = grouping.group(truths.label, len(truths.classes))
        by_image, object_starts = grouping.group(grouping.take(truths.image, by_class), images)
        self.members = grouping.take(by_class, by_image)
        labels = grouping.take(truths.label, self.members)
        opens = np.ones(len(truths) + 1, bool)
        opens[1:-1] = labels[1:] != labels[:-1]
        opens[object_starts] = True
        self.group_starts = np.flatnonzero(opens).astype(np.int64, copy=False)
        self.group_labels = labels[self.group_starts[:-1]]
        self.image_groups = np.searchsorted(self.group_starts, object_starts).astype(np.int64)

        order, self.starts = grouping.group(detections.image, images)
        rows, words = len(order), ((self.layout.words, len(order)), np.uint64)
        image, label, rank, partner, score, hits, ignored = grouping.allocate(
            *[(rows, np.int32)] * 4, (rows, np.float64), words, words
        )
        self.matches = Matches(
            protocol,
            truths.images,
            truths.classes,
            record=order,
            image=image,
            label=label,
            score=score,
            rank=rank,
            hits=hits,
            ignored=ignored,
            partner=partner,
            object_record=truths.every_record(),
            object_image=truths.image,
            object_label=truths.label,
            object_uncounted=uncounted,
        )

    def _out_of_range(self, areas: Floats) -> Words:
        flags = np.zeros(len(areas), np.uint64)
        assignment.flag_out_of_range(areas, self.ranges, self.layout.width, flags)
        return flags

    def match_images(self, span: tuple[int, int]) -> None:
        truths, detections, protocol, matches = (
            self.truths,
            self.detections,
            self.protocol,
            self.matches,
        )
        part, starts = grouping.local(self.starts, span)
        group_part, image_groups = grouping.local(self.image_groups, span)
        object_part, group_starts = grouping.local(
            self.group_starts, (group_part.start, group_part.stop)
        )
        rows, members = matches.record[part], self.members[object_part]

        sort_groups(rows, starts, detections.score, np.empty_like(rows))
        groups, classes = np.empty_like(rows), len(truths.classes)
        assignment.rank_in_image(
            rows,
            starts,
            span[0],
            detections.label,
            detections.score,
            self.group_labels[group_part],
            image_groups,
            protocol._limit,
            np.zeros(classes, np.int32),
            np.full(classes, -1, np.int32),
            matches.image[part],
            matches.label[part],
            matches.score[part],
            matches.rank[part],
            groups,
        )

        arithmetic = protocol.iou_arithmetic
        found = boxes.measure(detections.boxes, rows, detections.box_format, arithmetic)
        objects = boxes.measure(truths.boxes, members, truths.box_format, arithmetic)
        unmatched = self._out_of_range(found[:, AREA].copy())
        unmatched[matches.rank[part] >= protocol._limit] = _EVERY_BIT
        matches.hits[:, part], matches.ignored[:, part] = 0, unmatched

        matches.partner[part] = -1
        taken = np.zeros((self.layout.words, len(members)), np.uint64)
        rules = self.layout.areas, protocol.matcher == "greedy", protocol.ties == "later"
        states = matches.object_uncounted[members], self.absorbs[members], truths.records(members)
        traced = self.layout.bit(operating_threshold(protocol))
        for pairs in boxes.overlapping_pairs(
            found,
            groups,
            objects,
            self.regions[members],
            group_starts,
            arithmetic=arithmetic,
            lowest=self.bars[0, 0],
        ):
            for word, bars in enumerate(self.bars):
                flags = taken[word], matches.hits[word, part], matches.ignored[word, part]
                traced_bit = traced.first_bit if word == traced.word else -1
                assignment.assign(
                    *pairs, bars, *rules, *states, *flags, traced_bit, matches.partner[part]
                )

        rows[:] = detections.records(rows)
