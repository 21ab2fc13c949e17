"""Finding each detection's image in the ground truth. docs/formats.md gives the rules in words."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from detmap.data import FRAME, GROUP, Images, Keys, in_id_order
from detmap.errors import InputError, show, show_some
from detmap.io import catalogs
from detmap.io.file_names import AMBIGUOUS, FileNames
from detmap.io.records import Header, Records
from detmap.support.dtypes import Bools, Indices
from detmap.support.spelling import NOT_FOUND, Lookup, canonical, folded, stem, without_extension


class Found(NamedTuple):
    places: list[int]  # per key: an image, NOT_FOUND or AMBIGUOUS
    by: str
    doubt: str = ""


class ImageJoin(NamedTuple):
    image: Indices  # per detection
    images: Images  # these grow if the ground truth cannot list them all
    by: str


class ImageFinder:
    def __init__(self, images: Images) -> None:
        self.images, self.by_id = images, Lookup.of_ids(images.ids)

    @cached_property
    def files(self) -> FileNames:
        return FileNames(self.images.names)

    def __call__(self, key: Any) -> int:
        """For a caller that has one key at a time. A number is then never a file's stem."""
        place = self.by_id(key)
        if isinstance(key, str) and (place == NOT_FOUND or key != self.images.ids[place]):
            named = self.files(key)
            if named >= 0 and (place == NOT_FOUND or stem(self.files.names[named]) == key):
                return named
        return place

    def by_keys(self, keys: list[Any]) -> Found:
        """Each key is an id, or else a file's name. Numbers are all ids or all stems."""
        ids = self.by_id.each(keys)
        if NOT_FOUND not in ids and keys == [self.images.ids[place] for place in ids]:
            return Found(ids, "id")
        named, moved = self.files.each(keys)
        is_number = [isinstance(canonical(key), int) for key in keys]
        numbers = [
            row
            for row, kept in zip(zip(keys, ids, named, strict=True), is_number, strict=True)
            if kept
        ]
        as_stems, doubt = self._are_stems(numbers)
        by_name = [
            as_stems if number else at == NOT_FOUND
            for at, number in zip(ids, is_number, strict=True)
        ]
        places = [
            pair[name] for pair, name in zip(zip(ids, named, strict=True), by_name, strict=True)
        ]
        by = "file name" if sum(by_name) > len(keys) / 2 else "id"
        return Found(places, by, doubt or _of_moves(moved))

    def _are_stems(self, numbers: list[tuple[Any, int, int]]) -> tuple[bool, str]:
        """Each row is a number, its image as an id, and its image as a stem."""
        only_ids = sum(named < 0 <= place for _, place, named in numbers)
        only_stems = sum(place < 0 <= named for _, place, named in numbers)
        torn = [row for row in numbers if min(row[1:]) >= 0 and row[1] != row[2]]
        if not torn:
            return only_stems > only_ids, ""
        names = self.files.names
        padded = all(key == stem(names[named]) != str(canonical(key)) for key, _, named in torn)
        # One unknown id is an odd record, and no reason to read the others another way.
        as_stems = only_stems >= only_ids if padded else only_stems > max(2 * only_ids, 1)
        if not (as_stems or only_stems):
            return False, ""
        key, place, named = torn[0]
        return as_stems, (
            f"gives images by numbers that fit two ways: {show(key)} is the id of "
            f"{show(names[place])} and the stem of {show(names[named])}. They are taken as "
            f"{'stems' if as_stems else 'ids'}. To settle it, give each detection its file_name."
        )

    def by_names(self, keys: list[Any], names: list[Any]) -> Found:
        """File names outrank ids, since two files may number the same images differently."""
        places, moved = self.files.each(names)
        if min(places, default=-1) >= 0 and any(d.get("file_name") for d in self.images.details):
            return Found(places, "file name", _of_moves(moved))
        ids, known = self.by_id.each(keys), self.files.names
        if min(places, default=0) < 0:
            former = FileNames([str(d.get("former_file_name", "")) for d in self.images.details])
            for at in (at for at, place in enumerate(places) if place < 0):
                name, by_id = names[at], ids[at]
                # An id settles a name that fits several, unless it merely repeats that name.
                settles = (
                    by_id >= 0
                    and places[at] == AMBIGUOUS
                    and by_id in self.files.fitting(str(name))
                )
                settles = settles and (
                    name == known[by_id] or canonical(stem(name)) != canonical(keys[at])
                )
                if name is None or settles:
                    places[at] = by_id
                elif places[at] == NOT_FOUND:
                    places[at] = max(former(name), NOT_FOUND)
        found, named = len(places) - places.count(NOT_FOUND), any(self.images.file_names)
        if (0 if named and found else len(ids) - ids.count(NOT_FOUND)) <= found:
            return Found(places, "file name", _of_moves(moved))
        doubt = (
            f"shares no file name with the ground truth (it has {show(names[0])}), so images are "
            "joined by id. Check that both files cover the same images."
        )
        return Found(ids, "id", doubt if named else "")


