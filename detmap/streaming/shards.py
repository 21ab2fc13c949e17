"""`Matches` that know their images well enough to be merged with others."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detmap.data import Classes, Detections, Id, Images, Remarks, Truths, in_id_order
from detmap.errors import InputError, show
from detmap.io.join.classes import is_real_name
from detmap.kernels import grouping
from detmap.kernels.fingerprints import add_fingerprints
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.support.dtypes import Array, Bools, Floats, Floats2D, Indices, Ints, Words
from detmap.support.spelling import folded

PER_IMAGE = "truth_hashes", "detection_hashes", "fed"


@dataclass(frozen=True, eq=False, repr=False)
class Shard:
    matches: Matches
    # Per image: hashes of its objects and its detections, and whether the model is known to have
    # seen it. An image that was not fed gives way to the same image in another shard.
    truth_hashes: Words
    detection_hashes: Words
    fed: Bools
    identified: bool  # False if the images were only counted, so that no two are ever the same
    remarks: Remarks

    @classmethod
    def of(
        cls, truths: Truths, detections: Detections, matches: Matches, remarks: Remarks
    ) -> Shard:
        images, labels = len(truths.images), label_hashes(truths.classes.ids)
        found = fingerprints(
            images, detections.image, labels[detections.label], detections.boxes, detections.score
        )
        fed = np.bincount(detections.image, minlength=images) > 0
        return cls(matches, truth_fingerprints(truths), found, fed, True, remarks)

    def of_images(self, wanted: Bools) -> Shard:
        columns: dict[str, Any] = {name: getattr(self, name)[wanted] for name in PER_IMAGE}
        return replace(self, matches=self.matches.of_images(wanted), **columns)


def label_hashes(ids: Sequence[Id]) -> Ints:
    small = (
        key if isinstance(key, int) and abs(key) < 2**63 else zlib.crc32(ascii(key).encode())
        for key in ids
    )
    return np.fromiter(small, np.int64, len(ids))


def fingerprints(
    images: int, image: Indices, labels: Ints, boxes: Floats2D, values: Floats
) -> Words:
    hashes = np.zeros(images, np.uint64)
    add_fingerprints(image, labels, boxes, values, hashes)
    return hashes


def marked(labels: Ints, crowd: Bools, difficult: Bools) -> Ints:
    return np.asarray(labels * 4 + crowd * 2 + difficult, np.int64)


def truth_fingerprints(truths: Truths) -> Words:
    labels = marked(label_hashes(truths.classes.ids)[truths.label], truths.crowd, truths.difficult)
    return fingerprints(len(truths.images), truths.image, labels, truths.boxes, truths.area)


def clash(image: Id, what: str) -> InputError:
    return InputError(
        f"image {show(image)} came twice, with different {what}.\n"
        "Give each image its own id, and score one model's run at a time."
    )


def check_same_protocol(one: Protocol, other: Protocol) -> None:
    ours, theirs = one._settings(), other._settings()
    if differing := [rule for rule in ours if ours[rule] != theirs[rule]]:
        raise InputError(
            f"cannot merge matches made under different protocols: {one.name} and {other.name} "
            f"differ in {', '.join(differing)}.\n"
            "Score every part with the same protocol and options."
        )


def check_all_or_no_ids(identified: set[bool] | set[bool | None]) -> None:
    if len(identified) > 1:
        raise InputError(
            "some images have an image_id and some do not.\nGive every image one, or none."
        )


def merged(shards: Sequence[Shard]) -> Shard:
    """Join one or more shards. Identified images come out in id order, whatever the input's."""
    first, parts = shards[0].matches, [shard.matches for shard in shards]
    for part in parts[1:]:
        check_same_protocol(first.protocol, part.protocol)
    kinds = {shard.identified for shard in shards if len(shard.matches.images)}
    check_all_or_no_ids(kinds)
    per_image = [np.concatenate([getattr(s, name) for s in shards]) for name in PER_IMAGE]
    ids = [image for part in parts for image in part.images.ids]
    ids = list(range(len(ids))) if kinds == {False} else ids
    chosen = _one_of_each(ids, *per_image)
    details = [image for part in parts for image in part.images.details]
    images = Images([ids[at] for at in chosen], [details[at] for at in chosen])
    classes, label_places = _all_classes([part.classes for part in parts])

    # A repeated image goes to a group past the last, which is then cut off.
    places = np.full(len(ids), len(images), np.int32)
    places[chosen] = np.arange(len(images))
    image_places = np.split(places, np.cumsum([len(part.images) for part in parts])[:-1])
    columns: dict[str, Any] = {}
    optional = ["overlap"] if all(part.overlap is not None for part in parts) else []
    for prefix, names in (
        ("", ["record", "score", "rank", "partner", "hits", "ignored", *optional]),
        ("object_", ["record", "uncounted"]),
    ):
        joined = {
            name: np.concatenate([getattr(part, prefix + name) for part in parts], axis=-1)
            for name in names
        }
        for name, tables in ("image", image_places), ("label", label_places):
            renumbered = (
                grouping.take(table, getattr(part, prefix + name))
                for table, part in zip(tables, parts, strict=True)
            )
            joined[name] = np.concatenate(list(renumbered))
        columns |= {
            prefix + name: column for name, column in _by_image(joined, len(images)).items()
        }

    remarks = Remarks().followed_by(*(shard.remarks for shard in shards))
    truth_hashes, detection_hashes, fed = (column[chosen] for column in per_image)
    matches = replace(first, images=images, classes=classes, **columns)
    return Shard(matches, truth_hashes, detection_hashes, fed, kinds != {False}, remarks)


