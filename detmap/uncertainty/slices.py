"""AP over the images that share a value of some attribute."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap.errors import InputError, show
from detmap.matching.matches import Matches, flag
from detmap.scoring import accumulate, measures
from detmap.scoring.accumulate import Cutoff
from detmap.scoring.result import Result
from detmap.scoring.rows import Counts, Row, SliceRow
from detmap.support.dtypes import Array
from detmap.support.scalars import number, plain
from detmap.support.spelling import canonical, folded
from detmap.uncertainty.attributes import NO_VALUE, attribute, from_table

if TYPE_CHECKING:
    from detmap.uncertainty.bootstrap import Draws

MOST_VALUES = 1000
_NO_NUMBER = NO_VALUE | {"na", "none", "-"}  # among words, these may be values
# An attribute with more distinct numbers is cut into quarters. Whole ones are often ids.
_MOST_NUMBERS, _MOST_WHOLE = 12, 100


def with_slices(
    result: Result, cutoff: Cutoff, names: Any, table: Any, draws: Draws | None
) -> Result:
    matches, warnings = result._matches, list(result.warnings)
    kept = cutoff.kept()
    hits = kept & flag(cutoff.matches.hits, cutoff.matches.layout.bit(cutoff.threshold))
    labelled = kept & (matches.objects[0] > 0)[cutoff.matches.label]
    images = (cutoff.matches.image[rows] for rows in (hits, kept, labelled))
    per_image = np.array([np.bincount(image, minlength=len(matches.images)) for image in images])
    columns = from_table(table, matches.images, warnings) if table is not None else {}
    if names is None:
        grouping = folded(draws.groups.by) if draws and draws.groups else None
        names = [name for name in columns if folded(name) != grouping]
    names = [names] if isinstance(names, str) else list(names)
    rows = []
    for name in dict.fromkeys(names):
        spelled, values = attribute(name, columns, matches.images)
        for value, members in images_by_value(spelled, values).items():
            wanted = np.zeros(len(values), bool)
            wanted[members] = True
            row = _figures(
                matches.of_images(wanted), result, per_image[:, members].sum(axis=1), draws
            )
            rows.append(SliceRow(attribute=spelled, value=value, **row))
    return replace(result, slices=rows, warnings=warnings)


def _figures(part: Matches, whole: Result, totals: Array, draws: Draws | None) -> Row:
    """`totals` counts the hits, the detections kept, and those of them in labelled classes."""
    [curves], at_50 = accumulate.envelopes(part, areas=1), part.protocol._position(0.5)
    objects = int(part.objects[0].sum())
    counts = Counts.of(totals[0], totals[1], objects)
    same_classes = measures.Scope(classes=measures.averaged(part.protocol, part.objects[0]))
    row = Row(
        images=len(part.images),
        objects=objects,
        AP=measures.mean_ap(part, curves),
        AP50=None if at_50 is None else measures.mean_ap(part, curves, measures.Scope.at(at_50)),
        AP_same_classes=measures.mean_ap(
            whole._accumulated, whole._accumulated.by_area[0], same_classes
        ),
        precision=counts.precision,
        recall=counts.recall,
    )
    if "unlabelled" in whole.operating_point:
        row["precision_labelled"] = Counts.of(totals[0], totals[2], objects).precision
    if draws:
        from detmap.uncertainty.bootstrap import replicate
        from detmap.uncertainty.intervals import FEWEST_IMAGES, Estimate, Support

        images, own = Support.of(part, groups=draws.groups).images, None
        if images >= FEWEST_IMAGES:
            resampled = replicate(part, {"AP": measures.Scope()}, draws).metrics["AP"]
            own = Estimate.of(row["AP"], resampled, images)
        row["interval"] = own and own.interval()
    return row


def images_by_value(name: str, values: Sequence[Any]) -> dict[str | None, list[int]]:
    """The images per value, in the values' order. An image with a list is in each of its slices."""
    members: dict[str, set[int]] = defaultdict(set)
    spellings: dict[str, str] = {}

    @functools.cache
    def images_with(text: str) -> set[int]:
        key = folded(canonical(text)).casefold()
        spellings.setdefault(key, str(canonical(text)) if "." in text else text)
        return members[key]

    for image, given in enumerate(map(plain, values)):
        for value in (given or [None]) if isinstance(given, list | tuple) else [given]:
            images_with("" if value is None else str(value).strip()).add(image)
    amounts = {key: number(key.replace(",", ".")) for key in members}
    words = {key for key, amount in amounts.items() if not math.isfinite(amount)}
    numeric = words <= _NO_NUMBER and len(words) < len(members)
    missing = [
        image for key in (words if numeric else words & NO_VALUE) for image in members.pop(key)
    ]
    keys = sorted(members, key=lambda key: (key in words, 0 if key in words else amounts[key], key))
    groups: dict[str | None, list[int]] = {spellings[key]: list(members[key]) for key in keys}
    if numeric and len(keys) > (
        _MOST_WHOLE if all(amounts[key].is_integer() for key in keys) else _MOST_NUMBERS
    ):
        counts = np.cumsum([len(members[key]) for key in keys])
        cuts = np.searchsorted(counts, counts[-1] * np.arange(1, 4) / 4) + 1
        groups = {}
        for part in filter(len, np.split(np.array(keys), cuts)):
            span = f"{spellings[part[0]]} to {spellings[part[-1]]}"
            groups[span] = [image for key in part for image in members[key]]
    if len(groups) > MOST_VALUES:
        raise InputError(
            f"the attribute {show(name)} has {len(groups):,} values, past the limit of "
            f"{MOST_VALUES:,}.\n"
            "Group them, or name other attributes with --slice-by."
        )
    return groups | ({None: missing} if missing else {})
