"""Finding each detection's class in the ground truth."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Classes, Detections, Notice, Remarks, Truths, in_id_order
from detmap.errors import InputError, show, show_some
from detmap.io import catalogs
from detmap.io.join import class_maps
from detmap.io.join.labels import Labels, Name, by_name, is_name, places_of
from detmap.io.options import InputOptions
from detmap.io.records import Header
from detmap.kernels import grouping
from detmap.support.dtypes import Indices
from detmap.support.spelling import NOT_FOUND, Lookup, canonical, folded

_STRAYS = "{first}: the ground truth has no class {examples}, so {count} of {total} play no part in the score."
_UNJUDGED = "left out {count} detection{s} of classes that the ground truth lacks"

_STAND_IN = re.compile(r"(label|class|category)[_ ]?\d+", re.IGNORECASE)  # for a name not known


def find_classes(labels: list[Any], classes: Classes) -> list[int]:
    """For the ground truth's own labels: look them up as ids, and failing that as names."""
    places = Lookup.of_ids(classes.ids).each(labels)
    if NOT_FOUND not in places:
        return places
    names = by_name(classes)
    return [
        names(x) if place == NOT_FOUND else place for x, place in zip(labels, places, strict=True)
    ]


class ClassJoin(NamedTuple):
    """Where each of the detections' labels leads. It is decided once, from all of them."""

    labels: Labels
    meant: list[Any]
    classes: Classes  # the ground truth's, and any that had to be added
    places: Indices  # per label, or NOT_FOUND
    named: bool  # whether the ground truth's classes have names
    by: str
    options: InputOptions
    merged: Indices | None = None  # where each of the ground truth's classes went

    @classmethod
    def of(
        cls, labels: Labels, truth: Header, truths: Truths, options: InputOptions, remarks: Remarks
    ) -> ClassJoin:
        classes, class_map = truths.classes, options.class_map
        if class_map is None:
            class_map = _usual_map(labels, truth, classes, remarks)
        named = _has_names(labels, truth, classes)
        meant = labels.meant(classes, class_map, named=named)
        if class_map is None and "absent" in (labels.are, truth.labels_are):
            meant, by = _as_one_class(labels, truths, options), "being the only class"
        elif class_map is None and not named and set(map(type, [*meant, *classes.ids])) <= {int}:
            by = "id"  # bare numbers on both sides leave nothing to doubt
        else:
            meant = (
                _numbers_settled(labels, meant, classes, remarks) if class_map is None else meant
            )
            _check(labels, meant, truth, classes, options, remarks, mapped=class_map is not None)
            by = "name" if any(isinstance(x, Name) or is_name(x) for x in meant) else "id"
        if class_map is not None:
            by += (
                f", after the class map {class_map}"
                if isinstance(class_map, str | int)
                else ", after a class map"
            )
        if options.merge_classes:
            from detmap.io.join import merging

            if labels.format != "batches":  # a later batch may bring the class
                merging.check_members(classes, options.merge_classes, meant)
            meant = merging.with_strays(classes, options.merge_classes, meant)
        if options.count_unknown_classes:
            classes = extended(classes, meant)
        elif not (truth.lists_every_class and len(classes)):
            classes = _with_unlisted(classes, meant)
        places = np.array(places_of(meant, classes), np.int32)
        if not options.merge_classes:
            return cls(labels, meant, classes, places, named, by, options)
        whole, moves = _merged(classes, truth, options)
        places = np.append(moves, np.int32(NOT_FOUND))[places]
        of_truth = moves[Lookup(classes.ids).each(truths.classes.ids)]
        return cls(labels, meant, whole, places, named, by, options, of_truth)

    def relabelled(self, truths: Truths) -> Truths:
        if self.merged is None:
            return catalogs.renumbered(truths, truths.images, self.classes)
        return replace(truths, label=self.merged[truths.label], classes=self.classes)

    def applied(self, truths: Truths, coded: Detections) -> tuple[Truths, Detections]:
        """The labels of `coded` are places in the list of labels."""
        return self.relabelled(truths), replace(
            coded, label=grouping.take(self.places, coded.label)
        )

    def note_strays(self, coded: Detections, total: int, remarks: Remarks) -> None:
        """Say how many detections are of classes that the ground truth lacks."""
        if NOT_FOUND not in self.places:
            return
        strays = self.places[coded.label] == NOT_FOUND
        if codes := np.flatnonzero(np.bincount(coded.label[strays])).tolist():
            examples = tuple(in_id_order({self.meant[code] for code in codes}))
            image = coded.image[strays]
            details = "detection", len(image), image, self.labels.source, examples
            flag = self.options.advice("--class-map FILE").removesuffix(" FILE")
            remedy = f"pass {flag.removesuffix('=...')}" if flag else "renumber them"
            advice = f" If the two number or name their classes differently, {remedy}."
            if self.options.protocol.no_scores:
                advice += " To count them as false, pass --count-unknown-classes."
            remarks.note(Notice("warnings", _STRAYS + advice, *details), total)
            remarks.note(Notice("deviations", _UNJUDGED, *details), total)


