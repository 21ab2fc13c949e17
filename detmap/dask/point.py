"""The operating point, from partitions that each hold all the detections of some classes."""

from __future__ import annotations

from functools import reduce
from typing import Any

import dask
import numpy as np

from detmap.ap.envelope import Bits
from detmap.ap.per_class import best_f1_point, f1_of
from detmap.dask.stages import Whole
from detmap.evaluation.outcomes import Outcomes
from detmap.matching.matches import Matches, operating_threshold
from detmap.scoring import smoothed_f1, ultralytics_point
from detmap.scoring.operating_point import Choice, ClassRates, Tally
from detmap.support.dtypes import Array, Floats, Ints
from detmap.support.parallel import using_threads


def counted(
    parts: list[Any], whole: Any, given: Choice | None, *, as_ultralytics: bool
) -> list[Any]:
    """The graph of the choice, and of each class's counts and rates there."""

    def each(stage: Any, *arguments: Any) -> list[Any]:
        return [dask.delayed(_on_one_thread)(stage, part, *arguments) for part in parts]

    if given:
        choice = dask.delayed(lambda: given)()
    elif as_ultralytics:
        choice = dask.delayed(_best_on_grid)(each(_f1_on_grid, whole), whole)
    else:
        levels = dask.delayed(_levels)(each(_scores_of_hits))
        choice = dask.delayed(_best_level)(levels, each(_f1_changes, levels), each(_highest), whole)
    return [choice, dask.delayed(_added)(each(_counts, choice), whole)]


def _on_one_thread(stage: Any, *arguments: Any) -> Any:
    with using_threads(1):
        return stage(*arguments)


def _at(matches: Matches) -> Bits:
    return matches.layout.bit(operating_threshold(matches.protocol))


def _f1_on_grid(matches: Matches, whole: Whole) -> Array:
    objects = whole.objects[0]
    curves = matches.ranking.against_confidence(
        _at(matches), objects, whole.grid, np.flatnonzero(objects)
    )
    return f1_of(*curves)


def _best_on_grid(parts: list[Array], whole: Whole) -> Choice:
    return Choice(
        float(whole.grid[best_f1_point([reduce(np.add, parts)])]), ultralytics_point.CHOSEN_BY
    )


def _scores_of_hits(matches: Matches) -> Floats:
    return smoothed_f1.scores_of_hits(matches.unlimited_ranking, _at(matches))


def _highest(matches: Matches) -> list[float]:
    return smoothed_f1.highest_score(matches.unlimited_ranking, _at(matches))


def _levels(parts: list[Floats]) -> tuple[Floats, Ints]:
    return smoothed_f1.levels_of(np.concatenate(parts))


def _f1_changes(matches: Matches, levels: tuple[Floats, Ints]) -> Ints:
    return smoothed_f1.f1_changes(
        matches.unlimited_ranking, _at(matches), matches.objects[0], levels[0]
    )


def _best_level(
    levels: tuple[Floats, Ints], changes: list[Ints], highest: list[list[float]], whole: Whole
) -> Choice:
    confidence = max((score for scores in highest for score in scores), default=0.0)
    if len(levels[0]):
        confidence, _ = smoothed_f1.best_level(*levels, reduce(np.add, changes), whole.objects[0])
    return Choice(confidence, smoothed_f1.CHOSEN_BY)


def _counts(matches: Matches, choice: Choice) -> tuple[Tally, ClassRates]:
    outcomes = Outcomes(matches, operating_threshold(matches.protocol), choice)
    return outcomes.by_class, outcomes.class_rates


def _added(parts: list[tuple[Tally, ClassRates]], whole: Whole) -> tuple[Tally, ClassRates]:
    """A class is in one part. The others count 0 for it, and their rates are 0 or undefined."""
    tallies, rates = zip(*parts, strict=True)
    tally = Tally(whole.objects[0], *np.sum(tallies, axis=0)[1:])
    return tally, ClassRates(*np.fmax.reduce(rates))
