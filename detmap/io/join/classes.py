"""Finding each detection's class in the ground truth."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Classes, Detections, Notice, Remarks, Truths, in_id_order
from detmap.errors import InputError, show
from detmap.io import catalogs
from detmap.io.join import class_maps
from detmap.io.options import InputOptions
from detmap.io.records import Header, Records
from detmap.io.spelling import NOT_FOUND, Lookup, canonical, folded
from detmap.kernels import grouping
from detmap.support.dtypes import Array, Indices

_STRAYS = (
    "{first}: the ground truth has no class {examples}, so {count} of {total} play no part in the "
    "score. If the two number or name their classes differently, pass --class-map."
)
_STRAYS_LEFT_OUT = "left out {count} detection{s} of classes that the ground truth lacks"


def find_classes(labels: list[Any], classes: Classes) -> list[int]:
    """Look labels up as ids, and failing that as names."""
    by_id, by_name = Lookup.of_ids(classes.ids), Lookup.of_names(classes.names)
    return [by_name(label) if (place := by_id(label)) == NOT_FOUND else place for label in labels]


def is_name(label: Any) -> bool:
    return isinstance(canonical(label), str)


class Labels(NamedTuple):
    """The detections' distinct labels, and what is known of their names."""

    written: list[Any]
    source: str
    supplied: Classes | None = None  # from --names
    own: Classes | None = None  # from the detections' own source
    format: str = "columns"
    has_file_names: bool = False

    @classmethod
    def of(cls, found: Records, options: InputOptions) -> Labels:
        own = catalogs.classes_of(found) if found.categories else None
        details = supplied_classes(options), own, found.format, found.file_name is not None
        return cls(found.label.values, found.source, *details)

    @classmethod
    def joined(cls, parts: list[Labels], source: str) -> Labels:
        """Those of several pieces of one source, end to end."""
        lists = [part.own for part in parts if part.own]
        names = {key: name for own in lists for key, name in zip(own.ids, own.names, strict=True)}
        own = Classes(list(names), list(names.values())) or None
        whole = max(parts, key=lambda part: (bool(part.written), not part.has_file_names))
        return whole._replace(
            written=[x for part in parts for x in part.written], source=source, own=own
        )

    def meant(self, classes: Classes, class_map: Any) -> list[Any]:
        """What each label stands for: a name where both sides have names, or else an id."""
        named = any(map(is_name, classes.names))
        # Where the ground truth's ids are its names, there is nothing else to join by.
        by_name = named and (self.shares_names(classes) or all(map(is_name, classes.ids)))
        pairs = list(zip(self.written, _names(self.written, self.own), strict=True))
        if class_map is None:
            labels = [_preferred(*pair, classes) for pair in pairs] if by_name else self.written
        elif class_maps.is_arithmetic(class_map):
            labels = list(map(class_maps.parse(class_map), self.written))
        else:
            mapping = class_maps.parse(class_map)
            labels = [_mapped(mapping, *pair, by_name=by_name) for pair in pairs]
        return _names(labels, self.supplied if named else None)

    def shares_names(self, classes: Classes) -> bool:
        by_name = Lookup.of_names(classes.names)
        return self.own is not None and any(
            name in classes.names or by_name(name) != NOT_FOUND for name in self.own.names
        )


class ClassJoin(NamedTuple):
    """Where each of the detections' labels leads. It is decided once, from all of them."""

    labels: Labels
    meant: list[Any]
    classes: Classes  # the ground truth's, and any that had to be added
    places: Indices  # per label, or NOT_FOUND

    @classmethod
    def of(
        cls,
        labels: Labels,
        truth: Header,
        classes: Classes,
        options: InputOptions,
        remarks: Remarks,
    ) -> ClassJoin:
        class_map = options.class_map
        if class_map is None:
            class_map = _usual_map(labels, truth, classes, remarks)
        meant = labels.meant(classes, class_map)
        if truth.lists_every_class or not options.protocol.class_agnostic:
            _check_comparable(labels, meant, classes, remarks, mapped=class_map is not None)
        if not truth.lists_every_class:
            classes = extended(classes, meant)
        return cls(labels, meant, classes, np.array(places_of(meant, classes), np.int32))

    def applied(self, truths: Truths, coded: Detections) -> tuple[Truths, Detections]:
        """The labels of `coded` are places in the list of labels."""
        truths = catalogs.renumbered(truths, truths.images, self.classes)
        return truths, replace(coded, label=grouping.take(self.places, coded.label))

    def note_strays(self, coded: Detections, total: int, remarks: Remarks) -> None:
        if NOT_FOUND in self.places:
            strays = self.places[coded.label] == NOT_FOUND
            counts = np.bincount(coded.label[strays], minlength=len(self.places))
            self.note_counts(counts, total, remarks, coded.image[strays])

    def note_counts(
        self, counts: Array, total: int, remarks: Remarks, image: Array | None = None
    ) -> None:
        """Say how many detections are of classes that the ground truth lacks, given a count per label."""
        if codes := np.flatnonzero(counts * (self.places == NOT_FOUND)).tolist():
            examples = tuple(in_id_order({self.meant[code] for code in codes}))
            details = "detection", int(counts[codes].sum()), image, self.labels.source, examples
            remarks.note(Notice("warnings", _STRAYS, *details), total)
            remarks.note(Notice("deviations", _STRAYS_LEFT_OUT, *details), total)