def _one_of_each(
    ids: list[Id], truth_hashes: Words, detection_hashes: Words, fed: Bools
) -> list[int]:
    chosen: dict[Id, int] = {}
    for at, image in enumerate(ids):
        earlier = chosen.setdefault(image, at)
        if earlier == at:
            continue
        if truth_hashes[earlier] != truth_hashes[at]:
            raise clash(image, "objects")
        if fed[earlier] and fed[at] and detection_hashes[earlier] != detection_hashes[at]:
            raise clash(image, "detections")
        chosen[image] = earlier if fed[earlier] else at
    return [chosen[image] for image in in_id_order(chosen)]


def _all_classes(lists: list[Classes]) -> tuple[Classes, list[Indices]]:
    """Also give each list's places in the whole. As within a part, spellings of a name are one class."""
    lists = _joined_by_name(lists)
    told_apart = any(len(set(map(folded, part.ids))) < len(part) for part in lists)
    key: Callable[[Id], Id] = (lambda label: label) if told_apart else folded
    found: dict[Id, tuple[Id, str]] = {}
    for label, name in dict.fromkeys(
        pair for part in lists for pair in zip(part.ids, part.names, strict=True)
    ):
        first, known = found.setdefault(key(label), (label, name))
        if known == str(first) and name != str(label):
            found[key(label)] = first, name
        elif name not in (known, str(label)):
            one, other = map(show, sorted([known, name]))
            raise InputError(
                f"class {show(label)} is {one} in one part and {other} in another.\n"
                "Number classes alike."
            )
    names = dict(found.values())
    ids, frequency = in_id_order(names), dict(pair for part in lists for pair in part.frequency)
    position = {key(label): place for place, label in enumerate(ids)}
    places = [np.array([position[key(label)] for label in part.ids], np.int32) for part in lists]
    listed = {key(label) for part in lists for label in {*part.ids} - {*part.unlisted}}
    unlisted = tuple(label for label in ids if key(label) not in listed)
    whole = Classes(ids, [names[label] for label in ids], tuple(frequency.items()), (), unlisted)
    return whole, places


def _joined_by_name(lists: list[Classes]) -> list[Classes]:
    """A class that one part only detected, under a name, may be one that another part labels."""
    if not any(part.unlisted for part in lists):
        return lists
    labelled = {
        label: name
        for part in lists
        for label, name in zip(part.ids, part.names, strict=True)
        if label not in part.unlisted
    }
    by_name = {folded(name): label for label, name in labelled.items() if is_real_name(name)}

    def renamed(part: Classes) -> Classes:
        ids = [*part.ids]
        names = [*part.names]
        places = [at for at, label in enumerate(ids) if label in part.unlisted]
        for at in places:
            if by_name and is_real_name(names[at]):
                ids[at] = by_name.get(folded(names[at]), names[at])
            names[at] = str(ids[at])
        return replace(part, ids=ids, names=names, unlisted=tuple(ids[at] for at in places))

    return list(map(renamed, lists)) if labelled else lists


def _by_image(columns: dict[str, Array], images: int) -> dict[str, Array]:
    image = columns["image"]
    if not len(image) or (image[-1] < images and (image[1:] >= image[:-1]).all()):
        return columns
    order, starts = grouping.group(image, images + 1)
    rows = order[: starts[images]]
    return {
        name: grouping.take(column, rows)
        if column.ndim == 1
        else np.array([grouping.take(word, rows) for word in column])
        for name, column in columns.items()
    }
