"""Whether a class is in an image, as curves."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from detmap.curves.binary import PrecisionRecall, Roc, precision_recall, roc
from detmap.scoring.presence import Presence
from detmap.scoring.result import Result


@dataclass(frozen=True, eq=False)
class PresenceCurves:
    """One class's. The images with no detection of it come last, at the lowest float."""

    roc: Roc
    precision_recall: PrecisionRecall


def presence(result: Result) -> dict[str, PresenceCurves]:
    """ROC and precision-recall curves of each image's highest score, against whether it holds the class.

    Parameters
    ----------
    result
        What `detmap.evaluate` or an `Evaluator` gave.

    Returns
    -------
    dict
        By name, for each class that some images hold and others do not.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": n, "category_id": n, "bbox": [10, 10, 50, 50]} for n in (1, 2)]
    >>> presence(detmap.evaluate(gt, [gt[0] | {"score": 0.05}]))["1"].roc.auc
    1.0
    """
    result.matches.protocol._check_has_scores("a curve")
    pairs = Presence.of(result.matches)
    uses = Counter(row.name for row in result.per_class)
    curves = {}
    for label, row in enumerate(result.per_class):
        holds, top = pairs.of_class(label)
        if holds.any() and not holds.all():
            top = np.maximum(top, np.finfo(float).min)
            name = row.name if uses[row.name] == 1 else f"{row.name} ({row.id})"
            curves[name] = PresenceCurves(roc(holds, top), precision_recall(holds, top))
    return curves
