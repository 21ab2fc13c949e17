"""AP over the images that share a value of some attribute."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap.data import Images
from detmap.errors import InputError, counted, show, show_some
from detmap.io.spelling import NOT_FOUND, Lookup, canonical, folded
from detmap.io.values import number, plain
from detmap.matching.matches import Matches, flag
from detmap.scoring import accumulate, measures
from detmap.scoring.accumulate import Cutoff
from detmap.scoring.result import Result
from detmap.scoring.rows import Counts, Row, SliceRow
from detmap.support.dtypes import Array

if TYPE_CHECKING:
    from detmap.uncertainty.bootstrap import Draws

MOST_VALUES = 1000
_NO_VALUE = {"", "n/a", "#n/a", "nan", "null"}
_NO_NUMBER = _NO_VALUE | {"na", "none", "-"}  # among words, these may be values
# An attribute with more distinct numbers is cut into quarters. Whole ones are often ids.
_MOST_NUMBERS, _MOST_WHOLE = 12, 100


def with_slices(
    result: Result, cutoff: Cutoff, names: Any, table: Any, draws: Draws | None
) -> Result:
    matches, warnings = result._matches, list(result.warnings)
    kept = cutoff.kept()
    hits = kept & flag(cutoff.matches.hits, cutoff.matches.layout.bit(cutoff.threshold))
    images = cutoff.matches.image[hits], cutoff.matches.image[kept]
    per_image = np.array([np.bincount(image, minlength=len(matches.images)) for image in images])
    columns = _from_table(table, matches.images, warnings) if table is not None else {}
    names = list(columns) if names is None else [names] if isinstance(names, str) else list(names)
    rows = []
    for name in dict.fromkeys(names):
        spelled, values = _attribute(name, columns, matches.images)
        for value, members in _groups(spelled, values).items():
            wanted = np.zeros(len(values), bool)
            wanted[members] = True
            row = _figures(
                matches.of_images(wanted), result, per_image[:, members].sum(axis=1), draws
            )
            rows.append(SliceRow(attribute=spelled, value=value, **row))
    return replace(result, slices=rows, warnings=warnings)


def _figures(part: Matches, whole: Result, hits_and_kept: Array, draws: Draws | None) -> Row:
    [curves], at_50 = accumulate.envelopes(part, areas=1), part.protocol._position(0.5)
    objects = int(part.objects[0].sum())
    counts = Counts.of(hits_and_kept[0], hits_and_kept[1], objects)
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
    if draws:
        from detmap.uncertainty.bootstrap import replicate
        from detmap.uncertainty.intervals import FEWEST_IMAGES, Estimate, Support

        images, own = Support.of(part).images, None
        if images >= FEWEST_IMAGES:
            resampled = replicate(part, {"AP": measures.Scope()}, draws).metrics["AP"]
            own = Estimate.of(row["AP"], resampled, images)
        row["interval"] = own and own.interval()
    return row


def _from_table(given: Any, images: Images, warnings: list[str]) -> dict[str, list[Any]]:
    from detmap.io.image_tables import read_image_table

    table = read_image_table(given, "attributes", images)
    image = table.image.spread(table.places_in(images))
    rows = np.flatnonzero(image != NOT_FOUND)
    row_of = np.full(len(images), -1)
    row_of[image[rows]] = rows
    for name, column in table.columns.items():
        if len(clash := rows[column.codes[rows] != column.codes[row_of[image[rows]]]]):
            raise InputError(
                f"{table.locate(int(clash[0]))}: image {show(table.image.at(clash[0]))} comes "
                f"again with another {name}.\n"
                "Give each image one row."
            )
    if lacking := int((row_of < 0).sum()):
        warnings.append(
            f"{table.source} has no row for {counted(lacking, 'image')}, such as "
            f"{show(images.ids[int(row_of.argmin())])}. These form a slice with no value."
        )
    return {
        name: [None if row < 0 else column.at(row) for row in row_of.tolist()]
        for name, column in table.columns.items()
    }


def _attribute(name: str, columns: dict[str, list[Any]], images: Images) -> tuple[str, list[Any]]:
    """Look in the table, then among the images' own fields and those of the objects they hold."""
    if (place := Lookup.of_names(list(columns))(name)) != NOT_FOUND:
        return list(columns.items())[place]
    flat = images.details
    if any(issubclass(kind, Mapping) for kind in {type(v) for own in flat for v in own.values()}):
        flat = list(map(_flattened, flat))
    known = list(dict.fromkeys(chain.from_iterable(flat)))
    if (place := Lookup.of_names(known)(name)) == NOT_FOUND:
        raise InputError(
            f"no image has the attribute {show(name)}; they have "
            f"{show_some([*columns, *known], 12) or 'none'}.\n"
            "Choose one of those, or pass --attributes with a table that has it."
        )
    return str(known[place]), [own.get(known[place]) for own in flat]


def _flattened(details: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for inner in *details.values(), details:
        fields.update(inner if isinstance(inner, Mapping) else {})
    return {key: value for key, value in fields.items() if not isinstance(value, Mapping)}


def _groups(name: str, values: Sequence[Any]) -> dict[str | None, list[int]]:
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
        image for key in (words if numeric else words & _NO_VALUE) for image in members.pop(key)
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
