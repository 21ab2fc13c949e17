"""`audit`: the labels that are most likely wrong."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from detmap.analysis.audit import fixes, review
from detmap.analysis.audit.flagged import KINDS, MISSING, Flagged
from detmap.analysis.audit.label_checks import check_labels
from detmap.analysis.audit.result import Audit, IfFixed
from detmap.analysis.audit.sides import Sides
from detmap.analysis.audit.suspects import suspects
from detmap.analysis.diff import attributed
from detmap.data import Detections, Truths
from detmap.diagnostics import truth_signs
from detmap.errors import InputError, show_some
from detmap.evaluation.inputs import Inputs
from detmap.evaluation.pipeline import pipeline
from detmap.io.load import Loaded, load
from detmap.io.options import InputKeywords, Unpack
from detmap.matching.matcher import find_matches
from detmap.protocols.standard import COCO
from detmap.scoring.accumulate import envelopes
from detmap.scoring.measures import Scope, mean_ap
from detmap.support.checks import check_count
from detmap.support.dtypes import Bools

__all__ = ["Audit", "audit"]

LEAST_LISTED = 0.1  # suspicion
_FIXED = 10, 100, 1000
# Boxes of negative size are listed, not refused.
_RULES = COCO.replace(malformed_shapes="expected", area_ranges=COCO.area_ranges[:1])


def audit(
    gt: Any,
    *models: Any,
    top: int = 10,
    seed: int = 0,
    threads: int | None = None,
    **input_options: Unpack[InputKeywords],
) -> Audit:
    """List the boxes of the ground truth that need a second look. It changes no label.

    Parameters
    ----------
    gt, *models
        The ground truth, and the detections of any models that were not trained on it, as for
        `evaluate`. With a model, it also finds missing, misplaced, spurious and wrong-class labels.
    top
        The length of each printed list. The result holds every row.
    seed
        For the errors that are planted in a copy, to learn what each model's scores mean.
    threads, **input_options
        As for `evaluate`.

    Returns
    -------
    Audit
        Its `issues` and `images` come most suspect first. docs/audit.md describes each field.

    Examples
    --------
    >>> box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}
    >>> [(row.kind, row.object) for row in audit([box, box]).issues]
    [('duplicate', 1)]
    """
    check_count(top, "top", least=1)
    check_count(seed, "seed")
    inputs = Inputs.of(gt, models)
    with pipeline(_RULES, threads, input_options) as steps:
        if inputs.models:
            runs = steps.advising().evaluate_each(inputs)
            loads = [run.loaded for run in runs]
            notes = [[*run.result.warnings, *_of_unlabelled(run.loaded)] for run in runs]
        else:
            loads = [load(gt, [], steps.options)]
            notes = [
                [*loads[0].remarks.warnings, *truth_signs.of_boxes(loads[0].truths, steps.options)]
            ]
        # Which protocol to score by has no bearing on the labels.
        notes = [[text for text in own if "--protocol" not in text] for own in notes]
        sides = Sides.of(loads)
        sides = sides if inputs.models else sides._replace(models=[])
        every = flag_all(sides, seed)
        listed = every.take(every.suspicion >= LEAST_LISTED)
        counts = np.bincount(listed.kind, minlength=len(KINDS)).tolist()
        truths = sides.truths
        detected = np.isin(np.arange(len(truths.classes)), loads[0].written.classes.places)
        only_detected = detected & ~_labelled(truths)
        answer = Audit(
            counts=dict(zip(KINDS, counts, strict=True)),
            issues=review.issue_rows(truths, sides.records, listed),
            images=review.image_rows(truths, every, listed),
            classes=review.class_rows(truths, sides.asked & ~only_detected),
            if_fixed=list(_if_fixed(sides, listed.take(listed.kind <= MISSING))),
            deviations=loads[0].remarks.deviations,
            warnings=attributed({f"model {at + 1}": own for at, own in enumerate(notes)}),
            _top=top,
            _places=0 if truths.sized else 3,
        )
        return steps.deliver(answer)


def flag_all(sides: Sides, seed: int = 0) -> Flagged:
    """Every doubt about the classes asked for, however slight, from the strongest."""
    parts = list(check_labels(sides.truths))
    if sides.models:
        if sides.truths.crowd.all():
            raise InputError(
                "the ground truth has no labels to check.\nCheck that it is the annotated split."
            )
        parts += suspects(sides.truths, sides.models, seed)
    every = Flagged.joined(parts)
    asked = np.append(sides.asked, False)
    every = every.take(asked[every.label] | asked[every.new_label])
    return every.take(np.argsort(-every.suspicion, kind="stable"))


def _labelled(truths: Truths) -> Bools:
    return np.bincount(truths.label, minlength=len(truths.classes)) > 0


def _of_unlabelled(loaded: Loaded) -> Iterator[str]:
    truths, found = loaded.truths, loaded.detections
    counts = np.bincount(found.label, minlength=len(truths.classes)) * ~_labelled(truths)
    if counts.any():
        names = [truths.classes.names[at] for at in np.argsort(-counts)[: np.count_nonzero(counts)]]
        yield (
            f"{counts.sum():,} detections are in classes that the ground truth never labels "
            f"({show_some(names, 3)}), and play no part. If one is another name for a labelled "
            "class, pass --class-map."
        )


def _if_fixed(sides: Sides, doubted: Flagged) -> Iterator[IfFixed]:
    def ap(truths: Truths, found: Detections) -> float | None:
        matches = find_matches(truths, found, _RULES)
        return mean_ap(matches, envelopes(matches)[0], Scope(classes=sides.asked))

    counts = sorted({min(count, len(doubted.kind)) for count in _FIXED} - {0})
    copies = [fixes.fixed(sides.truths, doubted.take(slice(count))) for count in counts]
    for model, found in enumerate(sides.models, start=1):
        now = ap(sides.truths, found)
        for count, truths in zip(counts, copies, strict=True):
            yield IfFixed(model=model, issues=count, AP=now, fixed=ap(truths, found))
