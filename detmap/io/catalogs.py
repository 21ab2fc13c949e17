"""The lists of images and classes: those a source declares, or else those its boxes use."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from detmap.data import FRAME, GROUP, Classes, Id, Images, Keys, Truths, in_id_order
from detmap.errors import InputError, show, show_some
from detmap.io.parsing.json_entries import Entries
from detmap.io.records import Records
from detmap.support.scalars import as_id
from detmap.support.spelling import Lookup, canonical, folded


def images_of(records: Records) -> Images:
    if isinstance(records.images, Entries):
        listed = records.images.in_id_order()
        if np.diff(listed.ids).all():
            return Images(listed.ids.tolist(), listed)
    entries = _entries(records, "images", records.images, records.image)
    ids = in_id_order(entries)
    return Images(ids, [entries[image] for image in ids])


def classes_of(records: Records) -> Classes:
    entries = _entries(records, "categories", records.categories, records.label)
    ids = in_id_order(
        entries if records.categories is not None else _one_per_name(entries, records)
    )
    names = [str(key if entries[key].get("name") is None else entries[key]["name"]) for key in ids]
    frequency = tuple(
        (k, str(entry["frequency"])) for k, entry in entries.items() if "frequency" in entry
    )
    hollow: tuple[Id, ...] = ()
    if len(set(names)) < len(names):  # as in Roboflow's exports, whose root class may share a name
        used, pairs = set(map(canonical, records.label.values)), list(zip(ids, names, strict=True))
        filled = {name for key, name in pairs if canonical(key) in used}
        hollow = tuple(key for key, name in pairs if name in filled and canonical(key) not in used)
    return Classes(ids, names, frequency, hollow)


def grouped_images(groups: list[Any], frames: list[Any]) -> list[dict[str, Any]]:
    """Entries for images that have a video or camera. A frame keeps its id if no other has it."""
    ids = frames if len(set(frames)) == len(frames) else list(map("{}/{}".format, groups, frames))
    return [{"id": i, GROUP: g, FRAME: f} for i, g, f in zip(ids, groups, frames, strict=True)]


def renumbered(truths: Truths, images: Images, classes: Classes) -> Truths:
    """Renumber the objects for lists that have grown."""
    if images is not truths.images:
        places = np.array(Lookup(images.ids).each(truths.images.ids), np.int32)
        truths = replace(truths, image=places[truths.image], images=images)
    if classes is not truths.classes:
        places = np.array(Lookup(classes.ids).each(truths.classes.ids), np.int32)
        truths = replace(truths, label=places[truths.label], classes=classes)
    return truths


def _one_per_name(labels: Collection[Id], records: Records) -> list[Id]:
    """With no list of classes to say otherwise, two spellings of a name are one class."""
    if str not in map(type, labels):
        return list(labels)
    spellings: dict[Id, list[Id]] = {}
    for label in labels:
        spellings.setdefault(canonical(folded(label)), []).append(label)
    for group in spellings.values():
        message = (
            f"{records.source} spells one class as {show_some(group)}, and these are scored as "
            "one. If they are different classes, rename them."
        )
        if (
            len({"".join(str(canonical(label)).split()) for label in group}) > 1
            and message not in records.warnings
        ):
            records.warnings.append(message)
    return [group[0] for group in spellings.values()]


def _entries(records: Records, section: str, declared: Any, used: Keys) -> dict[Any, Any]:
    if declared is None:
        return {key: {} for key in map(as_id, used.values) if key is not None}
    if not isinstance(declared, list | tuple | Entries):
        raise InputError(
            f"{records.source}: {section} is {show(declared)}.\n"
            "Give a list of objects, each with an id."
        )
    try:
        entries = {entry["id"]: entry for entry in declared}
        if len(entries) == len(declared) and set(map(type, entries)) <= {int, str}:
            return entries
    except (TypeError, KeyError, IndexError):
        pass  # the loop below names the entry

    entries, repeated = {}, []
    for place, entry in enumerate(declared, start=1):
        key = as_id(entry.get("id")) if isinstance(entry, Mapping) else None
        if key is None:
            raise InputError(
                f"{records.source}, entry {place} of {section}: {show(entry)} has no usable id.\n"
                "Give each entry an id that is a whole number or text."
            )
        if key in entries and any(
            entry.get(n) != entries[key].get(n) for n in ("file_name", "name")
        ):
            repeated.append(key)
        entries[key] = entry
    if repeated:
        records.warnings.append(
            f"{records.source}: different {section} share the ids {show_some(repeated)}, so each "
            "id is scored as one. This happens when data sets are merged: give each entry its own "
            "id."
        )
    return entries
