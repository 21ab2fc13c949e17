"""AP over the images that share a value of some attribute."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from detmap.matching.matches import Matches
from detmap.scoring import accumulate, measures
from detmap.scoring.operating_point import Tally
from detmap.scoring.result import Result
from detmap.scoring.rows import Counts, Row, SliceRow
from detmap.support.spelling import folded
from detmap.uncertainty.attributes import attribute, places_by_value

if TYPE_CHECKING:
    from detmap.uncertainty.bootstrap import Draws


Sliced = TypeVar("Sliced", bound=Result)


def with_slices(
    result: Sliced, by_image: Tally, names: Any, columns: dict[str, list[Any]], draws: Draws | None
) -> Sliced:
    """`columns` are those of the user's table of attributes."""
    matches = result.matches
    if names is None:
        grouping = folded(draws.groups.by) if draws and draws.groups else None
        names = [name for name in columns if folded(name) != grouping]
    names = [names] if isinstance(names, str) else list(names)
    rows = []
    for name in dict.fromkeys(names):
        spelled, values = attribute(name, columns, matches.images)
        for value, members in places_by_value(spelled, values).items():
            wanted = np.zeros(len(values), bool)
            wanted[members] = True
            row = _figures(matches.of_images(wanted), result, by_image.total(members), draws)
            rows.append(SliceRow(attribute=spelled, value=value, **row))
    return replace(result, slices=rows)


def _figures(part: Matches, whole: Result, counts: Counts, draws: Draws | None) -> Row:
    [curves], at_50 = accumulate.envelopes(part, areas=1), part.protocol._position(0.5)
    objects = int(part.objects[0].sum())
    same_classes = measures.Scope(classes=measures.averaged(part.protocol, part.objects[0]))
    row = Row(
        images=len(part.images),
        objects=objects,
        AP=measures.mean_ap(part, curves),
        AP50=None if at_50 is None else measures.mean_ap(part, curves, measures.Scope.at(at_50)),
        AP_same_classes=measures.mean_ap(
            whole.accumulated, whole.accumulated.by_area[0], same_classes
        ),
        precision=counts.precision,
        recall=counts.recall,
    )
    if draws:
        from detmap.uncertainty.bootstrap import replicate
        from detmap.uncertainty.intervals import FEWEST_IMAGES, Estimate, Support

        images, own = Support.of(part, groups=draws.groups).images, None
        if images >= FEWEST_IMAGES:
            resampled = replicate(part, {"AP": measures.Scope()}, draws).metrics["AP"]
            own = Estimate.of(row["AP"], resampled, images)
        row["interval"] = own and own.interval()
    return row