def _of_moves(moved: dict[str, str]) -> str:
    return "".join(
        f"has the folder {show(ours)} where the ground truth has {show(theirs)}. Their images are "
        "joined by file name. If they are different images, check that both cover the same split."
        for ours, theirs in list(moved.items())[:1]
    )


def join_images(found: Records, images: Images, truth: Header) -> ImageJoin:
    finder, names = ImageFinder(images), _file_names(found)
    if found.group is not None:
        keys, (places, by, doubt) = _by_group(found, names, finder)
    elif names is None:
        keys, (places, by, doubt) = found.image, finder.by_keys(found.image.values)
    else:
        ids, keys = found.image.values, names
        if len(ids) != len(names.values) or not np.array_equal(names.codes, found.image.codes):
            pairs = Keys.of_rows(found.image, names)
            ids, keys = (
                [key for key, _ in pairs.values],
                Keys(pairs.codes, [n for _, n in pairs.values]),
            )
        places, by, doubt = finder.by_names(ids, keys.values)
        keys = Keys(keys.codes, ids) if by == "id" else keys
    if found.group is None and (by == "file name" or isinstance(next(iter(images.ids), 0), str)):
        places = _without_namesakes(found, keys, places, finder)
    if doubt:
        found.warnings.append(f"{found.source} {doubt}")
    if NOT_FOUND in places and truth.format in ("mot", "visdrone"):
        _refuse_frame_zero(found, keys.spread(places) == NOT_FOUND, truth.source)
    if NOT_FOUND in places and not truth.lists_every_image and max(places) >= 0:
        images, places = _with_background(found, keys, places, images, truth.source)
    image = keys.spread(places)
    if min(places, default=0) < 0:
        _refuse(found, keys, image, finder, by, doubt)
        image = np.maximum(image, NOT_FOUND)
    return ImageJoin(image, images, by)


def _refuse_frame_zero(found: Records, unknown: Bools, truth: str) -> None:
    """It is no frame without objects, but a sign that every other frame is off by one."""
    is_zero = found.image.spread([canonical(stem(key)) == 0 for key in found.image.values]) == 1
    if (rows := unknown & is_zero).any():
        raise InputError(
            f"{found.locate(int(rows.argmax()))}: the frame is 0, but {truth} counts frames from 1.\n"
            "Add 1 to the frame of every detection."
        )


def _without_namesakes(
    found: Records, keys: Keys, places: list[int], finder: ImageFinder
) -> list[int]:
    """ultralytics drops every folder, so its `f.jpg` may be `night/f.jpg` too, if nothing else is."""
    names = finder.files.names
    if found.images is not None or any("/" in without_extension(key) for key in keys.values):
        return places
    taken = set(places)
    nested = {
        stem(name)
        for at, name in enumerate(names)
        if at not in taken and "/" in without_extension(name)
    }
    if not nested:
        return places
    # An id that is more than the name again says which is meant.
    pairs = Keys.of_rows(keys, found.image).values
    bare = {key for key, own_id in pairs if canonical(stem(own_id)) == canonical(stem(key))}
    return [
        AMBIGUOUS if place >= 0 and key in bare and stem(key) in nested else place
        for key, place in zip(keys.values, places, strict=True)
    ]


def _refuse(
    found: Records, keys: Keys, image: Indices, finder: ImageFinder, by: str, doubt: str
) -> None:
    what = "image_id" if by == "id" and found.format in ("coco", "columns") else "image"
    remedy = "Check that both files cover the same split"
    found.refuse(
        image == NOT_FOUND,
        lambda row: f"{what} {show(keys.at(row))} is not in the ground truth",
        f"The file {doubt} {remedy}" if doubt else remedy,
    )

    def problem(row: int) -> str:
        fitting = [finder.files.names[at] for at in finder.files.fitting(str(keys.at(row)))]
        if len(fitting) == 1 and "/" not in without_extension(keys.at(row)):
            fitting = [name for name in finder.files.names if stem(name) == stem(fitting[0])]
        if len(fitting) > 1:
            return f"image {show(keys.at(row))} fits several of the ground truth's: {show_some(fitting, 3)}"
        return f"image {show(keys.at(row))} and another both fit the ground truth's {show_some(fitting)}"

    remedy = "Give each image a name of its own, or its folder or video on both sides"
    found.refuse(image == AMBIGUOUS, problem, remedy)


