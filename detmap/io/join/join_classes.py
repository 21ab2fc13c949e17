"""Finding each detection's class in the ground truth."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from detmap.data import Classes, in_id_order
from detmap.errors import InputError, show
from detmap.io import catalogs
from detmap.io.join import class_maps
from detmap.io.records import Records
from detmap.io.spelling import NOT_FOUND, Lookup, canonical


def find_classes(labels: list[Any], classes: Classes) -> list[int]:
    """Look labels up as ids, and failing that as names."""
    by_id, by_name = Lookup.of_ids(classes.ids), Lookup.of_names(classes.names)
    return [by_name(label) if (place := by_id(label)) == NOT_FOUND else place for label in labels]


def is_name(label: Any) -> bool:
    return isinstance(canonical(label), str)


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """The detections' distinct labels, and what is known of their names."""

    written: list[Any]
    own: Classes | None  # from the detections' own source
    supplied: Classes | None  # from --names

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
    added = {
        str(label) if isinstance(label, _Name) else canonical(label)
        for label, place in zip(labels, places, strict=True)
        if place == NOT_FOUND and label is not None
    }
    if not added:
        return classes
    names = dict(zip(classes.ids, classes.names, strict=True))
    ids = in_id_order(added | names.keys())
    return Classes(ids, [names.get(label, str(label)) for label in ids], classes.frequency)


def labels_of(found: Records, supplied: list[dict[str, Any]] | None) -> Labels:
    own = catalogs.classes_of(found) if found.categories else None
    named = supplied and Classes(
        [entry["id"] for entry in supplied], [str(entry["name"]) for entry in supplied]
    )
    return Labels(found.label.values, own, named or None)


def usual_map(found: Records, truth: Records, classes: Classes) -> str | None:
    """Undo the numbering of ultralytics' predictions.json, when it is scored against YOLO labels."""
    numbers = {canonical(label) for label in found.label.values}
    if (
        (found.format, truth.format) != ("coco", "yolo")
        or found.categories
        or set(map(type, numbers)) != {int}
        or 0 in numbers
    ):
        return None
    if (
        len(classes) == 80
        and not numbers & class_maps.UNUSED_COCO_IDS
        and (truth.is_coco or max(numbers) > 80)
    ):
        return "coco91"
    past_the_last = truth.categories is not None and max(numbers) == len(classes)
    if found.file_name is None and not past_the_last:  # 8.2 wrote no file_name, and counted from 0
        found.warnings.append(
            f"{found.source} has no class 0, so its classes are taken to count from 1, as "
            "ultralytics writes them. Pass --class-map -1 to confirm that, or --class-map +0 if "
            "they count from 0."
        )
    return "-1"


def check_comparable(
    found: Records, labels: Labels, meant: list[Any], classes: Classes, *, mapped: bool
) -> None:
    """Names on one side and bare numbers on the other cannot be joined."""
    meant = [label for label in meant if label is not None]
    if not meant or not len(classes):
        return
    named = any(map(is_name, classes.names))
    if max(places_of(meant, classes)) == NOT_FOUND:
        numbered = not any(map(is_name, meant))
        if (all(map(is_name, classes.ids)) and not labels.own) if numbered else not named:
            raise InputError(
                f"{found.source} has classes such as {show(meant[0])}, but the ground truth has "
                f"classes such as {show(classes.ids[0])}.\n"
                "Pass --names with a file of the class names, one per line, in the order of their "
                "numbers."
            )
    if (
        labels.own
        and named
        and not mapped
        and any(map(is_name, labels.own.names))
        and not labels.shares_names(classes)
        and not all(map(is_name, classes.ids))
    ):
        found.warnings.append(
            f"{found.source} shares no class name with the ground truth (it has "
            f"{show(labels.own.names[0])}), so classes are joined by id. If that is wrong, pass "
            "--class-map with a file."
        )
