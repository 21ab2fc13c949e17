"""What the detections' labels stand for: ids or names, after any class map."""

from __future__ import annotations

from typing import Any, NamedTuple

from detmap.data import Classes
from detmap.io import catalogs
from detmap.io.join import class_maps
from detmap.io.options import InputOptions
from detmap.io.records import LabelKind, Records
from detmap.support.spelling import NOT_FOUND, Lookup, canonical


class Name(str):
    """Known to be a name, even if it looks like a number."""


def is_name(label: Any) -> bool:
    return isinstance(label, str) and (label[:1].isalpha() or isinstance(canonical(label), str))


def by_name(classes: Classes) -> Lookup:
    pairs = zip(classes.ids, classes.names, strict=True)
    return Lookup.of_names([None if key in classes.hollow else name for key, name in pairs])


def places_of(labels: list[Any], classes: Classes) -> list[int]:
    """A `Name` is only ever a name, and a number only an id. Other text is an id or else a name."""
    places = Lookup.of_ids(classes.ids).each([None if type(x) is Name else x for x in labels])
    if NOT_FOUND not in places or set(map(type, labels)) <= {int}:
        return places
    names = by_name(classes)
    return [
        names(label)
        if place == NOT_FOUND and (isinstance(label, Name) or is_name(label))
        else place
        for label, place in zip(labels, places, strict=True)
    ]


def supplied_classes(options: InputOptions) -> Classes | None:
    names = dict(sorted((entry["id"], str(entry["name"])) for entry in options.categories or []))
    return Classes(list(names), list(names.values())) or None


class Labels(NamedTuple):
    """The detections' distinct labels, and what is known of their names."""

    written: list[Any]
    source: str
    supplied: Classes | None = None  # from --names
    own: Classes | None = None  # from the detections' own source
    format: str = "batches"
    has_file_names: bool = False
    are: LabelKind = "ids"

    @classmethod
    def of(cls, found: Records, options: InputOptions) -> Labels:
        own = catalogs.classes_of(found) if found.categories else None
        details = supplied_classes(options), own, found.format, found.file_name is not None
        return cls(found.label.values, found.source, *details, found.labels_are)

    @classmethod
    def joined(cls, parts: list[Labels], source: str) -> Labels:
        """Those of several pieces of one source, end to end."""
        lists = [part.own for part in parts if part.own]
        names = {key: name for own in lists for key, name in zip(own.ids, own.names, strict=True)}
        own = Classes(list(names), list(names.values())) or None
        whole = max(parts, key=lambda part: (bool(part.written), not part.has_file_names))
        if any(own.names != list(map(names.get, own.ids)) for own in lists):  # numbered apart
            written = [x for part in parts for x in _named(part.written, part.own)]
            return whole._replace(written=written, source=source, own=None, are="names")
        return whole._replace(
            written=[x for part in parts for x in part.written], source=source, own=own
        )

    @property
    def names(self) -> list[Any]:
        """Each label's name, where anything gives it one, or else the label."""
        return _named(_named(self.written, self.own), self.supplied)

    def shares_names(self, classes: Classes) -> bool:
        known, find = set(classes.names), by_name(classes)
        return self.own is not None and any(
            n in known or find(n) != NOT_FOUND for n in self.own.names
        )

    def meant(self, classes: Classes, class_map: Any, *, named: bool) -> list[Any]:
        """A name where both sides have names, or else an id. `named` says if the classes have."""
        # Where the ground truth's ids are its names, there is nothing else to join by.
        only_names = all(map(is_name, classes.ids)) and not self.supplied
        use_own = named and (only_names or self.shares_names(classes))
        supplied = self.supplied if named else None
        if class_map is not None and class_maps.is_arithmetic(class_map):
            labels = list(map(class_maps.parse(class_map), self.written))
            return _keeping_ids(labels, _named(labels, supplied), classes)
        names = _named(_named(self.written, self.own if use_own else None), supplied)
        meant = _keeping_ids(self.written, names, classes)
        if class_map is not None:  # a table may list a class by id or by name
            mapping = class_maps.parse(class_map)
            for at, keys in enumerate(zip(self.written, self.names, strict=True)):
                mapped = [new for key in keys if (new := mapping(key)) is not key]
                meant[at] = _named(mapped, supplied)[0] if mapped else meant[at]
        return meant


def _named(labels: list[Any], classes: Classes | None) -> list[Any]:
    if classes is None:
        return list(labels)
    places = Lookup.of_ids(classes.ids).each(labels)
    return [
        label if isinstance(label, Name) or place == NOT_FOUND else Name(classes.names[place])
        for label, place in zip(labels, places, strict=True)
    ]


def _keeping_ids(labels: list[Any], names: list[Any], classes: Classes) -> list[Any]:
    """Keep an id that leads to the same name, if two classes share that name."""
    if len(set(classes.names)) == len(classes):
        return names
    places, find = places_of(labels, classes), by_name(classes)
    return [
        label if place >= 0 and classes.names[place] == name and find(name) == NOT_FOUND else name
        for label, name, place in zip(labels, names, places, strict=True)
    ]
