"""`audit`: the labels that are most likely wrong."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from detmap.analysis.audit import review
from detmap.analysis.audit.boxes import plain_boxes
from detmap.analysis.audit.fixes import Edits
from detmap.analysis.audit.flagged import KINDS, MISPLACED, MISSING, Flagged
from detmap.analysis.audit.label_checks import check_labels
from detmap.analysis.audit.result import Audit, IfFixed
from detmap.analysis.audit.suspects import suspects
from detmap.data import Detections, Truths
from detmap.diagnostics import truth_signs
from detmap.errors import InputError, show_some
from detmap.evaluation.basis import Basis
from detmap.evaluation.comparison import Comparison
from detmap.evaluation.entry import entry_point
from detmap.evaluation.inputs import is_matched
from detmap.evaluation.options import ReadingOptions
from detmap.evaluation.pipeline import Pipeline
from detmap.io.load import Loaded
from detmap.io.options import Unpack
from detmap.matching.matcher import find_matches
from detmap.protocols.standard import COCO
from detmap.scoring.accumulate import envelopes
from detmap.scoring.measures import Scope, mean_ap
from detmap.support.advice import code_of
from detmap.support.checks import check_count
from detmap.support.dtypes import Bools

__all__ = ["Audit", "audit"]

LEAST_LISTED = 0.1  # suspicion
# Planted errors are plainer than real ones, so a box that a model offers is worth a look at less.
LEAST_OFFERED = 0.02
_FIXED = 10, 100, 1000
# Boxes of negative size are listed, not refused.
READING_RULES = COCO.replace(malformed_shapes="expected", area_ranges=COCO.area_ranges[:1])


@entry_point(ReadingOptions)
def audit(
    gt: Any,
    *models: Any,
    top: int = 10,
    seed: int = 0,
    **options: Unpack[ReadingOptions],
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
    **options
        As for `evaluate`, but with no rules.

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
    given = [model for model in models if model is not None]
    has_models = bool(given) or is_matched(gt)
    pipeline = Pipeline(gt, given if has_models else [[]], options, otherwise=READING_RULES)
    pipeline.protocol._check_has_scores("audit")
    pipeline.protocol._check_has_boxes("audit")
    evaluations = pipeline.evaluations()
    comparison = Comparison({f"model {at}": own for at, own in enumerate(evaluations, start=1)})
    loaded = evaluations[0].basis.loaded
    truths, found, asked = plain_boxes(comparison)
    found = found if has_models else []
    every = flag_all(truths, found, asked, seed)
    listed = worth_a_look(every)
    notes = [_warnings(own.basis) for own in evaluations]
    if not has_models:
        notes = [
            [*loaded.remarks.warnings, *truth_signs.of_boxes(loaded.truths, loaded.written.options)]
        ]
    return Audit(
        counts=dict(
            zip(KINDS, np.bincount(listed.kind, minlength=len(KINDS)).tolist(), strict=True)
        ),
        issues=review.issue_rows(truths, loaded.every_class[0].every_record(), listed),
        images=review.image_rows(truths, every, listed),
        classes=review.class_rows(truths, asked),
        if_fixed=list(_if_fixed(truths, found, asked, listed.take(listed.kind <= MISSING))),
        deviations=evaluations[0].basis.remarks.deviations,
        # Which protocol to score by has no bearing on the labels.
        warnings=comparison.attributed(
            [[text for text in own if code_of(text) != "protocol"] for own in notes]
        ),
        top=top,
        places=0 if truths.sized else 3,
    )


def flag_all(truths: Truths, models: list[Detections], asked: Bools, seed: int = 0) -> Flagged:
    """Every doubt about the classes asked for, however slight, from the strongest."""
    parts = list(check_labels(truths))
    if models:
        if truths.crowd.all():
            raise InputError(
                "the ground truth has no labels to check.\nCheck that it is the annotated split."
            )
        parts += suspects(truths, models, seed)
    every = Flagged.joined(parts)
    asked = np.append(asked, False)
    every = every.take(asked[every.label] | asked[every.new_label])
    return every.take(np.argsort(-every.suspicion, kind="stable"))


def worth_a_look(flagged: Flagged) -> Flagged:
    offers_box = np.isin(flagged.kind, [MISSING, MISPLACED])
    return flagged.take(flagged.suspicion >= np.where(offers_box, LEAST_OFFERED, LEAST_LISTED))


def _warnings(basis: Basis) -> list[str]:
    return [*basis.remarks.warnings, *_of_unlabelled(basis.loaded)]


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


def _if_fixed(
    labels: Truths, models: list[Detections], asked: Bools, doubted: Flagged
) -> Iterator[IfFixed]:
    def ap(truths: Truths, found: Detections) -> float | None:
        matches = find_matches(truths, found, READING_RULES)
        return mean_ap(matches, envelopes(matches)[0], Scope(classes=asked))

    counts = sorted({min(count, len(doubted.kind)) for count in _FIXED} - {0})
    copies = [Edits.of(doubted.take(slice(n)), len(labels)).applied(labels) for n in counts]
    for model, found in enumerate(models, start=1):
        now = ap(labels, found)
        for count, truths in zip(counts, copies, strict=True):
            yield IfFixed(model=model, issues=count, AP=now, fixed=ap(truths, found))
