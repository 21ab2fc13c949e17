"""Which class is taken for which, as the rows of `Outcomes` have it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from detmap.evaluation.outcomes.vocabulary import NONE, Outcome
from detmap.support.dtypes import Array, Ints2D

if TYPE_CHECKING:
    from detmap.evaluation.outcomes import Outcomes

BACKGROUND = "background"
CLASSES_DRAWN = 12


class ConfusionMatrix(NamedTuple):
    labels: list[str]  # with background last
    cells: Ints2D  # rows of true class, predicted class and count, the largest first

    def dense(self) -> Ints2D:
        matrix = np.zeros([len(self.labels)] * 2, np.int64)
        matrix[self.cells[:, 0], self.cells[:, 1]] = self.cells[:, 2]
        return matrix

    def mix_ups(self) -> Ints2D:
        """The cells off the diagonal and the background."""
        true, predicted, _ = self.cells.T
        between = (true != predicted) & (np.maximum(true, predicted) < len(self.labels) - 1)
        return np.asarray(self.cells[between])

    def busiest(self) -> tuple[Array, int]:
        """The classes to draw, by their mix-ups and then their other errors. Also how many are left."""
        true, predicted, counts = self.cells.T
        background = len(self.labels) - 1
        is_mix_up = np.maximum(true, predicted) < background
        weight = counts * np.select([true == predicted, is_mix_up], [1e-9, 1], 1e-3)
        totals = sum(np.bincount(side, weight, background + 1) for side in (true, predicted))
        used = np.count_nonzero(weights := np.asarray(totals)[:-1])
        drawn = np.sort(np.argsort(-weights, kind="stable")[: min(CLASSES_DRAWN, used)])
        return drawn, int(used) - len(drawn)

    def folded(self) -> tuple[list[str], Ints2D]:
        """Small enough to draw: the busiest classes, the rest as one, and background."""
        true, predicted, counts = self.cells.T
        drawn, others = self.busiest()
        names = [self.labels[label] for label in drawn] + ["other classes"] * bool(others)
        place = np.full(len(self.labels), len(names) - 1)
        place[drawn] = np.arange(len(drawn))
        place[-1] = len(names)
        matrix = np.zeros([len(names) + 1] * 2, np.int64)
        # Where hidden classes meet, hits and mix-ups would add up. So only the mix-ups are counted.
        shown = (true != predicted) | np.isin(true, drawn)
        np.add.at(matrix, (place[true], place[predicted]), counts * shown)
        return [*names, BACKGROUND], matrix


def matrix_of(outcomes: Outcomes) -> ConfusionMatrix:
    size = len(outcomes.class_names) + 1
    _, true, predicted = _entries(outcomes)
    pairs, counts = np.unique(true % size * size + predicted % size, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    cells = np.column_stack([*np.divmod(pairs[order], size), counts[order]])
    return ConfusionMatrix([*outcomes.class_names, BACKGROUND], cells)


def rows_in_cell(outcomes: Outcomes, true: int | None, predicted: int | None) -> Array:
    """NONE is background. None is any other class."""
    rows, labelled, detected = _entries(outcomes)
    fits = (labelled != detected) | (None not in (true, predicted))
    for wanted, side in (true, labelled), (predicted, detected):
        fits &= side != NONE if wanted is None else side == wanted
    return np.sort(rows[fits])


def _entries(outcomes: Outcomes) -> tuple[Array, Array, Array]:
    """The row, true class and predicted class of everything in the matrix. A pair has one entry."""
    outcome, _, partner, _ = outcomes.table
    label = outcomes.label
    hits, false = outcomes.kept
    missed = np.flatnonzero(outcome == Outcome.MISSED)
    other = partner[false]
    mixed_up = (outcome[false] == Outcome.CLASS) & (outcome[other] == Outcome.MISSED)
    mixed_up &= partner[other] == false
    unseen = np.setdiff1d(missed, other[mixed_up], assume_unique=True)
    rows = np.concatenate([hits, false, unseen])
    true = np.concatenate([label[hits], np.where(mixed_up, label[other], NONE), label[unseen]])
    predicted = np.concatenate([label[hits], label[false], np.full(len(unseen), NONE)])
    asked = np.append(outcomes.asked, False)
    wanted = asked[true] | asked[predicted]
    return rows[wanted], true[wanted].astype(np.int64), predicted[wanted]
