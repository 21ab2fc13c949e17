"""A confusion matrix as plain data, for `page/matrix.js`."""

from __future__ import annotations

from typing import Any

from detmap.evaluation.outcomes.confusion import ConfusionMatrix
from detmap.support.display import shortened


def matrix_of(matrix: ConfusionMatrix, names: list[str]) -> dict[str, Any]:
    """Of the busiest classes. `names` has one for each class, and then the background's."""
    drawn, hidden = matrix.busiest()
    labels = [*drawn.tolist(), len(names) - 1]
    counts = {(true, other): count for true, other, count in matrix.cells.tolist()}
    shown = [names[label] for label in labels]
    return {
        "names": shown,
        "short": shortened(shown, 20),
        "counts": [[counts.get((true, other), 0) for other in labels] for true in labels],
        "hidden": hidden,
    }