def _merged(classes: Classes, truth: Header, options: InputOptions) -> tuple[Classes, Indices]:
    from detmap.io.join import merging

    if options.protocol.labels == "federated":
        raise InputError(
            f"under {options.protocol.name} each class is checked in its own images, so classes cannot "
            "be merged.\nIf every class is labelled in every image, pass --rule labels=complete."
        )
    names_grow = truth.format == "batches" and not options.names
    return merging.merged(classes, options.merge_classes or {}, names_grow=names_grow)


def with_merged_classes(truths: Truths, truth: Header, options: InputOptions) -> Truths:
    """For objects that meet no detections."""
    if not options.merge_classes:
        return truths
    classes, moves = _merged(truths.classes, truth, options)
    return replace(truths, label=moves[truths.label], classes=classes)


def is_real_name(label: Any) -> bool:
    return is_name(label) and not _STAND_IN.fullmatch(label)


def unjudged_line(detections: int) -> list[str]:
    """For ground truth with no list of classes, what `note_strays` says of that with one."""
    notice = Notice("deviations", _UNJUDGED, "detection", detections)
    return [notice.text(detections)] if detections else []


def without_strays(detections: Detections, options: InputOptions, truths: Truths) -> Detections:
    strays = detections.label.min(initial=0) == NOT_FOUND
    if strays or options.classes or truths.classes.unlisted:
        detections = detections.with_limit_noted(options.protocol.max_per_image, len(truths.images))
    return detections.take(detections.label != NOT_FOUND) if strays else detections


def extended(classes: Classes, labels: list[Any]) -> Classes:
    """Ground truth with no list of classes cannot name one without objects, so add those."""
    places = places_of(labels, classes)
    added: dict[Any, Any] = {}
    for label, place in zip(labels, places, strict=True):
        if place == NOT_FOUND and label is not None:
            key = str(label) if isinstance(label, Name) else canonical(label)
            added.setdefault(folded(key), key)
    if not added:
        return classes
    names = dict(zip(classes.ids, classes.names, strict=True))
    ids = in_id_order({*added.values(), *names})
    return replace(classes, ids=ids, names=[names.get(label, str(label)) for label in ids])


def _with_unlisted(classes: Classes, labels: list[Any]) -> Classes:
    """They are matched, since a later batch or another shard may yet label them."""
    grown = extended(classes, labels)
    if grown is classes:
        return classes
    return replace(grown, unlisted=tuple(in_id_order({*grown.ids} - {*classes.ids})))


def _has_names(labels: Labels, truth: Header, classes: Classes) -> bool:
    """Names may be digits, as on house numbers. Then they differ from the ids, or are stated to be names."""
    is_spelled_id = classes.names == list(map(str, classes.ids)) and str not in map(
        type, classes.ids
    )
    if not is_spelled_id and (
        any(map(is_name, classes.names))
        or list(map(canonical, classes.names)) != list(map(canonical, classes.ids))
    ):
        return True
    lists = [names.names for names in (labels.own, labels.supplied) if names]
    if truth.names_classes and any(not any(map(is_name, names)) for names in lists):
        return True
    return truth.labels_are == "names" and any(
        not is_name(name) for names in lists for name in names
    )


