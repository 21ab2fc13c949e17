"""Which objects, detections or images meet a protocol's conditions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from detmap.data import POSITION, Detections, Images, Keys, Truths
from detmap.errors import InputError, show, show_some
from detmap.geometry.boxes import areas, as_xywh
from detmap.kernels import grouping
from detmap.protocols import Protocol
from detmap.protocols.conditions import IMAGE, Term, parse
from detmap.support.dtypes import Array, Bools, Floats
from detmap.support.fields import columns_of
from detmap.support.scalars import number
from detmap.support.spelling import canonical, folded

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_NO_VALUE = None, "", "none", "null", "nan"

Columns = dict[str, Callable[[], Array]]  # each is made only if it is asked for


def images_meeting(condition: str, images: Images) -> Bools:
    return _meeting(condition, _of_images(images), len(images), "image")


def images_in(area: int, protocol: Protocol, images: Images) -> Bools:
    """The images that an area range or a subset is scored on."""
    place = area - len(protocol.area_ranges)
    name = protocol.main_subset if place < 0 else protocol.subsets[place].name
    condition = next((subset.images for subset in protocol.subsets if subset.name == name), None)
    return images_meeting(condition, images) if condition else np.ones(len(images), bool)


def rows_meeting(condition: str, side: Truths | Detections, truths: Truths) -> Bools:
    """A field that the source states comes before the one of that name that is measured."""
    columns = _measured(side, truths)
    if IMAGE in condition:
        for name, column in _of_images(truths.images).items():
            columns[name] = lambda column=column: column()[side.image]  # type: ignore[misc]
    for name, stated in (getattr(side, "fields", None) or {}).items():
        own = columns.get(name)
        columns[name] = lambda s=stated, own=own: _filled(s[side.every_record()], own)  # type: ignore[misc]
    return _meeting(
        condition, columns, len(side), "object" if isinstance(side, Truths) else "detection"
    )


def _meeting(condition: str, columns: Columns, rows: int, noun: str) -> Bools:
    by_key = {name.lower(): column for name, column in columns.items()} | columns

    def holds(term: Term) -> Bools:
        column = by_key.get(term.field) or by_key.get(term.field.lower())
        if column is None and rows and not term.optional:
            raise InputError(
                f"no {noun} has the field {show(term.field)}, which the rule {show(condition)} "
                f"asks for. They have {show_some(sorted(columns), 40)}.\n"
                "Give ground truth that has it, or change the rule."
            )
        return (
            np.zeros(rows, bool) if column is None else _compared(term, column())
        ) ^ term.negated

    return np.asarray(
        np.any([np.all(list(map(holds, terms)), axis=0) for terms in parse(condition)], axis=0)
    )


def _compared(term: Term, column: Array) -> Bools:
    """A value that is missing meets no comparison."""
    if column.dtype != object:
        return _as_numbers(term, column.astype(np.float64))
    keys = Keys.of(column)
    texts = [None if value is None else str(value).strip().lower() for value in keys.values]
    numbers = np.array([_WORDS.get(text or "", number(text)) for text in texts], np.float64)
    is_word = np.isnan(numbers) & np.array([text not in _NO_VALUE for text in texts], bool)
    meets = _as_numbers(term, numbers)
    if term.operator in _ORDERS and is_word.any():
        raise InputError(
            f"{term.field} is {show(keys.values[is_word.argmax()])}, which cannot be compared with "
            f"{term.value}.\nGive it as a number, or compare with = or !=."
        )
    wanted = folded(canonical(term.value))
    same = np.array([folded(canonical(text or "")) == wanted for text in texts], bool)
    meets[is_word] = {"": np.ones_like(same), "=": same}.get(term.operator, ~same)[is_word]
    return np.asarray(meets[keys.codes])


def _as_numbers(term: Term, numbers: Floats) -> Bools:
    wanted = _WORDS.get(term.value.lower(), term.number) if term.operator else 0.0
    compare = (_ORDERS | {"=": operator.eq}).get(term.operator, operator.ne)
    return np.asarray(compare(numbers, wanted) & ~np.isnan(numbers))


def _filled(stated: Array, measured: Callable[[], Array] | None) -> Array:
    missing = np.equal(stated, np.array(None)) if stated.dtype == object else np.isnan(stated)
    return np.where(missing, measured(), stated) if measured and missing.any() else stated


def _of_images(images: Images) -> Columns:
    stated = columns_of(images.details)
    ids = np.array(images.ids, object)
    if POSITION not in stated and all(isinstance(key, int) for key in images.ids):
        stated[POSITION] = ids + 1  # batches have no list of images, so their ids count from 0
    return {IMAGE + name: column.view for name, column in (stated | {"id": ids}).items()}


def _measured(side: Any, truths: Truths) -> Columns:
    def box(first: int, *others: int) -> Callable[[], Array]:
        return lambda: as_xywh(side.boxes, side.box_format)[:, [first, *others]].sum(axis=1)

    def area() -> Array:
        return areas(side.boxes, side.box_format, side.area)

    def in_pixels(column: Callable[[], Array]) -> Callable[[], Array]:
        return column if truths.sized else _refuse_fractions

    sizes = {"left": box(0), "top": box(1), "width": box(2), "height": box(3)}
    sizes |= {"right": box(0, 2), "bottom": box(1, 3), "area": area}
    sizes["size"] = lambda: np.sqrt(np.maximum(area(), 0))
    columns = {name: in_pixels(column) for name, column in sizes.items()}
    columns["class"] = lambda: np.array(truths.classes.names, object)[side.label]
    columns["class_id"] = lambda: np.array(truths.classes.ids, object)[side.label]
    if isinstance(side, Truths):
        marked = np.zeros(len(side), bool) if side.marked is None else side.marked
        columns |= {
            "iscrowd": side.crowd.view,
            "difficult": side.difficult.view,
            "ignore": marked.view,
        }
    else:
        columns |= {
            "score": side.score.view,
            POSITION: lambda: _positions(side, len(truths.images)),
        }
    if hasattr(side.shapes, "points"):
        columns["visible_keypoints"] = lambda: (side.shapes.points[..., 2] > 0).sum(axis=1)
    return columns


def _positions(detections: Detections, images: int) -> Array:
    """Each one's place among its image's, in the file's order, from 1."""
    order, starts = grouping.group(detections.image, images)
    positions = np.empty(len(order), np.int64)
    positions[order] = np.arange(1, len(order) + 1) - starts[:-1].repeat(np.diff(starts))
    return positions


def _refuse_fractions() -> Array:
    raise InputError(
        "a rule measures boxes in pixels, but they are fractions of images whose sizes are not "
        "known.\nPass --images with the folder of the images."
    )
