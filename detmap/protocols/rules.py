"""The rules that make up a protocol."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from detmap.ap.envelope import Interpolation
from detmap.errors import InputError, show
from detmap.geometry.boxes import Arithmetic
from detmap.geometry.spec import GEOMETRIES, GeometrySpec, spec_of
from detmap.protocols.kinds import kind_named
from detmap.protocols.values import MAX_AREA_RANGES, NO_LIMIT, SHORT_AREAS, TIDIERS
from detmap.support.checks import check_choice

if TYPE_CHECKING:
    from detmap.protocols.conditions import Subset

Treatment = Literal["ignored", "dropped", "counted"]
Crowds = Literal["region", "group", Treatment]
Labels = Literal["complete", "federated"]
Empty = Literal["counted", "dropped", "detections-dropped"]
BadLabels = Literal["counted", "dropped"]
RotatedOverlap = Literal["polygon", "probiou"]
MaskOverlap = Literal["full", "boundary", "reduced", "reduced-labels"]
OksArea = Literal["stated", "box"]
DefaultSigmas = Literal["coco", "ultralytics"]
Unlabelled = Literal["ignored", "counted"]
MalformedShapes = Literal["refused", "scored", "expected"]
IgnoredObjects = Literal["ignored", "region", "counted-region"]
Order = Literal["score", "file"]
EmptyImages = Literal["counted", "skipped"]
DetectionSize = Literal["box", "shape"]
FpReading = Literal["last-within", "last-within-or-final", "first-reaching"]
Matcher = Literal["greedy", "best-first"]
Ties = Literal["later", "earlier"]
Averaged = Literal["with-objects", "all", "by-images"]
Summary = Literal["coco", "ultralytics", "voc", "lvis", "subsets", "visdrone", "crowdpose", "nwpu"]

MAX_INPUT_SIZE = 8192
CONDITIONS = "ignore", "regions", "drop_objects", "drop_detections"
_SWITCHES = "class_agnostic", "ignore_field", "strict_thresholds", "clip_to_image", "no_scores"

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
    "malformed_shapes": MalformedShapes,
    "ignored_objects": IgnoredObjects,
    "order": Order,
    "empty_images": EmptyImages,
    "detection_size": DetectionSize,
    "fp_reading": FpReading,
}
# These are None until a geometry that needs them fills them in.
_GEOMETRY_CHOICES: dict[str, Any] = {
    "rotated_overlap": RotatedOverlap,
    "mask_overlap": MaskOverlap,
    "oks_area": OksArea,
    "default_sigmas": DefaultSigmas,
    "without_keypoints": Unlabelled,
}
# COCO's way.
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
    malformed_shapes: MalformedShapes = "refused"
    geometry: str = "bbox"
    sigmas: tuple[float, ...] | None = None
    rotated_overlap: RotatedOverlap | None = None
    mask_overlap: MaskOverlap | None = None
    input_size: int = 640  # the model's, to which masks are scaled before they are reduced
    oks_area: OksArea | None = None
    default_sigmas: DefaultSigmas | None = None
    without_keypoints: Unlabelled | None = None
    radius: float | None = None

    ignore: str | None = None  # this and the next three are conditions
    regions: str | None = None
    drop_objects: str | None = None
    drop_detections: str | None = None
    ignored_objects: IgnoredObjects = "ignored"
    subsets: tuple[Subset, ...] = ()
    main_subset: str | None = None
    strict_thresholds: bool = False
    max_per_class: int | None = None
    order: Order = "score"
    empty_images: EmptyImages = "counted"
    clip_to_image: bool = False
    detection_size: DetectionSize = "box"
    tile_nms: float | None = None
    metrics: tuple[str, ...] = ()
    fp_rates: tuple[float, ...] = (0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0)
    fp_reading: FpReading = "last-within"
    headline: str = "AP"
    no_scores: bool = False

    # Checked by hand: importing pydantic would slow every run.
    def __post_init__(self) -> None:
        for rule, choices in _CHOICES.items():
            check_choice(getattr(self, rule), choices.__args__, rule)
        check_choice(self.geometry, GEOMETRIES, "geometry")
        if not isinstance(self.name, str):
            raise InputError("a protocol's name must be text.")
        for rule in _SWITCHES:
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
        for rule, tidy in TIDIERS.items():
            if (value := getattr(self, rule)) is not getattr(Protocol, rule):
                object.__setattr__(self, rule, tidy(value))
        taken = {name for name, *_ in self.area_ranges[1:]} - SHORT_AREAS.keys()
        too_many = len(self.area_ranges) + len(self.subsets) > MAX_AREA_RANGES
        if too_many or any(subset.name in taken for subset in self.subsets):
            raise InputError(
                f"give up to {MAX_AREA_RANGES} subsets and area ranges, each with its own name."
            )
        if self.main_subset is not None:
            check_choice(self.main_subset, [subset.name for subset in self.subsets], "main_subset")

    def __setstate__(self, state: dict[str, Any]) -> None:
        from detmap.migrations.rules import with_later_rules

        vars(self).update(with_later_rules(state))

    def replace(self, **rules: Any) -> Protocol:
        """Derive a protocol that differs in the given rules."""
        for rule in rules:
            check_choice(rule, self.__dataclass_fields__, "a rule's name")
        is_new = any(value is not getattr(self, rule) for rule, value in rules.items())
        return replace(self, **rules) if is_new else self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every rule to a YAML or JSON file, which `get_protocol` and `--protocol` read."""
        from detmap.protocols import files

        files.save(self, path)

    @property
    def _conditions(self) -> list[str]:
        of_subsets = (text for _, *texts in self.subsets for text in texts)
        return list(filter(None, [*(getattr(self, rule) for rule in CONDITIONS), *of_subsets]))

    @property
    def _fields(self) -> list[str]:
        """Those that its conditions name."""
        if not (conditions := self._conditions):
            return []
        from detmap.protocols.conditions import fields_in

        return sorted(fields_in(*conditions))

    @property
    def _image_fields(self) -> list[str]:
        return [name.removeprefix("image.") for name in self._fields if name.startswith("image.")]

    def _unconditional(self) -> Protocol:
        """For objects and detections that have been chosen already."""
        return self.replace(**dict.fromkeys([*CONDITIONS, "main_subset"]), subsets=())

    @property
    def _limit(self) -> int:
        return self.max_detections[-1] if self.max_detections else NO_LIMIT

    @property
    def _headline_limit(self) -> int | None:
        return self.max_detections[-1] if self.max_detections else self.max_per_image

    @property
    def _keeps_overlaps(self) -> bool:
        return any(kind_named(name).needs_overlaps for name in self.metrics)

    @property
    def _usual_metric(self) -> str:
        """The one that a class's row leads with, and that errors are weighed in."""
        return "F1" if self.no_scores else "AP"

    def _check_has_scores(self, wish: str) -> None:
        if self.no_scores:
            remedy = (
                "Choose another protocol" if self.summary == "nwpu" else "Leave out --no-scores"
            )
            raise InputError(f"{wish} needs scores, and here they play no part.\n{remedy}.")

    def _check_has_boxes(self, wish: str) -> None:
        if self._spec.is_point:
            raise InputError(f"{wish} works on boxes, and these are points.\nScore boxes for it.")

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
            "subsets": [subset._asdict() for subset in self.subsets],
            "metrics": list(self.metrics),
            "fp_rates": list(self.fp_rates),
            "sigmas": self.sigmas and list(self.sigmas),
            "area_ranges": [
                [name, low, high if math.isfinite(high) else None]
                for name, low, high in self.area_ranges
            ],
        }