def _file_names(found: Records) -> Keys | None:
    """The detections' file names, from each record or from their own list of images."""
    if found.images is not None and len(found):
        listed = catalogs.images_of(found)
        places = Lookup.of_ids(listed.ids).each(found.image.values)
        names = [*listed.file_names, None]
        if any(names[place] is not None for place in places):
            # Its ids may be its own, so one that it does not list cannot be trusted.
            found.refuse(
                found.image.spread(places) == NOT_FOUND,
                lambda row: (
                    f"image_id {show(found.image.at(row))} is not among its own file's images"
                ),
                "Add the image to that list",
            )
            return Keys(found.image.codes, [names[place] for place in places])
    return found.file_name


def _by_group(found: Records, names: Keys | None, finder: ImageFinder) -> tuple[Keys, Found]:
    """Frame 1 of one video is not frame 1 of another. Each group is joined on its own."""
    assert found.group is not None
    rows, images = Keys.of_rows(found.group, found.image, names or found.image), finder.images
    groups, ids, files = (
        (list(column) for column in zip(*rows.values, strict=True)) if len(found) else ([], [], [])
    )
    paths = Keys(rows.codes, [f"{group}/{name}" for group, name in zip(groups, files, strict=True)])
    if not any(GROUP in details for details in images.details):
        if len(set(files)) < len(set(paths.values)):  # then the groups must be its folders
            return paths, Found(finder.files.each(paths.values)[0], "group and file name")
        plain = finder.by_keys(ids) if names is None else finder.by_names(ids, files)
        return Keys(rows.codes, files), plain

    members, wanted = defaultdict(list), defaultdict(list)
    for place, details in enumerate(images.details):
        members[canonical(folded(details.get(GROUP)))].append(place)
    for at, group in enumerate(groups):
        wanted[canonical(folded(group))].append(at)
    places, part = [NOT_FOUND] * len(groups), Found([], "id")
    for group, asked in wanted.items():
        listed = [images.details[place] for place in members[group]]
        inner = ImageFinder(Images([d[FRAME] for d in listed], listed))
        keys = [ids[at] for at in asked]
        part = (
            inner.by_keys(keys)
            if names is None
            else inner.by_names(keys, [files[at] for at in asked])
        )
        for at, place in zip(asked, part.places, strict=True):
            places[at] = place if place < 0 else members[group][place]
    return paths, Found(places, f"group and {part.by}", part.doubt)


def _as_ids(keys: list[Any], ids: list[Any]) -> list[Any]:
    """Among numbered images, a new one gets its number too, so that ties keep their order."""
    if set(map(type, ids)) != {int}:
        return keys
    numbers = [canonical(stem(key)) if isinstance(key, str) else key for key in keys]
    uses = Counter([*numbers, *ids])
    return [
        number if isinstance(number, int) and uses[number] == 1 else canonical(key)
        for key, number in zip(keys, numbers, strict=True)
    ]


def _with_background(
    found: Records, keys: Keys, places: list[int], images: Images, truth: str
) -> tuple[Images, list[int]]:
    """A table of boxes cannot list an image without objects, so take unknown ones as such."""
    joined = [
        images.ids[place] if place >= 0 else key
        for key, place in zip(_as_ids(keys.values, images.ids), places, strict=True)
    ]
    details = dict(zip(images.ids, images.details, strict=True))
    unknown = (key for key, place in zip(joined, places, strict=True) if place == NOT_FOUND)
    added = dict.fromkeys(key for key in unknown if key is not None and key not in details)
    if not added:
        return images, places
    found.warnings.append(
        f"{truth} has no boxes on {len(added):,} of the detected images, such as "
        f"{show(next(iter(added)))}, and no list of images. They are scored as images with no "
        "objects. To confirm that, list them in the ground truth or pass --images."
    )
    ids = in_id_order({*images.ids, *added})
    position = {image: place for place, image in enumerate(ids)}
    places = [
        position[key] if place >= 0 or (place == NOT_FOUND and key in added) else place
        for key, place in zip(joined, places, strict=True)
    ]
    return Images(ids, [details.get(image, {}) for image in ids]), places
