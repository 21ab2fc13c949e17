"""From Label Studio's tasks to their images, each with the regions that are to be scored."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote

from detmap.errors import InputError, show, show_some
from detmap.io.records import Role
from detmap.support.scalars import number
from detmap.support.spelling import IMAGE_SUFFIXES, stem

Region = dict[str, Any]  # a result's fields, with those of its `value`

_STORED = re.compile(r"^/data/(upload/(\d+/)?([0-9a-f]{8}-)?|local-files/?\?d=)|^\w+://[^/]*/|\?.*")
_SHAPE_KEYS = "x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points"
_REPEATED = re.compile(r"_(\d{1,9})$")  # a Repeater numbers its tags, as in page_0
_DRAWN = {"x", "points", "rle", "sequence"}


class Picture(NamedTuple):
    place: str  # how messages name its task
    name: str
    size: tuple[float, float]  # NaN where it is not stated
    regions: list[Region]
    versions: int  # how many annotations or predictions were there to choose from

    @property
    def is_sized(self) -> bool:
        return all(0 < side < math.inf for side in self.size)


def pictures_of(tasks: list[Any], source: str, role: Role) -> list[Picture]:
    chosen: dict[Any, tuple[str, Any, list[Any]]] = {}
    for count, task in enumerate(tasks, start=1):
        place = f"{source}, task {count}"
        with _as_task(task, place):
            # JSON-MIN repeats a task for each of its annotations.
            key = (task.get("id"), *_files_in(task).values()) if "annotation_id" in task else count
            chosen.setdefault(key, (place, task, []))[2].extend(_versions(task, role))
    regions = {}
    for place, task, versions in chosen.values():
        with _as_task(task, place):
            regions[place] = _regions_in(versions[-1]) if versions else []
    targets = {str(region.get("to_name")) for own in regions.values() for region in own}
    pictures: list[Picture] = []
    for place, task, versions in chosen.values():
        with _as_task(task, place):
            data = task.get("data", task)
            for name, own in _by_file(_files_in(data, targets), regions[place], place).items():
                pictures.append(Picture(place, name, _size_of(own, data), own, len(versions)))
    return pictures


@contextmanager
def _as_task(task: Any, place: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, IndexError) as error:
        raise InputError(
            f"{place}: {show(task)} is not a Label Studio task ({error!r}).\nExport it again, as JSON."
        ) from error


def _versions(task: Any, role: Role) -> list[Any]:
    """Each annotator's or each model's work. One that is marked as ground truth stands alone."""
    if "data" not in task:  # JSON-MIN
        results = [
            {"value": value, "from_name": tag}
            for tag, values in task.items()
            if isinstance(values, list)
            for value in values
            if isinstance(value, Mapping) and value.keys() & _DRAWN
        ]
        is_labelled = results or task.get("annotation_id", 1) not in (None, "")
        return [{"result": results}] if is_labelled and not task.get("was_cancelled") else []
    if role == "detection":
        return list(task.get("predictions") or [])
    given = task.get("annotations") or task.get("completions") or []
    done = [own for own in given if not (own.get("was_cancelled") or own.get("skipped"))]
    return [own for own in done if own.get("ground_truth")] or done


def _regions_in(version: Any) -> list[Region]:
    """A region comes once for each tag that describes it: under its id, or else with its shape."""
    regions: list[Region] = []
    namesakes: dict[str, list[tuple[Region, set[Any]]]] = {}
    for result in version.get("result") or []:
        entry = {**result, **(result.get("value") or {})}
        if not entry.keys() & _DRAWN:
            continue
        telling = ["id"] if entry.get("id") is not None else _SHAPE_KEYS
        key = repr([entry.get(name) for name in ("to_name", "item_index", *telling)])
        tag = entry.get("from_name"), entry.get("type")
        earlier = namesakes.setdefault(key, [])
        # One tag describes a region once, so a second time it is another region.
        region, tags = next((pair for pair in earlier if tag not in pair[1]), ({}, set()))
        if not tags:
            earlier.append((region, tags))
            regions.append(region)
        tags.add(tag)
        region |= {name: v for name, v in entry.items() if region.get(name) in (None, [])}
    for region in regions:
        if region.get("score") is None:
            region["score"] = version.get("score")
    return regions


def _files_in(data: Any, targets: Collection[str] = ()) -> dict[tuple[str, int | None], str]:
    """The images, by their key and their place in its list. Failing any sign, the first text is one."""
    texts = {
        (key, at): unquote(_STORED.sub("", text))
        for key, value in data.items()
        for at, item in (enumerate(value) if isinstance(value, list) else [(None, value)])
        if isinstance(text := item.get("url") if isinstance(item, Mapping) else item, str)
    }
    # An image that no region of the whole export points at is only shown, and not labelled.
    targeted = {key: text for key, text in texts.items() if key[0] in targets}
    files = {key: text for key, text in texts.items() if text.lower().endswith(IMAGE_SUFFIXES)}
    named = {key: text for key, text in texts.items() if key[0] == "image"}
    return targeted or files or named or dict([*texts.items()][:1])


def _by_file(
    files: dict[tuple[str, int | None], str], regions: list[Region], place: str
) -> dict[str, list[Region]]:
    if not files:
        raise InputError(f"{place} names no image in its data.\nGive each task an image's path.")
    names = list(files.values())
    is_list = len({key for key, _ in files}) == 1
    if len(set(names)) == 1 or (not is_list and _are_one_file(names)):
        return {names[0]: regions}
    by_file: dict[str, list[Region]] = {name: [] for name in names}
    for region in regions:
        key = next(iter(files))[0] if is_list else region.get("to_name")
        repeated = _REPEATED.search(str(region.get("to_name"))) if is_list else None
        index = region.get("item_index", repeated and int(repeated[1]))
        if (name := files.get((str(key), index))) is None:
            raise InputError(
                f"{place} has several images ({show_some(names, 3)}), and a region's to_name, "
                f"{show(region.get('to_name'))}, is the key of none.\n"
                "Export it as JSON, with each Image tag named as its key in the task's data."
            )
        by_file[name].append(region)
    return by_file


def _are_one_file(names: list[str]) -> bool:
    """As when a task has an image's address, and its bare name too."""
    return len(set(map(stem, names))) == 1 and len({name for name in names if "/" in name}) <= 1


def _size_of(regions: list[Region], data: Any) -> tuple[float, float]:
    stated = [(own.get("original_width"), own.get("original_height")) for own in regions]
    stated.append((data.get("width"), data.get("height")))
    sizes = ((number(width), number(height)) for width, height in stated)
    return next((size for size in sizes if size[0] > 0 and size[1] > 0), (math.nan, math.nan))
