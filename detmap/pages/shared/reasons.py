"""Why a box has its outcome, in a sentence. It says only what its row of `Outcomes` says."""

from __future__ import annotations

import math

from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.vocabulary import NONE, Outcome

_OF_DETECTIONS = {
    Outcome.HIT: "It found a labelled {other}, with {overlap}.",
    Outcome.CLASS: "It lies on a labelled {other}, with {overlap}.",
    Outcome.LOCALISATION: "It fits a labelled {other} too loosely: {overlap}, and {needed} is needed.",
    Outcome.BOTH: "It touches a labelled {other}, with {overlap}, and finds nothing.",
    Outcome.DUPLICATE: "Another detection had found this {other} already.",
    Outcome.BACKGROUND: "No label is near it.",
    Outcome.IGNORED: "The protocol does not score it.",
}
_OF_OBJECTS = {
    Outcome.HIT: "It was found, with score {score} and {overlap}.",
    Outcome.LOW_SCORE: "Its detection scores {score}, under the confidence threshold.",
    Outcome.CLASS: "It was detected as {other}, with score {score}.",
    Outcome.LOCALISATION: "Its detection fits too loosely: {overlap}, and {needed} is needed.",
    Outcome.UNSEEN: "No detection is near it.",
    Outcome.IGNORED: "The protocol ignores this object.",
}


def reason(outcomes: Outcomes, row: int) -> str:
    table = outcomes.table
    why = Outcome(table.reason[row])
    partner = int(table.partner[row])
    overlap = float(table.overlap[row])
    is_detection = row < outcomes.detections
    template = _of_detection(outcomes, row, why) if is_detection else _of_object(outcomes, row, why)
    detection = row if is_detection else partner
    # Rounded down, so that a near miss never reads as the threshold itself.
    floored = math.floor(overlap * 100 + 1e-9) / 100 if overlap > 0 else 0
    return template.format(
        other="object" if partner == NONE else outcomes.class_names[outcomes.label[partner]],
        overlap=f"{outcomes.matches.protocol._spec.overlap} {floored:.2f}",
        needed=f"{outcomes.iou:g}",
        score="" if detection == NONE else f"{outcomes.matches.score[detection]:.4g}",
    )


def _of_detection(outcomes: Outcomes, row: int, why: Outcome) -> str:
    matches = outcomes.matches
    if not outcomes.confident[row]:
        return "It scores under the confidence threshold, so it is not counted."
    if why == Outcome.IGNORED and outcomes.overlaps.matched[row] != NONE:
        return "It lies on a crowd or an ignored object."
    template = _OF_DETECTIONS[why]
    if why != Outcome.IGNORED and not matches.objects[0, matches.label[row]]:
        template += " The ground truth has no object of this class."
    if why != Outcome.IGNORED and matches.rank[row] >= matches.protocol._limit:
        template += " It is past the limit on detections, so AP leaves it out."
    return template


def _of_object(outcomes: Outcomes, row: int, why: Outcome) -> str:
    if why == Outcome.IGNORED and outcomes.overlaps.objects.crowd[row - outcomes.detections]:
        return "It is a crowd, which need not be found."
    return _OF_OBJECTS[why]
