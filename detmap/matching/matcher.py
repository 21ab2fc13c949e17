"""Columns in, `Matches` out. Each run of images is matched on its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from detmap.data import ALWAYS, IF_UNMATCHED, PAST_LIMIT, Classes, Columns, Detections, Truths
from detmap.errors import InputError
from detmap.geometry import boxes
from detmap.geometry.pairs import Pairs
from detmap.kernels import assignment, grouping
from detmap.kernels.boxes import AREA
from detmap.kernels.sorting import sort_groups
from detmap.matching import ignore_rules
from detmap.matching.matches import FlagLayout, Matches, operating_threshold
from detmap.protocols import Protocol
from detmap.protocols.values import NO_LIMIT
from detmap.support import parallel
from detmap.support.dtypes import Array, Bools, Floats, Floats2D, Indices, Indices2D, Ints, Words

ANY_CLASS = Classes([-1], ["any class"])
_EVERY_BIT = ~np.uint64(0)
_BELOW_EVERY_THRESHOLD = -0.5

Visit = Callable[[Indices, Indices, Floats], object]


def find_matches(truths: Truths, detections: Detections, protocol: Protocol) -> Matches:
    """Detections past the protocol's limit are matched too, after the others. Their rank tells them."""
    if protocol.subsets or protocol._conditions:
        from detmap.matching.selection import match_subsets

        return match_subsets(truths, detections, protocol, find_matches)
    return _Job(*_prepared(truths, detections, protocol)).run()


def find_pairs(
    truths: Truths, detections: Detections, protocol: Protocol
) -> tuple[Array, Array, Floats]:
    """The records of each true positive and of its object, and their overlap, at one threshold."""
    job = _Job(*_prepared(truths, detections, protocol))
    job.matches.overlap = overlap = np.zeros(len(job.detections))
    matches = job.run()
    hit = matches.hits[0] != 0
    return matches.record[hit], matches.partner[hit], overlap[hit]


def find_every_partner(
    truths: Truths, detections: Detections, protocol: Protocol
) -> tuple[Matches, Array]:
    """Also give the record of the object matched, or -1, by flag word, detection and bit."""
    job = _Job(*_prepared(truths, detections, protocol))
    shape = job.layout.words, len(detections), job.layout.areas * job.layout.width
    job.every_partner = np.full(shape, -1, np.int32)
    return job.run(), job.every_partner


def visit_overlaps(
    truths: Truths, detections: Detections, protocol: Protocol, visit: Visit
) -> None:
    """Show `visit` the records and overlaps of the scored pairs that reach the lowest threshold.

    It is called from several threads, but with all the pairs of a detection at once.
    """
    job = _Job(*_prepared(truths, detections, protocol))
    job.visit = visit
    job.run()


def _prepared(
    truths: Truths, detections: Detections, protocol: Protocol
) -> tuple[Truths, Detections, Protocol]:
    """Apply the rules that come before matching."""
    spec = protocol._spec
    if not truths.sized:
        if spec.needs_pixels(protocol):
            raise InputError(
                f"{protocol.name}'s {spec.overlap} counts pixels, but the boxes are fractions of "
                "images whose sizes are not known.\n"
                "Pass --images with the folder of the images."
            )
        protocol = protocol.replace(area_ranges=protocol.area_ranges[:1])
    truths, detections = ignore_rules.without_unscored(truths, detections, protocol)
    if protocol.clip_to_image:
        from detmap.matching.selection import clipped

        truths, detections = clipped(truths, truths), clipped(detections, truths)
    if protocol.detection_size == "shape" and detections.shapes:
        detections = replace(detections, area=detections.shapes.area)
    if "dropped" in (protocol.crowds, protocol.difficult):
        truths = truths.take(~_treated(truths, protocol, "dropped"))
    if protocol.empty_shapes == "dropped":
        truths = truths.take(~ignore_rules.is_empty(truths))
    detections = replace(detections, ignore_rule=ignore_rules.applied(truths, detections, protocol))
    if truths.shapes and detections.shapes:
        truths, detections = spec.compared_as(protocol, truths, detections)
    if protocol.class_agnostic:
        classes = len(truths.classes)
        truths = replace(_as_one_class(truths, classes), classes=ANY_CLASS)
        detections = _as_one_class(detections, classes)
    return truths, detections, protocol


def _treated(truths: Truths, protocol: Protocol, *treatments: str) -> Bools:
    crowd = truths.crowd & (protocol.crowds in treatments)
    return crowd | truths.difficult & (protocol.difficult in treatments)


def _as_one_class(columns: Columns, classes: int) -> Columns:
    """pycocotools joins an image's records in class order, and that settles ties."""
    if not columns.label.any():
        return columns
    by_class = columns.take(grouping.group(columns.label, classes)[0])
    return replace(by_class, label=np.zeros_like(by_class.label))


