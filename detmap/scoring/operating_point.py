"""From each class's counts at one confidence to the figures that every command shows there."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.data import Classes
from detmap.matching.matches import Matches
from detmap.scoring.rows import Counts, OperatingPoint, Unlabelled
from detmap.scoring.targets import Targets
from detmap.support.dtypes import Array, Bools, Floats
from detmap.support.spelling import NOT_FOUND, Lookup

AS_GIVEN = "as given"


class Choice(NamedTuple):
    """A confidence to count at, and where it came from."""

    confidence: float  # with `per_class`, for any class that it lacks
    chosen_by: str = AS_GIVEN
    iou: float | None = None  # if it was chosen for one
    targets: Targets = Targets()
    per_class: tuple[Classes, list[float]] | None = None
    prevalence: float | None = None  # at which the targets are to hold

    def levels(self, classes: Classes) -> Floats:
        """Each class's confidence."""
        if self.per_class is None:
            return np.full(len(classes), self.confidence)
        return np.asarray(np.append(self.per_class[1], self.confidence)[self.places_of(classes)])

    def reached_by(self, matches: Matches) -> Bools:
        lowest = self.levels(matches.classes)[matches.label] if self.per_class else self.confidence
        return matches.score >= lowest

    def places_of(self, classes: Classes) -> list[int]:
        """Follow names, which outlast a renumbering. Ids decide only between classes of one name."""
        own = self.per_class[0] if self.per_class else Classes([], [])
        exact = Lookup(list(zip(own.ids, own.names, strict=True)))
        by_name = Lookup.of_names(own.names)
        pairs = zip(classes.ids, classes.names, strict=True)
        return [
            by_name(pair[1]) if (place := exact(pair)) == NOT_FOUND else place for pair in pairs
        ]


class ClassRates(NamedTuple):
    """NaN where one is undefined."""

    precision: Floats
    recall: Floats
    f1: Floats


class Tally(NamedTuple):
    """The counts of each of some groups, such as classes or images."""

    objects: Array
    tp: Array
    fp: Array

    @property
    def fn(self) -> Array:
        return np.asarray(self.objects - self.tp)

    @property
    def errors(self) -> Array:
        return np.asarray(self.fp + self.fn)

    def total(self, groups: Array | list[int] | slice = slice(None)) -> Counts:
        objects, tp, fp = (column[groups].sum() for column in self)
        return Counts.of(tp, tp + fp, objects)

    def each(self) -> list[Counts]:
        return list(map(Counts.of, self.tp, self.tp + self.fp, self.objects))

    def rates(self) -> ClassRates:
        kept = self.tp + self.fp
        with np.errstate(invalid="ignore"):
            f1 = 2 * self.tp / (kept + self.objects)
            return ClassRates(self.tp / kept, self.tp / self.objects, f1)


def mean(values: Array) -> float | None:
    return float(values.ravel().mean()) if values.size else None


def operating_point(
    by_class: Tally, rates: ClassRates, choice: Choice, iou: float, classes: Classes
) -> OperatingPoint:
    present = by_class.objects > 0
    means = {name: mean(rate[present & ~np.isnan(rate)]) for name, rate in rates._asdict().items()}
    point = OperatingPoint(
        confidence=None if choice.per_class else choice.confidence,
        **means,
        pooled=by_class.total(),
        iou=iou,
        chosen_by=choice.chosen_by,
    )
    if present.any() and (empty := np.flatnonzero(by_class.fp * ~present)).size:
        commonest_first = empty[np.argsort(-by_class.fp[empty], kind="stable")].tolist()
        point["unlabelled"] = Unlabelled(
            classes=[classes.names[label] for label in commonest_first],
            detections=by_class.total(empty).fp,
            without=by_class.total(present),
        )
    return point
