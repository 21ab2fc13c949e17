"""What Open Images adds to its boxes: the labels verified per image, and a hierarchy of classes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from detmap.data import ABSENT, PRESENT, Id, Images, Keys, Remarks, Truths, in_id_order
from detmap.errors import InputError, show, show_some
from detmap.io import catalogs
from detmap.io.image_tables import read_image_table
from detmap.io.join.classes import extended, find_classes
from detmap.io.options import InputOptions
from detmap.io.parsing import json_parse
from detmap.io.parsing.table_layout import fields_of
from detmap.io.records import Records
from detmap.io.sources import reading
from detmap.kernels import grouping
from detmap.protocols import Protocol
from detmap.support.advice import Coded
from detmap.support.scalars import as_id, number
from detmap.support.spelling import NOT_FOUND, Lookup, canonical


def completed(truths: Truths, truth: Records, options: InputOptions, remarks: Remarks) -> Truths:
    if options.image_labels is not None:
        truths = _with_image_labels(truths, truth, options.image_labels)
        if options.protocol.labels != "federated":
            warning = (
                f"{options.protocol.name} takes every class as labelled in every image, so "
                "the labels per image only add their images. Pass --protocol openimages."
            )
            remarks.warnings.append(Coded.of("protocol", warning))
    if options.hierarchy is not None:
        truths = _with_hierarchy(truths, truth, options.hierarchy, options.protocol)
    return truths


def _with_image_labels(truths: Truths, truth: Records, given: Any) -> Truths:
    """Read rows of ImageID, LabelName and Confidence, which is 1 for present and 0 for absent."""
    table = read_image_table(given, "image_labels", truths.images)
    fields = fields_of(list(table.columns), table.source)
    label_at = fields.get("label", fields.get("name"))
    if label_at is None or "score" not in fields:
        raise InputError(
            f"{table.source} has the columns {show_some(list(table.columns))}.\n"
            "Give --image-labels a table of ImageID, LabelName and Confidence."
        )
    labels, marks = (list(table.columns.values())[at] for at in (label_at, fields["score"]))
    present = np.array([number(mark, flag=True) for mark in marks.values])[marks.codes]
    wrong = (present != 0) & (present != 1) | (
        labels.spread([v is None for v in labels.values]) == 1
    )
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.locate(row)}: the label is {show(labels.at(row))}, with confidence "
            f"{show(marks.at(row))}.\n"
            "Give the labels that people verified: 1 for present, 0 for absent."
        )
    _check_related(_ids(labels.values, truths), truths, table.source)
    if not truth.header.lists_every_image:  # an image may have labels and no boxes
        places = table.places_in(truths.images)
        added = {key for key, at in zip(table.image.values, places, strict=True) if at == NOT_FOUND}
        known = dict(zip(truths.images.ids, truths.images.details, strict=True))
        ids = in_id_order(known.keys() | added - {None})
        images = Images(ids, [known.get(image, {}) for image in ids])
        truths = catalogs.renumbered(truths, images, truths.classes)

    if not truth.header.lists_every_class:  # and a class may have been checked, and never found
        truths = catalogs.renumbered(truths, truths.images, extended(truths.classes, labels.values))

    image = table.image.spread(table.places_in(truths.images))
    class_ids = _ids(labels.values, truths)
    lists: dict[int, dict[str, list[Id]]] = defaultdict(lambda: {ABSENT: [], PRESENT: []})
    for place, code, mark in zip(
        image.tolist(), labels.codes.tolist(), present.tolist(), strict=True
    ):
        lists[place][PRESENT if mark else ABSENT].append(class_ids[code])
    details = [own | lists[place] for place, own in enumerate(truths.images.details)]
    return replace(truths, images=Images(truths.images.ids, details))


def _with_hierarchy(truths: Truths, truth: Records, given: Any, protocol: Protocol) -> Truths:
    """Count each object for its class's ancestors too. An absent class's descendants are absent."""
    source = "hierarchy" if isinstance(given, Mapping) else str(given)
    if not isinstance(given, Mapping):
        with reading(Path(given)):
            given = json_parse.parse(Path(given), source)
    pairs = sorted(_descents(given, (), source), key=str)
    _check_related(_ids([name for pair in pairs for name in pair], truths), truths, source)
    if not truth.header.lists_every_class:
        classes = extended(truths.classes, [name for pair in pairs for name in pair])
        truths = catalogs.renumbered(truths, truths.images, classes)
    ancestors, descendants = defaultdict(list), defaultdict(list)
    ids = _ids([name for pair in pairs for name in pair], truths)
    for above, below in zip(ids[::2], ids[1::2], strict=True):
        ancestors[below].append(above)
        descendants[above].append(below)
    details = [
        own
        | {
            field: [*own[field], *(kin for label in own[field] for kin in related.get(label, ()))]
            for field, related in ((PRESENT, ancestors), (ABSENT, descendants))
            if isinstance(own.get(field), list)
        }
        for own in truths.images.details
    ]
    expanded = _with_copies(truths, ancestors)
    if len(expanded) == len(truths) and protocol.labels != "federated":
        raise InputError(
            f"{source} would change nothing under {protocol.name}: it adds no object to a class of "
            f"{truth.source}.\nList the parent classes in the ground truth, or leave out --hierarchy."
        )
    return replace(expanded, images=Images(truths.images.ids, details))


def _check_related(ids: list[Id], truths: Truths, source: str) -> None:
    if len(truths) and not {*ids} & {*truths.classes.ids}:
        raise InputError(
            f"{source} has none of the ground truth's classes, such as "
            f"{show(truths.classes.ids[0])}.\n"
            "Give the file whose LabelName values are those of the boxes."
        )


def _ids(labels: list[Any], truths: Truths) -> list[Id]:
    places = find_classes(labels, truths.classes)
    return [
        canonical(label) if place == NOT_FOUND else truths.classes.ids[place]
        for label, place in zip(labels, places, strict=True)
    ]


def _descents(node: Any, above: tuple[Id, ...], source: str) -> set[tuple[Id, Id]]:
    """Each class under `node` with each of its ancestors. The root is no class."""
    children = node.get("Subcategory", []) if isinstance(node, Mapping) else None
    children = children if isinstance(children, list) else [None]
    names = [as_id(own.get("LabelName")) if isinstance(own, Mapping) else None for own in children]
    found: set[tuple[Id, Id]] = set()
    for name, child in zip(names, children, strict=True):
        if name is None or name in above:
            raise InputError(
                f"{source}: {show(node)} is not a part of a hierarchy.\n"
                "Give each class a LabelName, and list the classes under it as Subcategory."
            )
        found |= {(other, name) for other in above} | _descents(child, (*above, name), source)
    return found


def _with_copies(truths: Truths, ancestors: Mapping[Id, list[Id]]) -> Truths:
    """A copy is not made where the ground truth already has it, as an expanded file does."""
    by_id = Lookup(truths.classes.ids)
    lists = [
        [label, *sorted(set(by_id.each(ancestors.get(key, []))) - {NOT_FOUND, label})]
        for label, key in enumerate(truths.classes.ids)
    ]
    lengths = np.array(list(map(len, lists)))
    counts = lengths[truths.label]
    rows = np.arange(len(truths)).repeat(counts)
    steps = grouping.ranges(np.zeros_like(counts), counts)
    every = np.array([label for labels in lists for label in labels], np.int32)
    label = every[(np.cumsum(lengths) - lengths)[truths.label[rows]] + steps]
    _, place = np.unique(np.column_stack([truths.image, truths.boxes]), axis=0, return_inverse=True)
    same = Keys.of(place.ravel()[rows] * len(lists) + label).codes
    kept = (steps == 0) | (np.bincount(same, steps == 0)[same] == 0)
    copies = truths.take(rows[kept])
    # Each copy is an object of its own, so it needs its own record.
    extra = np.cumsum(steps[kept] > 0, dtype=np.int32) + truths.every_record().max(initial=0)
    origin = np.where(steps[kept] > 0, extra, copies.every_record())
    return replace(copies, label=label[kept], origin=origin)
