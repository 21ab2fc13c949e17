"""What each detection lies on, at one IoU. None of this depends on the confidence."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from detmap.ap.envelope import flag
from detmap.data import Boxes, Columns, Detections, Truths
from detmap.evaluation.outcomes.vocabulary import NONE, Outcome
from detmap.geometry.boxes import as_xywh
from detmap.kernels import grouping
from detmap.kernels.nearest import ALREADY_FOUND, OTHER_CLASS, OWN_CLASS, PARTNER, note_nearest
from detmap.matching.matcher import find_matches, find_pairs, visit_overlaps
from detmap.matching.matches import Matches, operating_threshold
from detmap.protocols import Protocol
from detmap.support.dtypes import Array, Bools, Bytes, Floats, Indices, Ints

BACKGROUND_IOU = 0.1


class Nearest(NamedTuple):
    """Per detection: what it is if it is scored, the object that decides that, and their overlap."""

    kind: Bytes
    member: Indices
    overlap: Floats


@dataclass(eq=False, repr=False)
class Overlaps:
    """Detections and objects go by their places in `matches`. An object's place is its `member`."""

    matches: Matches
    threshold: int
    given: tuple[Truths, Detections]
    # By the least overlap: each detection's closest object of its own class, and of another.
    _closest: dict[float, tuple[Array, Array]] = field(default_factory=dict)

    @classmethod
    def of(cls, matches: Matches, threshold: int, sides: tuple[Truths, Detections]) -> Overlaps:
        return cls(_with_those_left_out(matches, *sides), threshold, sides)

    def at(self, threshold: int) -> Overlaps:
        """It shares whatever has been worked out that does not depend on the IoU."""
        other = replace(self, threshold=threshold)
        shared = vars(self).keys() & {"detections", "objects", "by_image"}
        vars(other).update({name: vars(self)[name] for name in shared})
        return other

    @property
    def iou(self) -> float:
        return self.matches.protocol.iou_thresholds[self.threshold]

    @cached_property
    def detections(self) -> Detections:
        aligned = _aligned(self.given[1], self.matches.record, self.matches.label)
        return replace(aligned, ignore_rule=None)

    @cached_property
    def objects(self) -> Truths:
        aligned = _aligned(self.given[0], self.matches.object_record, self.matches.object_label)
        return replace(aligned, classes=self.matches.classes)

    @cached_property
    def hit(self) -> Bools:
        return flag(self.matches.hits, self.matches.layout.bit(self.threshold))

    @cached_property
    def ignored(self) -> Bools:
        return flag(self.matches.ignored, self.matches.layout.bit(self.threshold))

    @cached_property
    def matched(self) -> Indices:
        """Per detection, the object that the matcher gave it, be that one that does not count."""
        matches = self.matches
        if self.threshold != operating_threshold(matches.protocol):  # only there are they noted
            rules = matches.protocol
            rules = rules.replace(iou_thresholds=self.iou, area_ranges=rules.area_ranges[:1])
            matches = find_matches(*self.given, rules)
        rows = np.flatnonzero(matches.partner != NONE)
        matched = np.full(len(self.hit), NONE, np.int32)
        matched[rows] = rows_of(self.matches.object_record, matches.partner[rows])
        return matched

    @cached_property
    def size(self) -> Floats:
        """The square root of the area, of the detections and then the objects. A hit has its object's."""
        found = self.detections
        area = found.area
        if area is None:
            boxes = as_xywh(found.boxes, found.box_format)
            area = found.shapes.area if found.shapes else boxes[:, 2] * boxes[:, 3]
        area = np.append(area, self.objects.area)
        area[np.flatnonzero(self.hit)] = self.objects.area[self.matched[self.hit]]
        return np.asarray(np.sqrt(np.maximum(area, 0)))

    def found_by(self, hits: Bools) -> Bools:
        return np.asarray(np.bincount(self.matched[hits], minlength=len(self.objects)) > 0)

    @cached_property
    def nearest(self) -> Nearest:
        floor = min(BACKGROUND_IOU, self.iou)
        if floor not in self._closest:
            members, highest = self._nearest_to(self.detections, floor)
            self._closest[floor] = members[:, :2].T.copy(), highest[:, :2].T.copy()
        members, highest = self._closest[floor]
        own, other = highest
        count = len(own)
        nearest = Nearest(
            np.full(count, Outcome.BACKGROUND, np.uint8),
            np.full(count, NONE, np.int32),
            np.full(count, np.nan),
        )

        def decide(rows: Array, kind: Outcome, member: Array, overlap: Array) -> None:
            nearest.kind[rows] = kind
            nearest.member[rows] = member
            nearest.overlap[rows] = np.where(overlap < 0, np.nan, overlap)

        def by_class(test: Bools, kind: Outcome, column: int) -> None:
            rows = np.flatnonzero(test)
            decide(rows, kind, members[column, rows], highest[column, rows])

        # Only these can lie on an object that is found, which depends on the IoU.
        close = np.flatnonzero(self.hit | (own >= self.iou))
        partners, shared = self._nearest_to(self.detections.take(close), floor)

        def by_match(test: Bools, kind: Outcome, column: int) -> None:
            decide(close[test], kind, partners[test, column], shared[test, column])

        # A later test outranks an earlier one.
        by_class(np.maximum(own, other) > floor, Outcome.BOTH, OTHER_CLASS)
        by_match(shared[:, ALREADY_FOUND] >= self.iou, Outcome.DUPLICATE, ALREADY_FOUND)
        by_class(other >= self.iou, Outcome.CLASS, OTHER_CLASS)
        by_class((own >= 0) & (own <= self.iou), Outcome.LOCALISATION, OWN_CLASS)
        by_match(self.hit[close], Outcome.HIT, PARTNER)
        return nearest

    def _nearest_to(self, found: Detections, floor: float) -> tuple[Array, Array]:
        """For some of `detections`, the members and overlaps that `note_nearest` gives."""
        members = np.full((len(found), 4), NONE, np.int32)
        highest = np.full((len(found), 4), -1.0)
        matched = self.matched[found.every_record()]
        sides = found.label, matched, self.objects.label, self.found_by(self.hit)

        def note(rows: Indices, targets: Indices, overlaps: Floats) -> None:
            note_nearest(rows, targets, overlaps, *sides, members, highest)

        counted = self.objects.take(self.matches.counted())
        unsorted = replace(found, origin=None, label=np.zeros_like(found.label))
        visit_overlaps(counted, unsorted, any_class(self.matches.protocol, floor), note)
        return members, highest

    def claimants(self, detections: Bools) -> Indices:
        """Per object, the best of these detections that finds it, or else that a fix would give it."""
        kind, member, _ = self.nearest
        hits = self.hit & detections
        # As in tidecv, a detection that a crowd absorbs is no error, but a fix may still use it.
        takes_part = detections & (~self.ignored | (self.matched != NONE))
        rows = np.flatnonzero(takes_part & (kind <= Outcome.LOCALISATION))
        best = np.full(len(self.objects), -np.inf)
        np.maximum.at(best, member[rows], self.matches.score[rows])
        rows = rows[self.matches.score[rows] == best[member[rows]]][
            ::-1
        ]  # the first is written last
        claimant = np.full(len(self.objects), NONE, np.int32)
        claimant[member[rows]] = rows
        claimant[self.matched[hits]] = np.flatnonzero(hits)
        return claimant

    @cached_property
    def claimant(self) -> Indices:
        return self.claimants(np.ones(len(self.hit), bool))

    def mix_ups(self, rows: Array, members: Array) -> tuple[Array, Array, Floats]:
        """Match these detections to these objects, and give the pairs whose classes differ."""
        # With one label throughout, tied scores keep their order.
        false = self.detections.take(rows)
        missed = self.objects.take(members)
        rows, members, overlaps = find_pairs(
            replace(missed, label=0 * missed.label),
            replace(false, label=0 * false.label),
            any_class(self.matches.protocol, self.iou),
        )
        differ = self.detections.label[rows] != self.objects.label[members]
        return rows[differ], members[differ], overlaps[differ]

    @cached_property
    def by_image(self) -> tuple[Indices, Ints]:
        """The detections and then the objects, grouped by image."""
        image = np.append(self.matches.image, self.matches.object_image)
        return grouping.group(image, len(self.matches.images))