def _as_one_class(labels: Labels, truths: Truths, options: InputOptions) -> list[Any]:
    """One side has no classes, so the other may use only one."""
    ids = truths.classes.ids
    used = [ids[label] for label in np.unique(truths.label[~truths.crowd]).tolist()] or ids[:1]
    for side, classes in ("the ground truth", used), (labels.source, labels.written):
        if len(classes) > 1 and not options.protocol.class_agnostic:
            raise InputError(
                f"{side} has the classes {show_some(classes)}, but the other side has no classes.\n"
                "Add a class column, or pass --class-agnostic."
            )
    return [used[0] if used else label for label in labels.written]


def _numbers_settled(
    labels: Labels, meant: list[Any], classes: Classes, remarks: Remarks
) -> list[Any]:
    """Where classes are named by digits, the labels that are numbers are all ids or all names."""
    if all(map(is_name, classes.names)):
        return meant
    numbers = [x for x in meant if not isinstance(x, Name) and isinstance(canonical(x), int)]
    names = {x: Name(x if isinstance(x, str) else str(x)) for x in numbers}
    as_ids, as_names = (places_of(x, classes) for x in (numbers, list(names.values())))
    fit_ids, fit_names = (len(numbers) - places.count(NOT_FOUND) for places in (as_ids, as_names))
    are_names = {"names": fit_names > 0, "ids": not fit_ids}.get(labels.are, fit_names > fit_ids)
    torn = (
        x
        for x, *ways in zip(numbers, as_ids, as_names, strict=True)
        if min(ways) >= 0 and ways[0] != ways[1]
    )
    if labels.are == "either" and (example := next(torn, None)) is not None:
        remarks.warnings.append(
            f"{labels.source}: the class {show(example)} is the id of one class and the name of "
            f"another. Such labels are taken as {'names' if are_names else 'ids'}. To settle it, "
            "call a table's column class_id or class_name, or pass --names."
        )
    return [names.get(x, x) for x in meant] if are_names and fit_names else meant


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


def _check(
    labels: Labels,
    meant: list[Any],
    truth: Header,
    classes: Classes,
    options: InputOptions,
    remarks: Remarks,
    *,
    mapped: bool,
) -> None:
    if options.class_map is not None and not class_maps.is_arithmetic(options.class_map):
        keys, used = class_maps.table_of(options.class_map), {*labels.written, *labels.names}
        if used and keys and not {*map(folded, keys)} & {folded(canonical(x)) for x in used}:
            remarks.warnings.append(
                f"the class map has no effect: it lists {show_some(list(keys), 3)}, but "
                f"{labels.source} has {show_some(labels.names, 3)}. Put the detections' class first "
                "in each pair, and give numbered classes their names."
            )
    shared = {name for name, count in Counter(classes.names).items() if count > 1}
    for label, place in zip(meant, places_of(meant, classes) if shared else [], strict=False):
        if place == NOT_FOUND and label in shared and label not in ("N/A", ""):
            raise InputError(
                f"{labels.source}: {show(label)} is the name of several of the ground truth's classes.\n"
                "Give the detections' classes by id, or rename those classes."
            )
    if truth.lists_every_class or not options.protocol.class_agnostic:
        _check_comparable(
            labels,
            meant,
            classes,
            remarks,
            mapped=mapped,
            names_flag=options.advice("--names FILE"),
        )


def _check_comparable(
    labels: Labels,
    meant: list[Any],
    classes: Classes,
    remarks: Remarks,
    *,
    mapped: bool,
    names_flag: str,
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
                + (
                    f"Pass {names_flag}, with the class names one per line, in the order of their numbers."
                    if names_flag
                    else "Give both as numbers or both as names."
                )
            )
    by_id = named and not (mapped or has_no_numbers or labels.shares_names(classes))
    if by_id and labels.own and any(map(is_real_name, labels.own.names)):
        remarks.warnings.append(
            f"{labels.source} shares no class name with the ground truth (it has "
            f"{show(labels.own.names[0])}), so classes are joined by id. If that is wrong, pass "
            "--class-map with a file."
        )
