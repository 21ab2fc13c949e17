"""Checking the rules whose values are numbers, lists or conditions, and giving each one form."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

from detmap.errors import InputError, show
from detmap.protocols.kinds import EXTRA_METRICS, as_extra
from detmap.support.checks import check_share

MAX_THRESHOLDS = 1000
SHORT_AREAS = {"small": "s", "medium": "m", "large": "l"}  # as in APs, where others give AP_NAME
MAX_AREA_RANGES = 64  # each needs a bit of one flag word
NO_LIMIT = 2**31 - 1
# What a reader can say of labels, under any protocol: a field of objects, and a mark on images.
DISTRACTOR = "distractor"
UNLABELLED = "never_labelled"


def _listed(values: Any) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def _is_number(value: object) -> bool:
    return isinstance(value, float | int | Real) and not isinstance(value, bool)


def _thresholds(given: Any) -> tuple[float, ...]:
    values = _listed(given)
    for value in values:
        if not (_is_number(value) and 0 <= value <= 1):
            raise InputError(f"IoU threshold {show(value)} is not from 0 to 1. Write 50% as 0.5.")
    if not 1 <= len(values) <= MAX_THRESHOLDS:
        raise InputError(f"{len(values)} IoU thresholds were given. Give 1 to {MAX_THRESHOLDS}.")
    if len(set(values)) < len(values):
        raise InputError(f"the IoU thresholds {show(values)} repeat a value. Give each once.")
    return tuple(sorted(map(float, values)))


def _limits(given: Any) -> tuple[int, ...]:
    values = _listed(given)
    for value in values:
        if not (_is_number(value) and 1 <= value <= NO_LIMIT and value == int(value)):
            raise InputError(
                f"detection limit {show(value)} is not usable. Give a whole number from 1 to "
                f"{NO_LIMIT}."
            )
    return tuple(sorted(set(map(int, values))))


def _sigmas(given: Any) -> tuple[float, ...]:
    values = _listed(given)
    if not values or not all(_is_number(value) and 1e-100 < value < 1e100 for value in values):
        raise InputError(f"sigmas is {show(values)}. Give a number above 0 for each keypoint.")
    return tuple(map(float, values))


def _ranges(given: Any) -> tuple[tuple[str, float, float], ...]:
    ranges = []
    for entry in _listed(given):
        parts = _listed(entry)
        name, low, high = parts if len(parts) == 3 else _listed([None] * 3)
        high = math.inf if high is None else high
        if not (
            isinstance(name, str) and _is_number(low) and _is_number(high) and 0 <= low <= high
        ):
            raise InputError(f"area range {show(entry)} is not usable. Give (name, low, high).")
        ranges.append((name, float(low), float(high)))
    if not 1 <= len({name for name, _, _ in ranges}) == len(ranges) <= MAX_AREA_RANGES:
        raise InputError(f"give 1 to {MAX_AREA_RANGES} area ranges, each with its own name.")
    return tuple(ranges)


def _rates(given: Any) -> tuple[float, ...]:
    values = _listed(given)
    if not values or not all(_is_number(value) and 0 <= value < math.inf for value in values):
        raise InputError(f"fp_rates is {show(values)}. Give numbers of false positives per image.")
    return tuple(sorted(map(float, values)))


def _metrics(given: Any) -> tuple[str, ...]:
    words = (word.strip() for name in _listed(given) for word in str(name).split(","))
    names = set()
    for word in filter(None, words):
        if (name := as_extra(word)) is None:
            raise InputError(
                f"a metric is {show(word)}. Choose from {', '.join(EXTRA_METRICS)}, or give a rate "
                "at a target, as in recall@P0.9 or precision@R0.8."
            )
        names.add(name)
    return *(name for name in EXTRA_METRICS if name in names), *sorted(names - {*EXTRA_METRICS})


def _radius(given: Any) -> float:
    if not (_is_number(given) and 0 < given <= 1e15):
        raise InputError(f"radius is {show(given)}. Give a distance in pixels, above 0.")
    return float(given)


def _tile_nms(given: Any) -> float:
    check_share(given, "tile_nms")
    return float(given)


def _condition(given: Any) -> str | None:
    from detmap.protocols.conditions import checked

    return checked(given, "a condition")


def _subsets(given: Any) -> tuple[Any, ...]:
    from detmap.protocols.conditions import subsets_of

    return subsets_of([given] if isinstance(given, dict) else _listed(given))


TIDIERS: dict[str, Callable[[Any], Any]] = {
    "iou_thresholds": _thresholds,
    "max_detections": _limits,
    "max_per_image": lambda limit: _limits([limit])[0],
    "max_per_class": lambda limit: _limits([limit])[0],
    "area_ranges": _ranges,
    "sigmas": _sigmas,
    "fp_rates": _rates,
    "metrics": _metrics,
    "tile_nms": _tile_nms,
    "radius": _radius,
    "subsets": _subsets,
    **dict.fromkeys(["ignore", "regions", "drop_objects", "drop_detections"], _condition),
}
