"""Several classes as one, on both sides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from detmap.data import Classes, Id, in_id_order
from detmap.errors import InputError, show, show_some
from detmap.io.join.labels import is_name, places_of
from detmap.support.dtypes import Indices
from detmap.support.scalars import as_id
from detmap.support.spelling import NOT_FOUND, canonical, folded

Merges = dict[str, list[Id]]  # the members of each new class


def parsed(given: Any) -> Merges:
    """From a dict, or from texts such as `vehicle=car,bus`."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = given if isinstance(given, list | tuple) else [given]
        pairs = [str(text).partition("=")[::2] for text in texts]
    merges: Merges = {}
    owners: dict[Id, str] = {}
    for key, listed in pairs:
        name = str(key).strip()
        words = listed if isinstance(listed, list | tuple | set) else str(listed).split(",")
        members = [canonical(text) for word in words if (text := str(as_id(word) or word).strip())]
        if not (name and members):
            raise InputError(
                f"merge_classes is {show(given)}. Give a name and its classes: vehicle=car,bus."
            )
        for member in name, *members:
            if owners.setdefault(folded(member), name) != name:
                raise InputError(
                    f"{show(member)} is merged into both {show(owners[folded(member)])} and "
                    f"{show(name)}.\nName each class once."
                )
        merges.setdefault(name, []).extend(members)
    return merges


def merged(classes: Classes, merges: Merges, *, names_grow: bool) -> tuple[Classes, Indices]:
    """The new list, and each class's place in it. A class that has the new name is a member too.

    `names_grow` says that later batches may name more members, so none of their ids can be kept.
    """
    ids = [*classes.ids]
    names = dict(zip(classes.ids, classes.names, strict=True))
    for name, members in merges.items():
        places = [at for at in places_of([name, *members], classes) if at != NOT_FOUND]
        key = _id_for(name, members, [classes.ids[at] for at in places], names_grow=names_grow)
        for at in places:
            ids[at] = key
            names[key] = name
    kept = in_id_order(set(ids))
    listed = {new for old, new in zip(classes.ids, ids, strict=True) if old not in classes.unlisted}
    place_of = {key: at for at, key in enumerate(kept)}
    unlisted = tuple(key for key in kept if key not in listed)
    whole = replace(classes, ids=kept, names=[names[key] for key in kept], unlisted=unlisted)
    return whole, np.array([place_of[key] for key in ids], np.int32)


def _id_for(name: str, members: list[Id], ids: list[Id], *, names_grow: bool) -> Id:
    """One that does not depend on which members have been seen."""
    if not any(map(is_name, members)):
        return min(members)
    numbers = [key for key in ids if isinstance(key, int)]
    return name if names_grow or not numbers else min(numbers)


def with_strays(classes: Classes, merges: Merges, labels: list[Any]) -> list[Any]:
    """Lead a member that only the detections have to one that the ground truth has."""
    instead: dict[Id, Id] = {}
    for name, members in merges.items():
        if known := [at for at in places_of([name, *members], classes) if at != NOT_FOUND]:
            instead |= dict.fromkeys(map(folded, [name, *members]), classes.ids[known[0]])
    return [
        instead.get(folded(canonical(label)), label) if place == NOT_FOUND else label
        for label, place in zip(labels, places_of(labels, classes), strict=True)
    ]


def check_members(classes: Classes, merges: Merges, labels: list[Any]) -> None:
    detected = {folded(canonical(label)) for label in labels}
    for members in merges.values():
        for member, place in zip(members, places_of(members, classes), strict=True):
            if place == NOT_FOUND and folded(member) not in detected:
                raise InputError(
                    f"neither side has the class {show(member)}, so it cannot be merged.\n"
                    f"Choose from {show_some(classes.names, 12)}."
                )
