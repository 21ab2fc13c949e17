"""From two `COCO` objects and their `Params` to the engine's columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from detmap.compat.coco import COCO, _likely_geometry
from detmap.compat.params import listed, protocol_of
from detmap.data import Classes, Columns, Detections, Images, Keys, Truths
from detmap.errors import show, show_some
from detmap.io import values
from detmap.io.formats import coco
from detmap.io.load import join
from detmap.io.options import InputOptions
from detmap.io.records import Records, Role
from detmap.kernels import grouping
from detmap.protocols import Protocol
from detmap.support.dtypes import Array, Indices
from detmap.support.spelling import NOT_FOUND, Lookup


class Inputs(NamedTuple):
    """Images and classes are in the order of `params`."""

    truths: Truths
    detections: Detections
    protocol: Protocol
    object_ids: Array  # by record
    detection_ids: Array


def inputs_of(
    gt: Any,
    dt: Any,
    params: Any,
    asked: tuple[list[Any] | None, list[Any] | None],
    announce: Callable[[list[str]], None],
) -> Inputs:
    """`asked` has the annotations of a side whose own methods choose them."""
    protocol, images, classes = protocol_of(params), listed(params.imgIds), listed(params.catIds)
    options, warnings = InputOptions(protocol=protocol, offered=frozenset()), []
    truth, object_ids = _records(gt, "annotation", protocol, images, asked[0])
    found, detection_ids = _records(dt, "detection", protocol, images, asked[1])
    declared = Lookup.of_ids(list({*gt.getCatIds(), *classes}))
    for records in truth, found:
        labels = records.label.values
        if strays := [key for key in labels if key is not None and declared(key) == NOT_FOUND]:
            warnings.append(
                f"left out the {records.role}s of category {show_some(strays)}, which the ground "
                "truth does not declare. Check that both number their classes alike."
            )

    # Every id that is used gets a place, so that only `params` decides what is left out.
    known = gt.imgs
    truth.images = [
        known.get(key) or {"id": key} for key in _every(images, truth.image, found.image)
    ]
    truth.categories = [{"id": key} for key in _every(classes, truth.label, found.label)]
    found.images = found.categories = found.file_name = None
    truth.numbers.pop("difficult", None)
    loaded = join(truth, found, options, keep_unlisted=True)
    announce(warnings + loaded.remarks.warnings)
    truths = loaded.truths

    places = _places(truths.images.ids, images), _places(truths.classes.ids, classes)
    truths = replace(
        _chosen(loaded.truths, *places),
        images=Images(images, [known.get(key, {}) for key in images]),
        classes=Classes(classes, list(map(str, classes))),
    )
    return Inputs(truths, _chosen(loaded.detections, *places), protocol, object_ids, detection_ids)


def _records(
    given: Any, role: Role, protocol: Protocol, images: list[Any], asked: list[Any] | None
) -> tuple[Records, Array]:
    source = given._unparsed() if isinstance(given, COCO) and asked is None else None
    # A loop that evaluates batch by batch is better served by one index than by a scan per batch.
    if (
        source
        and source.role == role
        and (role == "detection" or 8 * len(images) >= len(given.imgs))
    ):
        fields = source.first_fields if role == "detection" else {"bbox"}
        # Results with no boxes get them, and their areas, from their own kind of shape.
        if "bbox" in fields or _likely_geometry(fields) == protocol.geometry:
            records = source.records(protocol.geometry)
            ids = (
                np.arange(1, len(records) + 1)
                if records.ids is None or role == "detection"
                else records.ids
            )
            return records, ids
    anns = annotations_of(given, images) if asked is None else asked
    name = "the ground truth" if role == "annotation" else "the results"
    records = coco.from_parsed(anns, name, role, protocol.geometry)
    records.locator = lambda row: f"{name}, id {show(anns[row].get('id'))}"
    if role == "detection":
        areas = [ann.get("area") for ann in anns]
        if areas and None not in areas:
            records.numbers["area"] = values.number_column(areas, "area", records.faults)
    return records, np.array([ann.get("id", row + 1) for row, ann in enumerate(anns)], object)


def annotations_of(given: Any, images: list[Any]) -> list[Any]:
    """From the index, however it spells the images' ids, with any that were replaced in `anns`."""
    index, keys = given.imgToAnns, images
    if not set(map(type, chain(index, images))) <= {int}:
        chosen = Lookup.of_ids(list(dict.fromkeys(images)))
        keys = [key for key in index if chosen(key) != NOT_FOUND]
    anns = [ann for key in dict.fromkeys(keys) for ann in index.get(key, ())]
    by_id = vars(given).get("anns", {})
    if all(by_id.get(ann.get("id"), ann) is ann for ann in anns):
        return anns
    # One that merely shares its id with another is no replacement.
    indexed = {id(ann) for own in index.values() for ann in own}
    return [ann if id(other := by_id.get(ann.get("id"), ann)) in indexed else other for ann in anns]


def _every(chosen: list[Any], *columns: Keys) -> list[Any]:
    every = list(dict.fromkeys(chosen))
    for column in columns:
        places = Lookup.of_ids(every).each(column.values)
        pairs = zip(column.values, places, strict=True)
        every += dict.fromkeys(
            key for key, place in pairs if place == NOT_FOUND and key is not None
        )
    return every


def _places(ids: list[Any], chosen: list[Any]) -> Indices | None:
    if ids == chosen:
        return None
    position = {key: place for place, key in reversed(list(enumerate(chosen)))}
    return np.array([position.get(key, NOT_FOUND) for key in ids], np.int32)


def _chosen(side: Columns, images: Indices | None, classes: Indices | None) -> Columns:
    for name, places in ("image", images), ("label", classes):
        if places is not None:
            column = grouping.take(places, getattr(side, name))
            side = replace(side, **{name: column}).take(column != NOT_FOUND)  # type: ignore[arg-type]
    return side
