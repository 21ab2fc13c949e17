"""Why a box has its outcome, in a sentence."""

from __future__ import annotations

import math

from detmap.analysis.errors.kinds import (
    BACKGROUND,
    BOTH,
    CLASS,
    DUPLICATE,
    HIT,
    IGNORED,
    LOCALISATION,
)
from detmap.pages.shared.marks import BELOW_CONFIDENCE, FOUND, NONE, SPARED, Marks

_OF_DETECTIONS = {
    HIT: "It found a labelled {other}, with {overlap}.",
    CLASS: "It lies on a labelled {other}, with {overlap}.",
    LOCALISATION: "It fits a labelled {other} too loosely: {overlap}, and {needed} is needed.",
    BOTH: "It touches a labelled {other}, with {overlap}, and finds nothing.",
    DUPLICATE: "Another detection had found this {other} already.",
    BACKGROUND: "No label is near it.",
    BELOW_CONFIDENCE: "It scores under the confidence threshold, so it is not counted.",
}
_OF_MISSES = {
    HIT: "Its detection scores {score}, under the confidence threshold.",
    CLASS: "It was detected as {other}, with score {score}.",
    LOCALISATION: "Its detection fits too loosely: {overlap}, and {needed} is needed.",
}


def reason(marks: Marks, row: int, partner: int, overlap: float) -> str:
    outcomes, outcome = marks.outcomes, int(marks.outcome[row])
    matches, detection = outcomes.matches, row if row < marks.detections else partner
    if outcome == SPARED:
        crowd = outcomes.truths.crowd[row - marks.detections]
        return (
            "It is a crowd, which need not be found."
            if crowd
            else "The protocol ignores this object."
        )
    if detection == NONE:
        return "No detection is near it."
    past_limit = matches.rank[detection] >= matches.protocol._limit
    if outcome == IGNORED:
        if matches.partner[row] >= 0:
            return "It lies on a crowd or an ignored object."
        return (
            "It is past the limit on detections."
            if past_limit
            else "The protocol does not score it."
        )
    if row == detection:
        template = _OF_DETECTIONS[outcome]
        if not matches.objects[0, marks.label[row]]:
            template += " The ground truth never labels this class."
    elif outcome == FOUND:
        template = "It was found, with score {score} and {overlap}."
    elif past_limit:
        template = "Its detection is past the limit on detections."
    else:
        template = _OF_MISSES[int(marks.kinds.kind[detection])]
    # Rounded down, so that a near miss never reads as the threshold itself.
    floored = math.floor(overlap * 100 + 1e-9) / 100 if overlap > 0 else 0
    return template.format(
        other="object" if partner == NONE else matches.classes.names[marks.label[partner]],
        overlap=f"{matches.protocol._spec.overlap} {floored:.2f}",
        needed=f"{outcomes.iou:g}",
        score=f"{outcomes.found.score[detection]:.4g}",
    )
