"""The kinds of error of TIDE (Bolya, Foley, Hays and Hoffman, 2020), and the AP that each costs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from detmap.ap.envelope import Bits, Ranking
from detmap.evaluation.outcomes import Outcomes
from detmap.kernels.nearest import ALREADY_FOUND, OTHER_CLASS, OWN_CLASS, PARTNER, note_nearest
from detmap.matching.matcher import find_matches, visit_overlaps
from detmap.protocols import Protocol
from detmap.scoring.measures import averaged
from detmap.scoring.rows import OnRequest, Row
from detmap.support.dtypes import Array, Bools, Bytes, Floats, Indices, Ints

KINDS = "class", "localisation", "both", "duplicate", "background", "missed"
CLASS, LOCALISATION, BOTH, DUPLICATE, BACKGROUND, MISSED, HIT, IGNORED = range(8)
MEANINGS = (
    "on an object, with another class",
    "the right class, but too little overlap",
    "another class, and too little overlap",
    "on an object that was already found",
    "on no object",
    "objects that no detection explains",
)
BACKGROUND_IOU = 0.1


class ErrorCost(Row):
    kind: str
    cost: float
    count: int
    deployed: int
    unlabelled: OnRequest[int]  # of those deployed, the ones in classes that have no objects


@dataclass(frozen=True, eq=False, repr=False)
class Kinds:
    """Over all detections, whatever their score."""

    kind: Bytes
    near: Indices  # the object that decides the kind, or -1
    overlap: Floats  # with that object
    claimant: Indices  # per object left unfound, the best detection that a fix would give it, or -1
    past_limit: Indices  # per such object, a detection that only the limit kept from it, or -1
    unfound: Bools

    @classmethod
    def of(cls, outcomes: Outcomes) -> Kinds:
        found, iou, taken = outcomes.found, outcomes.iou, outcomes.taken_by(outcomes.hit)
        floor = min(BACKGROUND_IOU, iou)
        nearest, highest = np.full((len(found), 4), -1, np.int32), np.full((len(found), 4), -1.0)
        sides = found.label, outcomes.partner, outcomes.objects.label, taken

        def note(rows: Indices, members: Indices, overlaps: Floats) -> None:
            note_nearest(rows, members, overlaps, *sides, nearest, highest)

        visit_overlaps(outcomes.objects, found, any_class(outcomes.matches.protocol, floor), note)
        own, other, again, _ = highest.T
        tests = [
            (outcomes.hit, HIT, PARTNER),
            ((own >= 0) & (own <= iou), LOCALISATION, OWN_CLASS),
            (other >= iou, CLASS, OTHER_CLASS),
            (again >= iou, DUPLICATE, ALREADY_FOUND),
            (np.maximum(own, other) > floor, BOTH, OTHER_CLASS),
        ]
        passed, kinds, columns = zip(*tests, strict=True)
        kind = np.select(passed, kinds, BACKGROUND).astype(np.uint8)
        place = np.arange(len(found)), np.select(passed, columns, PARTNER)
        near, overlap = nearest[place], np.where(highest[place] < 0, np.nan, highest[place])

        # As in tidecv, a detection that a crowd absorbs is no error, but a fix may still use it.
        takes_part = ~outcomes.ignored | (outcomes.matches.partner >= 0)
        rows = np.flatnonzero(takes_part & (kind <= LOCALISATION))
        rows = rows[~taken[near[rows]]]
        rows = rows[np.argsort(-found.score[rows], kind="stable")]
        members, firsts = np.unique(near[rows], return_index=True)
        claimant = np.full(len(taken), -1, np.int32)
        claimant[members] = rows[firsts]
        beyond = (outcomes.matches.rank >= outcomes.matches.protocol._limit) & (own >= iou)
        past_limit = _matched_anew(outcomes, np.flatnonzero(beyond), np.flatnonzero(~taken))
        return cls(kind, near, overlap, claimant, past_limit, ~taken)

    def closest(self, outcomes: Outcomes) -> Indices:
        """Per object, the detection that found it or came nearest to that, or -1."""
        closest = self.claimant.copy()
        closest[outcomes.partner[outcomes.hit]] = np.flatnonzero(outcomes.hit)
        return np.where(self.past_limit >= 0, self.past_limit, closest)

    @property
    def unexplained(self) -> Bools:
        return self.unfound & (self.claimant < 0)


def _matched_anew(outcomes: Outcomes, rows: Array, members: Array) -> Indices:
    """Per object, which of these detections would find it among these objects, or -1."""
    finder = np.full(len(outcomes.objects), -1, np.int32)
    if len(rows):
        found = replace(outcomes.found.take(rows), origin=None, ignore_rule=None)
        objects = replace(outcomes.objects.take(members), origin=None)
        rules = any_class(outcomes.matches.protocol, outcomes.iou).replace(class_agnostic=False)
        matches = find_matches(objects, found, rules)
        hit = matches.hits[0] != 0
        finder[members[matches.partner[hit]]] = rows[matches.record[hit]]
    return finder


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


def costs(outcomes: Outcomes, kinds: Kinds) -> tuple[list[ErrorCost], dict[str, float]]:
    """What AP gains when each kind alone is fixed, and the same for all FPs and all FNs."""
    found = outcomes.found
    protocol = outcomes.matches.protocol
    objects = outcomes.matches.objects[0]

    # tidecv's recalls are exact hundredths. Some of pycocotools' lie one bit above.
    recalls = np.arange(101) / 100 if protocol.interpolation == "coco" else None

    def per_class(label: Indices) -> Ints:
        return np.bincount(label, minlength=len(objects))

    def ap(label: Indices, hit: Bools, scored: Bools, objects: Ints) -> float:
        flags = hit[None].astype(np.uint64), (~scored)[None].astype(np.uint64)
        ranking = Ranking.of(label, len(objects), found.score, *flags)
        [curves] = ranking.envelopes(
            [[Bits(0, 0, 1)]], objects[None], protocol.interpolation, recalls=recalls
        )
        among, weights = (
            averaged(protocol, objects) & outcomes.asked,
            outcomes.matches.class_weights,
        )
        weights = None if weights is None else weights[among]
        return float(np.average(curves.ap[among, 0], weights=weights)) if among.any() else 1.0

    scored, rows = ~outcomes.ignored, []
    asked = outcomes.asked[found.label]
    unlabelled = asked & ~outcomes.judged & outcomes.kept
    base = ap(found.label, outcomes.hit, scored, objects)
    for kind, name in enumerate(KINDS):
        wrong, label, hit = scored & (kinds.kind == kind), found.label.copy(), outcomes.hit.copy()
        members = np.flatnonzero(kinds.claimant >= 0)
        members = members[kinds.kind[kinds.claimant[members]] == kind]
        label[kinds.claimant[members]] = outcomes.objects.label[members]
        hit[kinds.claimant[members]] = True
        left, count = objects, wrong & asked
        deployed = count & outcomes.kept
        if kind == MISSED:
            count = deployed = kinds.unexplained & outcomes.asked[outcomes.objects.label]
            left = objects - per_class(outcomes.objects.label[count])
        cost = max(ap(label, hit, (scored & ~wrong) | hit, left) - base, 0.0)
        rows.append(
            ErrorCost(kind=name, cost=cost, count=int(count.sum()), deployed=int(deployed.sum()))
        )
        if unlabelled.any():
            rows[-1]["unlabelled"] = int((wrong & unlabelled).sum())
    bounds = {
        "false_positives": ap(found.label, outcomes.hit, outcomes.hit, objects) - base,
        "false_negatives": ap(
            found.label, outcomes.hit, scored, per_class(found.label[outcomes.hit])
        )
        - base,
    }
    return rows, bounds
