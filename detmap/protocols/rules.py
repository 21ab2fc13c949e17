"""The rules that make up a protocol."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from detmap.ap.envelope import Interpolation
from detmap.errors import InputError, show
from detmap.geometry.boxes import Arithmetic
from detmap.geometry.spec import GEOMETRIES, GeometrySpec, spec_of
from detmap.support.checks import check_choice

Treatment = Literal["ignored", "dropped", "counted"]
Crowds = Literal["region", "group", Treatment]
Labels = Literal["complete", "federated"]
Empty = Literal["counted", "dropped", "detections-dropped"]
BadLabels = Literal["counted", "dropped"]
RotatedOverlap = Literal["polygon", "probiou"]
MaskOverlap = Literal["full", "reduced", "reduced-labels"]
OksArea = Literal["stated", "box"]
DefaultSigmas = Literal["coco", "ultralytics"]
Unlabelled = Literal["ignored", "counted"]
NegativeSizes = Literal["refused", "scored"]
Matcher = Literal["greedy", "best-first"]
Ties = Literal["later", "earlier"]
Averaged = Literal["with-objects", "all"]
Summary = Literal["coco", "ultralytics", "voc", "lvis"]

MAX_THRESHOLDS = 1000
MAX_AREA_RANGES = 64  # each needs a bit of one flag word
NO_LIMIT = 2**31 - 1
MAX_INPUT_SIZE = 8192

_CHOICES: dict[str, Any] = {
    "crowds": Crowds,
    "difficult": Treatment,
    "iou_arithmetic": Arithmetic,
    "matcher": Matcher,
    "ties": Ties,
    "interpolation": Interpolation,
    "classes_averaged": Averaged,
    "summary": Summary,
    "labels": Labels,
    "empty_shapes": Empty,
    "bad_labels": BadLabels,
    "negative_sizes": NegativeSizes,
}
# These are None until a geometry that needs them fills them in.
_GEOMETRY_CHOICES: dict[str, Any] = {
    "rotated_overlap": RotatedOverlap,
    "mask_overlap": MaskOverlap,
    "oks_area": OksArea,
    "default_sigmas": DefaultSigmas,
    "without_keypoints": Unlabelled,
}
# What a release with none of these rules did, which is COCO's way.
GEOMETRY_RULES: dict[str, dict[str, Any]] = {
    "segm": {"mask_overlap": "full"},
    "keypoints": {"oks_area": "stated", "default_sigmas": "coco", "without_keypoints": "ignored"},
}


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """Every rule behind a number. The defaults are COCO's; docs/protocols.md explains each."""

    name: str
    iou_thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    max_detections: tuple[int, ...] = (1, 10, 100)
    area_ranges: tuple[tuple[str, float, float], ...] = (
        ("all", 0.0, 1e10),
        ("small", 0.0, 32.0**2),
        ("medium", 32.0**2, 96.0**2),
        ("large", 96.0**2, 1e10),
    )
    class_agnostic: bool = False
    crowds: Crowds = "region"
    difficult: Treatment = "counted"
    iou_arithmetic: Arithmetic = "float64"
    matcher: Matcher = "greedy"
    ties: Ties = "later"
    interpolation: Interpolation = "coco"
    classes_averaged: Averaged = "with-objects"
    summary: Summary = "coco"
    max_per_image: int | None = None
    labels: Labels = "complete"
    ignore_field: bool = False
    empty_shapes: Empty = "counted"
    bad_labels: BadLabels = "counted"
    negative_sizes: NegativeSizes = "refused"
    geometry: str = "bbox"
    sigmas: tuple[float, ...] | None = None
    rotated_overlap: RotatedOverlap | None = None
    mask_overlap: MaskOverlap | None = None
    input_size: int = 640  # the model's, to which masks are scaled before they are reduced
    oks_area: OksArea | None = None
    default_sigmas: DefaultSigmas | None = None
    without_keypoints: Unlabelled | None = None

    # Checked by hand: importing pydantic would slow every run.
    def __post_init__(self) -> None:
        for rule, choices in _CHOICES.items():
            check_choice(getattr(self, rule), choices.__args__, rule)
        check_choice(self.geometry, GEOMETRIES, "geometry")
        if not isinstance(self.name, str):
            raise InputError("a protocol's name must be text.")
        for rule in "class_agnostic", "ignore_field":
            if not isinstance(getattr(self, rule), bool):
                raise InputError(f"{rule} is {show(getattr(self, rule))}. Give True or False.")
        for rule, choices in _GEOMETRY_CHOICES.items():
            if getattr(self, rule) is not None:
                check_choice(getattr(self, rule), choices.__args__, rule)
        if type(self.input_size) is not int or not 32 <= self.input_size <= MAX_INPUT_SIZE:
            raise InputError(
                f"input_size is {show(self.input_size)}. Give the model's imgsz, from 32 to "
                f"{MAX_INPUT_SIZE}."
            )
        if self.max_per_image is not None:
            object.__setattr__(self, "max_per_image", *_limits([self.max_per_image]))
        if self.sigmas is not None:
            object.__setattr__(self, "sigmas", _sigmas(self.sigmas))
        object.__setattr__(self, "iou_thresholds", _thresholds(self.iou_thresholds))
        object.__setattr__(self, "max_detections", _limits(self.max_detections))
        object.__setattr__(self, "area_ranges", _ranges(self.area_ranges))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(with_later_rules(state))

    def replace(self, **rules: Any) -> Protocol:
        """Derive a protocol that differs in the given rules."""
        for rule in rules:
            check_choice(rule, self.__dataclass_fields__, "a rule's name")
        is_new = any(value is not getattr(self, rule) for rule, value in rules.items())
        return replace(self, **rules) if is_new else self

    @property
    def _limit(self) -> int:
        return self.max_detections[-1] if self.max_detections else NO_LIMIT

    @property
    def _headline_limit(self) -> int | None:
        return self.max_detections[-1] if self.max_detections else self.max_per_image

    @property
    def _spec(self) -> GeometrySpec:
        return spec_of(self.geometry)

    @property
    def _epsilon(self) -> float:
        """What the reference adds below the line of each precision."""
        return float(np.spacing(1)) if self.interpolation == "coco" else 0.0

    def _position(self, iou: float) -> int | None:
        """Find a threshold as typed: linspace holds 0.8999999999999999 for 0.9."""
        near = (at for at, own in enumerate(self.iou_thresholds) if abs(own - iou) < 1e-9)
        return next(near, None)

    def _settings(self) -> dict[str, Any]:
        """The rules as JSON holds them."""
        settings = {rule.name: getattr(self, rule.name) for rule in fields(self)}
        del settings["name"]
        return settings | {
            "iou_thresholds": list(self.iou_thresholds),
            "max_detections": list(self.max_detections),
            "sigmas": self.sigmas and list(self.sigmas),
            "area_ranges": [
                [name, low, high if math.isfinite(high) else None]
                for name, low, high in self.area_ranges
            ],
        }


def with_later_rules(stored: dict[str, Any]) -> dict[str, Any]:
    """Fill in the rules that an earlier release did not store, as that release worked."""
    bad_labels = "dropped" if stored.get("summary") == "ultralytics" else "counted"
    of_geometry = GEOMETRY_RULES.get(str(stored.get("geometry")), {})
    return {"bad_labels": bad_labels} | of_geometry | stored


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
