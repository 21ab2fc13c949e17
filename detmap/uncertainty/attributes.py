"""What is known of each image: its own fields, and the columns of a table of attributes."""

from __future__ import annotations

import functools
import math
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from detmap.data import Images
from detmap.errors import InputError, counted, show, show_some
from detmap.support.scalars import number, plain
from detmap.support.spelling import NOT_FOUND, Lookup, canonical, folded

FOLDER = "folder"
NO_VALUE = {"", "n/a", "#n/a", "nan", "null"}
MOST_VALUES = 1000
_NO_NUMBER = NO_VALUE | {"na", "none", "-"}  # among words, these may be values
# An attribute with more distinct numbers is cut into quarters. Whole ones are often ids.
_MOST_NUMBERS, _MOST_WHOLE = 12, 100


def from_table(given: Any, images: Images, warnings: list[str]) -> dict[str, list[Any]]:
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
            f"{show(images.ids[int(row_of.argmin())])}. These have no value."
        )
    return {
        name: [None if row < 0 else column.at(row) for row in row_of.tolist()]
        for name, column in table.columns.items()
    }


def attribute(name: str, columns: dict[str, list[Any]], images: Images) -> tuple[str, list[Any]]:
    """Look in the table, then among the images' own fields and those of the objects they hold."""
    if (place := Lookup.of_names(list(columns))(name)) != NOT_FOUND:
        return list(columns.items())[place]
    flat = own_fields(images)
    known = list(dict.fromkeys(chain.from_iterable(flat)))
    if folded(name) == FOLDER and (any(folders := folders_of(images)) or FOLDER not in known):
        return FOLDER, folders
    if (place := Lookup.of_names(known)(name)) == NOT_FOUND:
        raise InputError(
            f"no image has the attribute {show(name)}; they have "
            f"{show_some([*columns, *known], 12) or 'none'}.\n"
            "Choose one of those, or pass --attributes with a table that has it."
        )
    return str(known[place]), [own.get(known[place]) for own in flat]


def folders_of(images: Images) -> list[str]:
    return [posixpath.dirname(own.replace("\\", "/")) for own in images.names]


def attribute_names(columns: dict[str, list[Any]], images: Images) -> list[str]:
    return list(dict.fromkeys(chain(columns, *own_fields(images), [FOLDER])))


def own_fields(images: Images) -> Sequence[Mapping[str, Any]]:
    """Each image's fields, with those of the objects that it holds."""
    kinds = {type(value) for own in images.details for value in own.values()}
    nested = any(issubclass(kind, Mapping) for kind in kinds)
    return list(map(_flattened, images.details)) if nested else images.details


def _flattened(details: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for inner in *details.values(), details:
        fields.update(inner if isinstance(inner, Mapping) else {})
    return {key: value for key, value in fields.items() if not isinstance(value, Mapping)}


def places_by_value(name: str, values: Sequence[Any]) -> dict[str | None, list[int]]:
    """The images or objects with each value, in the values' order. One with a list is under each item."""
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
