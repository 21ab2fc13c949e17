"""Finding each detection's class in the ground truth."""

from __future__ import annotations

from typing import Any

from detmap.data import Classes
from detmap.errors import InputError, show
from detmap.io import catalogs
from detmap.io.lookup import NOT_FOUND, Lookup, canonical
from detmap.io.records import Records


def find_classes(labels: list[Any], classes: Classes) -> list[int]:
    """Look labels up as ids, and failing that as names."""
    by_id, by_name = Lookup.of_ids(classes.ids), Lookup.of_names(classes.names)
    return [by_name(label) if (place := by_id(label)) == NOT_FOUND else place for label in labels]


def join_classes(found: Records, classes: Classes) -> list[int]:
    """Return the class of each distinct label. Names win over ids where both sides have them."""
    labels = found.label.values
    named = [str(label) for label in classes.ids] != classes.names or any(
        map(_is_name, classes.ids)
    )
    if found.categories and named:
        own = catalogs.classes_of(found)
        by_name, names = Lookup.of_names(classes.names), [*own.names, None]
        written = [names[place] for place in find_classes(labels, own)]
        by_id = find_classes(labels, classes)
        places = [
            place
            if name is None or (place != NOT_FOUND and classes.names[place] == name)
            else by_name(name)
            for name, place in zip(written, by_id, strict=True)
        ]
        if any(by_name(name) != NOT_FOUND for name in own.names) or not labels:
            return places
        if [str(label) for label in own.ids] != own.names and not all(map(_is_name, classes.ids)):
            found.warnings.append(
                f"{found.source} shares no class name with the ground truth (it has {show(own.names[0])}), "
                "so classes are joined by id. If that is wrong, pass --class-map with a file."
            )
    places = find_classes(labels, classes)
    if labels and len(classes) and max(places) == NOT_FOUND and not found.categories:
        numbered = not any(map(_is_name, labels))
        if all(map(_is_name, classes.ids)) if numbered else not named:
            raise InputError(
                f"{found.source} has classes such as {show(labels[0])}, but the ground truth has "
                f"classes such as {show(classes.ids[0])}.\n"
                "Pass --names with a file of the class names, one per line, in the order of their numbers."
            )
    return places


def _is_name(label: Any) -> bool:
    return isinstance(canonical(label), str)
