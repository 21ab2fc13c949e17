"""`fix`: a copy of the labels, with the accepted issues of an audit put right."""

from __future__ import annotations

import os
from pathlib import Path

from detmap.analysis.audit import READING_RULES, review_list
from detmap.analysis.audit.fixes import Edits
from detmap.analysis.fix import coco, voc, yolo
from detmap.analysis.fix.changes import Changes, Fixed
from detmap.data import Remarks
from detmap.errors import InputError
from detmap.evaluation.entry import entry_point
from detmap.evaluation.sources import reading_keywords
from detmap.io.load import read_truth, truths_of
from detmap.io.options import InputOptions, LabelKeywords, Unpack

__all__ = ["Fixed", "fix"]

_WRITERS = {"coco": coco.write, "voc": voc.write, "yolo": yolo.write}


@entry_point(LabelKeywords)
def fix(
    gt: str | os.PathLike[str],
    review: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    **options: Unpack[LabelKeywords],
) -> Fixed:
    """Write a corrected copy of COCO, YOLO or VOC labels. All else is kept, and `gt` is not touched.

    Parameters
    ----------
    gt
        The file or folder that was audited.
    review
        The audit's CSV, with accept, reject or nothing in its column `decision`.
    out
        The file to write, or for YOLO and VOC a new folder.
    **options
        How to read `gt`, as for the audit.

    Returns
    -------
    Fixed
        The path written, and how many labels were added, removed, moved and relabelled.

    Examples
    --------
    >>> fix("gt.json", "review.csv", out="fixed.json")  # doctest: +SKIP
    """
    if not isinstance(gt, str | os.PathLike):
        raise InputError("fix copies files.\nGive the path of the labels.")
    entries = review_list.read(review)
    truth, reading = read_truth(gt, InputOptions.of(READING_RULES, reading_keywords(options)))
    if truth.format not in _WRITERS:
        raise InputError(
            f"{truth.source} is in the format {truth.format}, and fix writes only "
            f"{', '.join(_WRITERS)}.\nWrite it as one of those with detmap convert, and audit that."
        )
    remarks = Remarks()
    truths = truths_of(truth, reading, remarks, may_lack_sizes=True)
    edits = Edits.of(review_list.accepted(entries, truths), len(truths))
    changes = Changes.of(edits, truth, truths, reading)
    path = _WRITERS[truth.format](Path(gt), changes, out)
    if entries and not any(entry.decision for entry in entries):
        changes.warnings.append(
            f"{review} has no decision, so the copy is unchanged. Write accept in its column "
            "decision, or use the viewer's Labels page."
        )
    return Fixed(
        path=os.fspath(path),
        added=len(changes.added),
        removed=int(edits.removed.sum()),
        moved=int(edits.moved.sum()),
        relabelled=int((edits.label >= 0).sum()),
        deviations=[],
        warnings=list(dict.fromkeys(changes.warnings)),
    )