def without_strays(detections: Detections, options: InputOptions, images: int) -> Detections:
    strays = detections.label.min(initial=0) == NOT_FOUND
    if strays or options.classes:
        detections = detections.with_limit_noted(options.protocol.max_per_image, images)
    return detections.take(detections.label != NOT_FOUND) if strays else detections


def _names(labels: list[Any], classes: Classes | None) -> list[Any]:
    if classes is None:
        return labels
    by_id = Lookup.of_ids(classes.ids)
    return [
        label
        if isinstance(label, _Name) or (place := by_id(label)) == NOT_FOUND
        else _Name(classes.names[place])
        for label in labels
    ]


class _Name(str):
    """Known to be a name, even if it looks like a number."""


def _preferred(label: Any, name: Any, classes: Classes) -> Any:
    """Keep the id where it leads to the same name, since two classes may share a name."""
    if classes.names.count(name) > 1:
        [place] = find_classes([label], classes)
        if place != NOT_FOUND and classes.names[place] == name:
            return label
    return name


def _mapped(mapping: class_maps.ClassMap, label: Any, name: Any, *, by_name: bool) -> Any:
    """A table may list a class by id or by name. One that it omits is joined as without it."""
    for key in label, name:
        if (mapped := mapping(key)) is not key:
            return mapped
    return name if by_name else label


def places_of(labels: list[Any], classes: Classes) -> list[int]:
    by_name = Lookup.of_names(classes.names)
    return [
        by_name(label) if isinstance(label, _Name) else place
        for label, place in zip(labels, find_classes(labels, classes), strict=True)
    ]


def extended(classes: Classes, labels: list[Any]) -> Classes:
    """Ground truth with no list of classes cannot name one without objects, so add those."""
    places = places_of(labels, classes)
    added: dict[Any, Any] = {}
    for label, place in zip(labels, places, strict=True):
        if place == NOT_FOUND and label is not None:
            key = str(label) if isinstance(label, _Name) else canonical(label)
            added.setdefault(folded(key), key)
    if not added:
        return classes
    names = dict(zip(classes.ids, classes.names, strict=True))
    ids = in_id_order({*added.values(), *names})
    return Classes(ids, [names.get(label, str(label)) for label in ids], classes.frequency)


def supplied_classes(options: InputOptions) -> Classes | None:
    names = dict(sorted((entry["id"], str(entry["name"])) for entry in options.categories or []))
    return Classes(list(names), list(names.values())) or None


def _usual_map(labels: Labels, truth: Header, classes: Classes, remarks: Remarks) -> str | None:
    """Undo the numbering of ultralytics' predictions.json, when it is scored against YOLO labels."""
    if (labels.format, truth.format) != ("coco", "yolo") or labels.own:
        return None
    numbers = set(map(canonical, labels.written))
    if set(map(type, numbers)) != {int} or 0 in numbers:
        return None
    could_be_cocos = len(classes) == 80 and not numbers & class_maps.UNUSED_COCO_IDS
    if could_be_cocos and (truth.is_coco or max(numbers) > 80):
        return "coco91"
    past_the_last = truth.lists_every_class and max(numbers) == len(classes)
    if not (labels.has_file_names or past_the_last):  # 8.2 wrote no file_name, and counted from 0
        remarks.warnings.append(
            f"{labels.source} has no class 0, so its classes are taken to count from 1, as "
            "ultralytics writes them. Pass --class-map -1 to confirm that, or --class-map +0 if "
            "they count from 0."
        )
    return "-1"


def _check_comparable(
    labels: Labels, meant: list[Any], classes: Classes, remarks: Remarks, *, mapped: bool
) -> None:
    """Names on one side and bare numbers on the other cannot be joined."""
    meant = [label for label in meant if label is not None]
    if not meant or not len(classes):
        return
    named, has_no_numbers = any(map(is_name, classes.names)), all(map(is_name, classes.ids))
    if max(places_of(meant, classes)) == NOT_FOUND:
        numbered = not any(map(is_name, meant))
        if (has_no_numbers and not labels.own) if numbered else not named:
            raise InputError(
                f"{labels.source} has classes such as {show(meant[0])}, but the ground truth has "
                f"classes such as {show(classes.ids[0])}.\n"
                "Pass --names with a file of the class names, one per line, in the order of their "
                "numbers."
            )
    by_id = named and not (mapped or has_no_numbers or labels.shares_names(classes))
    if by_id and labels.own and any(map(is_name, labels.own.names)):
        remarks.warnings.append(
            f"{labels.source} shares no class name with the ground truth (it has "
            f"{show(labels.own.names[0])}), so classes are joined by id. If that is wrong, pass "
            "--class-map with a file."
        )
