"""Why a box has its outcome, in a sentence, and the other boxes that the sentence speaks of."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.overlaps import BACKGROUND_IOU, any_class
from detmap.evaluation.outcomes.vocabulary import NONE, Outcome
from detmap.matching.matcher import visit_overlaps
from detmap.support.dtypes import Array, Floats, Indices

_OF_DETECTIONS = {
    Outcome.HIT: "It found a labelled {other}, with {overlap}.",
    Outcome.CLASS: "It lies on a labelled {other}, with {overlap}.",
    Outcome.LOCALISATION: "It fits a labelled {other} too loosely: {overlap}, and {needed} is needed.",
    Outcome.BOTH: "It touches a labelled {other}, with {overlap}, and finds nothing.",
    Outcome.DUPLICATE: "Another detection had found this {other} already.",
}
_OF_OBJECTS = {
    Outcome.HIT: "It was found, with score {score} and {overlap}.",
    Outcome.LOW_SCORE: "Its detection scores {score}, under the confidence threshold.",
    Outcome.CLASS: "It was detected as {other}, with score {score}.",
    Outcome.LOCALISATION: "Its detection fits too loosely: {overlap}, and {needed} is needed.",
}
_NEAREST = "The nearest detection, of {other} with score {score}, overlaps it with {overlap}, but "


class Reason(NamedTuple):
    text: str
    named: list[int]  # rows


class Reasons:
    """Those of one image's rows."""

    def __init__(self, outcomes: Outcomes, image: int) -> None:
        self.outcomes = outcomes
        self.image = image
        self.floor = min(BACKGROUND_IOU, outcomes.iou)
        self.measure = outcomes.matches.protocol._spec.overlap

    def of(self, row: int) -> Reason:
        if row >= self.outcomes.detections:
            return self._of_object(row)
        text, named = self._of_detection(row)
        matches = self.outcomes.matches
        if (
            self.outcomes.is_error(np.array([row]))[0]
            and not matches.objects[0, matches.label[row]]
        ):
            text += " The ground truth has no object of this class."
        is_scored = self.outcomes.confident[row] and not self.outcomes.overlaps.ignored[row]
        if is_scored and matches.rank[row] >= matches.protocol._limit:
            text += " It is past the limit on detections, so AP leaves it out."
        return Reason(text, named)

    def _of_detection(self, row: int) -> Reason:
        outcomes = self.outcomes
        why = Outcome(outcomes.table.reason[row])
        partner = int(outcomes.table.partner[row])
        if not outcomes.confident[row]:
            return Reason("It scores under the confidence threshold, so it is not counted.", [])
        if why == Outcome.IGNORED:
            if (member := int(outcomes.overlaps.matched[row])) == NONE:
                return Reason("The protocol does not score it.", [])
            other = outcomes.detections + member
            return self._said(
                f"It lies on {self._object(other)}, so it is not counted.", row, other
            )
        if partner != NONE:
            text, named = self._said(_OF_DETECTIONS[why], row, partner, outcomes.table.overlap[row])
            finder = int(outcomes.overlaps.claimant[partner - outcomes.detections])
            return Reason(text, [*named, finder] if why == Outcome.DUPLICATE else named)
        other, overlap = self._nearest(row)
        if other == NONE:
            return Reason(f"No label overlaps it with {self.measure} above {self.floor:g}.", [])
        template = f"It overlaps {self._object(other)}, with {{overlap}}, and finds nothing."
        return self._said(template, row, other, overlap)

    def _of_object(self, row: int) -> Reason:
        outcomes = self.outcomes
        table = outcomes.table
        why = Outcome(table.reason[row])
        if why == Outcome.IGNORED:
            is_crowd = outcomes.overlaps.objects.crowd[row - outcomes.detections]
            crowd = "It is a crowd, which need not be found."
            return Reason(crowd if is_crowd else "The protocol ignores this object.", [])
        if why in _OF_OBJECTS:
            return self._said(_OF_OBJECTS[why], row, int(table.partner[row]), table.overlap[row])
        other, overlap = self._nearest(row)
        if other == NONE:
            return Reason(f"No detection overlaps it with {self.measure} above {self.floor:g}.", [])
        neighbour = int(table.partner[other])
        if not outcomes.confident[other]:
            return self._said(_NEAREST + "is under the confidence threshold.", row, other, overlap)
        if table.outcome[other] == Outcome.HIT:
            text, named = self._said(_NEAREST + "found a neighbour.", row, other, overlap)
            return Reason(text, [*named, neighbour])
        return self._said(_NEAREST + "does not count for it.", row, other, overlap)

    def _object(self, row: int) -> str:
        member = row - self.outcomes.detections
        if self.outcomes.table.outcome[row] != Outcome.IGNORED:
            return "a labelled {other}"
        return (
            "a crowd of {other}"
            if self.outcomes.overlaps.objects.crowd[member]
            else "an ignored {other}"
        )

    def _said(self, template: str, row: int, other: int, overlap: float = 0.0) -> Reason:
        outcomes = self.outcomes
        # Rounded down, so that a near miss never reads as the threshold itself.
        floored = math.floor(overlap * 100 + 1e-9) / 100 if overlap > 0 else 0
        if outcomes.matches.protocol.no_scores:
            template = re.sub(r"score {score} and |,? with score {score}", "", template)
        text = template.format(
            other=outcomes.class_names[outcomes.label[other]],
            overlap=f"{self.measure} {floored:.2f}",
            needed=f"{outcomes.iou:g}",
            score=f"{outcomes.matches.score[min(row, other)]:.4g}",
        )
        return Reason(text, [other])

    def _nearest(self, row: int) -> tuple[int, float]:
        """The other side's row that overlaps it most. One that is shown comes before one that is not."""
        found, objects, overlaps = self._pairs
        own, others = (found, objects) if row < self.outcomes.detections else (objects, found)
        pairs = np.flatnonzero((own == row) & (overlaps > self.floor))
        if not len(pairs):
            return NONE, 0.0
        best = pairs[
            np.lexsort((others[pairs], -overlaps[pairs], ~self.outcomes.shown(others[pairs])))[0]
        ]
        return int(others[best]), float(overlaps[best])

    @cached_property
    def _pairs(self) -> tuple[Array, Array, Array]:
        """Of every detection and object on the image, whatever the protocol makes of them."""
        outcomes = self.outcomes
        shapes = outcomes.overlaps
        order, starts = shapes.by_image
        rows = order[starts[self.image] : starts[self.image + 1]]
        first = outcomes.detections
        objects = shapes.objects.take(rows[rows >= first] - first)
        found = shapes.detections.take(rows[rows < first])
        images = outcomes.matches.images
        lone = replace(
            images,
            ids=[images.ids[self.image]],
            details=images.details[self.image : self.image + 1],
        )
        objects = replace(objects, image=0 * objects.image, images=lone, fields=None, repeated=None)
        parts: list[tuple[Array, Array, Array]] = [(rows[:0], rows[:0], np.empty(0))]

        def note(detections: Indices, members: Indices, overlaps: Floats) -> None:
            parts.append((detections, first + members, overlaps))

        rules = any_class(outcomes.matches.protocol, self.floor)
        rules = rules.replace(crowds="region", difficult="counted")
        visit_overlaps(objects, replace(found, image=0 * found.image), rules, note)
        detections, members, overlaps = map(np.concatenate, zip(*parts, strict=True))
        return detections, members, overlaps
