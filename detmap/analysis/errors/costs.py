"""The AP that each of TIDE's kinds of error costs. With no scores, F1 takes AP's place."""

from __future__ import annotations

import numpy as np

from detmap.ap.envelope import Bits, Ranking
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.vocabulary import ERRORS, FALSE_POSITIVES, NONE, Outcome
from detmap.scoring.measures import averaged
from detmap.scoring.rows import Row
from detmap.support.dtypes import Bools, Indices, Ints


class ErrorCost(Row):
    kind: str
    cost: float
    count: int  # whatever the score
    deployed: int


def costs(outcomes: Outcomes) -> tuple[list[ErrorCost], dict[str, float]]:
    """What AP gains when each kind alone is fixed, and the same for all FPs and all FNs."""
    matches = outcomes.matches
    overlaps = outcomes.overlaps
    kinds = overlaps.nearest.kind
    objects = matches.objects[0]
    within_limit = np.ones(len(kinds), bool)
    within_limit[matches.past_limit] = False
    hit = overlaps.hit & within_limit
    scored = ~overlaps.ignored & within_limit
    claimant = overlaps.claimants(within_limit) if len(matches.past_limit) else overlaps.claimant
    claimed = np.flatnonzero(claimant != NONE)
    base = _ap(outcomes, matches.label, hit, scored, objects)

    def per_class(label: Indices) -> Ints:
        return np.bincount(label, minlength=len(objects))

    gains = []
    for kind in FALSE_POSITIVES:
        members = claimed[kinds[claimant[claimed]] == kind]
        label = matches.label.copy()
        label[claimant[members]] = matches.object_label[members]
        fixed = hit.copy()
        fixed[claimant[members]] = True
        gains.append(_ap(outcomes, label, fixed, scored & (kinds != kind) | fixed, objects) - base)
    unexplained = per_class(matches.object_label[matches.counted() & (claimant == NONE)])
    gains.append(_ap(outcomes, matches.label, hit, scored, objects - unexplained) - base)

    columns = {
        "kind": [kind.word for kind in ERRORS],
        "cost": [max(gain, 0.0) for gain in gains],
        "count": _at_any_score(outcomes),
        "deployed": deployed(outcomes),
    }
    bounds = {
        "false_positives": _ap(outcomes, matches.label, hit, hit, objects) - base,
        "false_negatives": _ap(outcomes, matches.label, hit, scored, per_class(matches.label[hit]))
        - base,
    }
    return ErrorCost.from_columns(columns), bounds


def deployed(outcomes: Outcomes) -> list[int]:
    """How many rows are of each kind of error. Of the misses, only the unexplained are one."""
    outcome, reason, _, _ = outcomes.table
    rows = outcomes.listed
    counts = np.bincount(outcome[rows], minlength=len(Outcome))[FALSE_POSITIVES].tolist()
    return [*counts, int(np.count_nonzero(reason[rows] == Outcome.UNSEEN))]


def _at_any_score(outcomes: Outcomes) -> list[int]:
    matches = outcomes.matches
    overlaps = outcomes.overlaps
    kinds = overlaps.nearest.kind[~overlaps.ignored & outcomes.asked[matches.label]]
    unexplained = (
        matches.counted() & (overlaps.claimant == NONE) & outcomes.asked[matches.object_label]
    )
    counts = np.bincount(kinds, minlength=len(Outcome))[FALSE_POSITIVES].tolist()
    return [*counts, int(unexplained.sum())]


def _ap(outcomes: Outcomes, label: Indices, hit: Bools, scored: Bools, objects: Ints) -> float:
    matches = outcomes.matches
    if matches.protocol.no_scores:
        asked = outcomes.asked[label]
        boxes = np.count_nonzero(scored & asked) + objects[outcomes.asked].sum()
        return float(2 * np.count_nonzero(hit & asked) / boxes) if boxes else 1.0
    interpolation = matches.protocol.interpolation
    # tidecv's recalls are exact hundredths. Some of pycocotools' lie one bit above.
    recalls = np.arange(101) / 100 if interpolation == "coco" else None
    flags = hit[None].astype(np.uint64), (~scored)[None].astype(np.uint64)
    ranking = Ranking.of(label, len(objects), matches.score, *flags)
    [curves] = ranking.envelopes([[Bits(0, 0, 1)]], objects[None], interpolation, recalls=recalls)
    among = averaged(matches.protocol, objects) & outcomes.asked
    weights = None if matches.class_weights is None else matches.class_weights[among]
    return float(np.average(curves.ap[among, 0], weights=weights)) if among.any() else 1.0
