"""Records that give their class twice, as an id and as a name. The name decides."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from detmap.data import Keys
from detmap.errors import show
from detmap.io import catalogs
from detmap.io.join.labels import by_name
from detmap.io.records import Records
from detmap.support.spelling import NOT_FOUND, Lookup, canonical, folded


def apply_names(records: Records) -> None:
    """Turn `label_names` into a list of classes, and into other labels where they must change."""
    assert records.label_names is not None
    pairs = Keys.of_rows(records.label, records.label_names)
    pairs = Keys(pairs.codes, [(key, _text(name)) for key, name in pairs.values])
    records.label_names = None
    if all(name is None for _, name in pairs.values):
        return
    listed = records.categories or []
    if isinstance(listed, list | tuple) and all(map(_is_nameless, listed)):
        _list_classes(records, pairs)
    else:
        _follow_names(records, pairs)


def _text(name: Any) -> str | None:
    return None if name is None else str(name).strip() or None


def _is_nameless(entry: Any) -> bool:
    return isinstance(entry, Mapping) and entry.get("name") is None


def _list_classes(records: Records, pairs: Keys) -> None:
    names: dict[Any, str] = {}
    is_one_numbering = True
    for key, name in pairs.values:
        if name is not None:
            first = names.setdefault(canonical(key), name)
            is_one_numbering &= key is not None and folded(first) == folded(name)
    if is_one_numbering:
        records.all_classes = bool(records.categories)
        used = {canonical(key): {"id": key} for key, _ in pairs.values if key is not None}
        records.categories = [
            {**entry, "name": names.get(canonical(entry.get("id")))}
            for entry in records.categories or used.values()
        ]
        return
    # An id has several names, as when runs are put together. So the ids say nothing.
    _relabel(records, pairs, [key if name is None else name for key, name in pairs.values])
    records.categories = None
    records.labels_are = "names"


def _follow_names(records: Records, pairs: Keys) -> None:
    """A name that the source's list lacks is stale or finer, and leaves the id as it is."""
    classes = catalogs.classes_of(records)
    by_id = Lookup.of_ids(classes.ids).each([key for key, _ in pairs.values])
    named = by_name(classes).each([name for _, name in pairs.values])
    moves = np.array([new not in (old, NOT_FOUND) for old, new in zip(by_id, named, strict=True)])
    if not moves.any():
        return

    def detail(row: int) -> str:
        key, name = pairs.at(row)
        return f" has the class {show(key)} and the name {show(name)}"

    records.warn(
        np.flatnonzero(moves[pairs.codes]),
        "{first}, which the list of classes gives to another ({count} such in all). The name "
        "decides. If the ids are right, correct or remove the names.",
        detail,
    )
    labels = [
        classes.ids[place] if moved else key
        for (key, _), place, moved in zip(pairs.values, named, moves, strict=True)
    ]
    _relabel(records, pairs, labels)


def _relabel(records: Records, pairs: Keys, labels: list[Any]) -> None:
    distinct = Keys.of(labels)
    records.label = Keys(pairs.spread(distinct.codes), distinct.values)