def _min_overlaps(protocol: Protocol, layout: FlagLayout) -> Floats2D:
    """The overlap needed at each threshold, a row per flag word."""
    thresholds = np.array(protocol.iou_thresholds)
    needed = np.full(layout.words * layout.width, np.inf)
    if protocol.iou_arithmetic == "float32":
        needed[: len(thresholds)] = thresholds.astype(np.float32)
    else:
        needed[: len(thresholds)] = np.minimum(thresholds, 1 - 1e-10)
    if protocol.strict_thresholds:
        needed = np.nextafter(needed, np.inf)
    return needed.reshape(layout.words, layout.width)


def _put_last(rows: Indices, starts: Ints, past_limit: Bools) -> None:
    """Within each image, so that no detection past a limit takes an object from one within it."""
    if past_limit.any():
        image = np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts))
        rows[:] = rows[grouping.group(2 * image + past_limit, 2 * len(starts))[0]]


class _Job:
    """The inputs put in image order, and the `Matches` that `match_images` fills in."""

    def __init__(self, truths: Truths, detections: Detections, protocol: Protocol) -> None:
        self.truths, self.detections, self.protocol = truths, detections, protocol
        self.layout = FlagLayout.of(protocol)
        self.min_overlaps = _min_overlaps(protocol, self.layout)
        self.ranges = np.array([bounds for _, *bounds in protocol.area_ranges])
        if protocol.malformed_shapes == "expected" and self.ranges[0, 1] == np.inf:
            self.ranges[0, 0] = -np.inf  # "any size" takes in a box of negative width
        self.absorbs = _treated(truths, protocol, "region", "ignored")
        self.regions = truths.crowd & (protocol.crowds in ("region", "group"))
        if truths.spared is not None:
            self.absorbs = self.absorbs | truths.spared
            self.regions = self.regions | truths.spared & (protocol.ignored_objects != "ignored")
        self.every_partner: Array | None = None
        self.visit: Visit | None = None
        uncounted = self._out_of_range(truths.area)
        uncounted[self.absorbs] = _EVERY_BIT
        # Unlike a crowd, each of these can be matched only once.
        unlabelled = None if protocol.without_keypoints == "counted" else truths.unlabelled
        for spared in unlabelled, truths.marked if protocol.ignore_field else None:
            if spared is not None:
                uncounted[spared] = _EVERY_BIT
        self.uncounted = uncounted
        if truths.spared is not None and protocol.ignored_objects == "counted-region":
            uncounted = np.where(truths.spared, self._out_of_range(truths.area), uncounted)
        if truths.outside is not None:
            uncounted = np.where(truths.outside, _EVERY_BIT, uncounted)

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
            overlap=np.zeros(rows) if protocol._keeps_overlaps else None,
        )

    def run(self) -> Matches:
        work = self.starts + self.group_starts[self.image_groups]
        parallel.run(self.match_images, parallel.spans(work), "matching")
        return self.matches

    def _out_of_range(self, areas: Floats) -> Words:
        flags = np.zeros(len(areas), np.uint64)
        assignment.flag_out_of_range(areas, self.ranges, self.layout.width, flags)
        return flags

    def match_images(self, span: tuple[int, int]) -> None:
        truths = self.truths
        detections = self.detections
        protocol = self.protocol
        matches = self.matches
        part, starts = grouping.local(self.starts, span)
        group_part, image_groups = grouping.local(self.image_groups, span)
        object_part, group_starts = grouping.local(
            self.group_starts, (group_part.start, group_part.stop)
        )
        rows, members = matches.record[part], self.members[object_part]

        if protocol.order == "score":
            sort_groups(rows, starts, detections.score, np.empty_like(rows))
        if detections.ignore_rule is not None:
            _put_last(rows, starts, detections.ignore_rule[rows] & PAST_LIMIT > 0)
        groups, classes = np.empty_like(rows), len(truths.classes)
        assignment.rank_in_image(
            rows,
            starts,
            span[0],
            detections.label,
            detections.score,
            self.group_labels[group_part],
            image_groups,
            protocol._limit if self.visit else NO_LIMIT,
            np.zeros(classes, np.int32),
            np.full(classes, -1, np.int32),
            matches.image[part],
            matches.label[part],
            matches.score[part],
            matches.rank[part],
            groups,
        )

        found = boxes.measure(
            detections.boxes, rows, detections.box_format, protocol.iou_arithmetic
        )
        area = found[:, AREA].copy() if detections.area is None else detections.area[rows]
        unmatched = self._out_of_range(area)
        if detections.ignore_rule is not None:
            ignore_rule = detections.ignore_rule[rows]
            unmatched[ignore_rule & (IF_UNMATCHED | ALWAYS) > 0] = _EVERY_BIT
            groups[ignore_rule & ALWAYS > 0] = -1
            matches.rank[part][ignore_rule & PAST_LIMIT > 0] = NO_LIMIT
        matches.hits[:, part], matches.ignored[:, part], matches.partner[part] = 0, unmatched, -1

        pairs = self._pairs(found, rows, groups, members, group_starts)
        if self.visit is None and protocol.no_scores:
            self._assign_most(pairs, part, members, found)
        elif self.visit is None:
            self._assign(pairs, part, members)
        else:
            for near, targets, overlaps in map(Pairs.listed, pairs):
                kept = overlaps >= self.min_overlaps[0, 0]
                records = (
                    detections.records(rows[near[kept]]),
                    truths.records(members[targets[kept]]),
                )
                self.visit(*records, overlaps[kept])
        rows[:] = detections.records(rows)

    def _pairs(
        self, found: Floats2D, rows: Indices, groups: Indices, members: Indices, starts: Ints
    ) -> Iterator[Pairs]:
        truths = self.truths
        shapes = self.detections.shapes
        arithmetic = self.protocol.iou_arithmetic
        regions, lowest = self.regions[members], self.min_overlaps[0, 0]
        if shapes and truths.shapes:
            return shapes.overlapping_pairs(
                rows, groups, truths.shapes, members, regions, starts, lowest, arithmetic
            )
        objects = boxes.measure(truths.boxes, members, truths.box_format, arithmetic)
        return boxes.overlapping_pairs(
            found, groups, objects, regions, starts, arithmetic=arithmetic, lowest=lowest
        )

    def _assign(self, batches: Iterator[Pairs], part: slice, members: Indices) -> None:
        protocol, matches, areas = self.protocol, self.matches, self.layout.areas
        taken = np.zeros((self.layout.words, len(members)), np.uint64)
        rules = areas, protocol.matcher == "greedy", protocol.ties == "later"
        uncounted, records = self.uncounted[members], self.truths.records(members)
        states = uncounted, self.absorbs[members], records
        groups = self.truths.crowd[members] if protocol.crowds == "group" else None
        for pairs in batches:
            single = pairs
            if groups is not None:
                _, targets, overlaps = pairs.listed()
                single = pairs._replace(
                    overlaps=np.where(groups[targets], _BELOW_EVERY_THRESHOLD, overlaps)
                )
            for word, needed in enumerate(self.min_overlaps):
                flags = taken[word], matches.hits[word, part], matches.ignored[word, part]
                outputs: tuple[Any, ...] = *flags, *self._traced(word, part)
                assignment.assign(*single, needed, *rules, *states, *outputs)
                if groups is not None:
                    from detmap.kernels.groups import assign_to_groups

                    assign_to_groups(*pairs, needed, areas, groups, uncounted, records, *outputs)
            if matches.overlap is not None:
                found, targets, overlaps = pairs.listed()
                chosen = records[targets] == matches.partner[part][found]
                matches.overlap[part][found[chosen]] = overlaps[chosen]

    def _assign_most(
        self, batches: Iterator[Pairs], part: slice, members: Indices, found: Floats2D
    ) -> None:
        from detmap.matching.maximum import Graph

        matches = self.matches
        graph = Graph.of(batches, self.min_overlaps[0, 0], found, self.truths.boxes[members])
        counted = self.uncounted[members] & np.uint64(1) == 0
        absorbs = self.absorbs[members] | self.regions[members]
        spared = matches.ignored[0, part] & np.uint64(1) > 0
        for threshold in range(self.layout.thresholds):
            word, place, _ = self.layout.bit(threshold)
            chosen = graph.matched(self.min_overlaps[word, place], counted, absorbs, spared)
            rows = np.flatnonzero(chosen >= 0)
            hit = graph.holds(chosen, rows, counted)
            bit = np.uint64(1 << place)
            matches.hits[word, part][rows[hit]] |= bit
            matches.ignored[word, part][rows[hit]] &= ~bit
            matches.ignored[word, part][rows[~hit]] |= bit
            if threshold == operating_threshold(self.protocol):
                objects = members[graph.targets[chosen[rows]]]
                matches.partner[part][rows] = self.truths.records(objects)
                if matches.overlap is not None:
                    matches.overlap[part][rows] = graph.overlaps[chosen[rows]]

    def _traced(self, word: int, part: slice) -> tuple[int, Indices2D]:
        """The first of a word's bits whose partners are noted, and a column for each."""
        if self.every_partner is not None:
            return 0, self.every_partner[word, part]
        traced = self.layout.bit(operating_threshold(self.protocol))
        return traced.first_bit, self.matches.partner[part, None][:, : int(word == traced.word)]
