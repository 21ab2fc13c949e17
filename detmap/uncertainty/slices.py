"""The figures over the images that share a value of some attribute."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from detmap.data import Images
from detmap.matching.matches import Matches
from detmap.scoring import accumulate, measures
from detmap.scoring.operating_point import Choice, Tally
from detmap.scoring.result import Result
from detmap.scoring.rows import Counts, Row, SliceRow
from detmap.support.dtypes import Bools
from detmap.support.spelling import folded
from detmap.uncertainty.attributes import attribute, places_by_value

if TYPE_CHECKING:
    from detmap.uncertainty.bootstrap import Draws


Sliced = TypeVar("Sliced", bound=Result)


class Slice(NamedTuple):
    attribute: str
    value: str | None
    images: Bools


def slices_of(
    images: Images, names: Any, columns: dict[str, list[Any]], draws: Draws | None
) -> Iterator[Slice]:
    """`columns` are those of the user's table of attributes. With no `names`, each gives slices."""
    if names is None:
        grouping = folded(draws.groups.by) if draws and draws.groups else None
        names = [name for name in columns if folded(name) != grouping]
    for name in dict.fromkeys([names] if isinstance(names, str) else names):
        spelled, values = attribute(name, columns, images)
        for value, members in places_by_value(spelled, values).items():
            wanted = np.zeros(len(values), bool)
            wanted[members] = True
            yield Slice(spelled, value, wanted)


def with_slices(
    result: Sliced, by_image: Tally, choice: Choice, slices: Iterator[Slice], draws: Draws | None
) -> Sliced:
    rows = []
    for name, value, wanted in slices:
        part = result.matches.of_images(wanted)
        row = SliceRow(attribute=name, value=value, **_usual(part, result, by_image.total(wanted)))
        if others := _other_scopes(part):
            row["metrics"] = {n: measures.value_of(part, own, choice) for n, own in others.items()}
        if draws:
            row["interval"] = _interval(part, measures.Scope(), row.AP, choice, draws)
            if (scope := others.get(headline := result.headline)) is not None:
                own = _interval(part, scope, row.figure(headline), choice, draws)
                row["intervals"] = {headline: own}
        rows.append(row)
    return replace(result, slices=rows)


def _usual(part: Matches, whole: Result, counts: Counts) -> Row:
    row = Row(images=len(part.images), objects=int(part.objects[0].sum()))
    row.update(AP=None, AP50=None, AP_same_classes=None)
    if not part.protocol.no_scores:
        [curves] = accumulate.envelopes(part, areas=1)
        same_classes = measures.Scope(classes=measures.averaged(part.protocol, part.objects[0]))
        overall = whole.accumulated
        row["AP"] = measures.mean_ap(part, curves)
        row["AP_same_classes"] = measures.mean_ap(overall, overall.by_area[0], same_classes)
        if (at_50 := part.protocol._position(0.5)) is not None:
            row["AP50"] = measures.mean_ap(part, curves, measures.Scope.at(at_50))
    return Row(row, precision=counts.precision, recall=counts.recall)


def _other_scopes(part: Matches) -> dict[str, measures.Scope]:
    """The headline unless it is AP, and the metrics of all objects that are not AP."""
    headline = part.protocol.headline
    return {
        metric.name: scope
        for metric, scope in measures.resampled_scopes(part).items()
        if metric.name == headline != "AP" or not (metric.is_of_curves or metric.area)
    }


def _interval(
    part: Matches, scope: measures.Scope, value: float | None, choice: Choice, draws: Draws
) -> list[float] | None:
    from detmap.uncertainty.bootstrap import FEWEST_IMAGES, replicate
    from detmap.uncertainty.intervals import Estimate, Support

    images = Support.of(part, scope.area, draws.groups).behind(scope.kind)
    if value is None or images < FEWEST_IMAGES:
        return None
    resampled = replicate(part, {"": scope}, draws, choice=choice).metrics[""]
    estimate = Estimate.of(value, resampled, images)
    return estimate and estimate.within(scope.kind)