def rows_of(records: Indices, wanted: Indices) -> Indices:
    """Where each wanted record is among these."""
    row_of = np.zeros(records.max(initial=-1) + 1, np.int32)
    row_of[records] = np.arange(len(records))
    return row_of[wanted]


def _aligned(side: Columns, records: Indices, label: Indices) -> Columns:
    return replace(side.take(rows_of(side.every_record(), records)), origin=None, label=label)


def any_class(protocol: Protocol, iou: float) -> Protocol:
    """The protocol's overlaps, between every detection and object of an image."""
    return protocol._unconditional().replace(
        max_per_class=None,
        empty_images="counted",
        class_agnostic=True,
        iou_thresholds=iou,
        area_ranges=[("all", 0, None)],
        max_detections=(),
        max_per_image=None,
        labels="complete",
    )


def _with_those_left_out(matches: Matches, truths: Truths, detections: Detections) -> Matches:
    """Whatever a rule drops before the matching gets a row too, as ignored."""

    def left_out(side: Boxes, records: Indices) -> dict[str, Array]:
        rest = side.take(~np.isin(side.every_record(), records))
        label = 0 * rest.label if matches.protocol.class_agnostic else rest.label
        return {"record": rest.every_record(), "image": rest.image, "label": label}

    added: dict[str, Array] = {}
    if count := len(truths) - len(matches.object_record):
        columns = left_out(truths, matches.object_record)
        added |= {f"object_{name}": column for name, column in columns.items()}
        added["object_uncounted"] = ~np.zeros(count, np.uint64)
    if count := len(detections) - len(matches.record):
        added |= left_out(detections, matches.record)
        added["score"] = detections.score[rows_of(detections.every_record(), added["record"])]
        added["hits"] = np.zeros((len(matches.hits), count), np.uint64)
        added["ignored"] = ~added["hits"]
        added["rank"] = np.zeros(count, np.int32)
        added["partner"] = np.full(count, NONE, np.int32)
    grown = {name: np.hstack([getattr(matches, name), more]) for name, more in added.items()}
    return replace(matches, overlap=None, **grown) if grown else matches  # type: ignore[arg-type]
