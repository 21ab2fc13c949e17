"""What is known of each image: its own fields, and the columns of a table of attributes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from detmap.data import Images
from detmap.errors import InputError, counted, show, show_some
from detmap.support.spelling import NOT_FOUND, Lookup

NO_VALUE = {"", "n/a", "#n/a", "nan", "null"}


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
    if (place := Lookup.of_names(known)(name)) == NOT_FOUND:
        raise InputError(
            f"no image has the attribute {show(name)}; they have "
            f"{show_some([*columns, *known], 12) or 'none'}.\n"
            "Choose one of those, or pass --attributes with a table that has it."
        )
    return str(known[place]), [own.get(known[place]) for own in flat]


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
