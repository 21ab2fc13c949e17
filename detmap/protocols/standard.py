"""The protocols that detmap knows by name."""

from __future__ import annotations

import math
import re
from typing import Any

from detmap.errors import InputError, show
from detmap.protocols.rules import Protocol

_ANY_SIZE = (("all", 0.0, math.inf),)

COCO = Protocol(name="coco")
ULTRALYTICS = Protocol(
    name="ultralytics",
    max_detections=(),
    area_ranges=_ANY_SIZE,
    crowds="dropped",
    iou_arithmetic="float32",
    ties="earlier",
    interpolation="trapezoid-cut",
    summary="ultralytics",
)
VOC = Protocol(
    name="voc",
    iou_thresholds=(0.5,),
    max_detections=(),
    area_ranges=_ANY_SIZE,
    crowds="ignored",
    difficult="ignored",
    iou_arithmetic="pixels",
    matcher="best-first",
    ties="earlier",
    interpolation="continuous",
    summary="voc",
)
VOC07 = VOC.replace(name="voc07", interpolation="11-point")
LVIS = Protocol(
    name="lvis",
    max_detections=(),
    crowds="counted",
    summary="lvis",
    max_per_image=300,
    labels="federated",
    ignore_field=True,
    empty_shapes="dropped",
)
OPEN_IMAGES = VOC.replace(
    name="openimages",
    max_detections=(10_000,),
    crowds="group",
    difficult="counted",
    iou_arithmetic="corners",
    labels="federated",
    empty_shapes="detections-dropped",
)

_BY_NAME = {rules.name: rules for rules in (COCO, ULTRALYTICS, VOC, VOC07, LVIS, OPEN_IMAGES)}
_FOR_KEYPOINTS = {
    "max_detections": (20,),
    "area_ranges": tuple(bounds for bounds in COCO.area_ranges if bounds[0] != "small"),
}
# The first release of each era, latest first, and how it differs from plain `ultralytics`.
_ULTRALYTICS_ERAS: list[tuple[tuple[int, int, int], dict[str, Any]]] = [
    ((8, 4, 176), {}),
    ((8, 4, 37), {"matcher": "best-first", "ties": "later"}),
    ((8, 2, 0), {"matcher": "best-first", "ties": "later", "interpolation": "trapezoid"}),
]


def get_protocol(name: str | Protocol) -> Protocol:
    """Look up `coco`, `ultralytics`, `ultralytics@VERSION`, `voc`, `voc07`, `lvis` or `openimages`.

    >>> get_protocol("ultralytics@8.3.100").interpolation
    'trapezoid'
    """
    if isinstance(name, Protocol):
        return name
    spelled = str(name).strip().lower()
    if spelled in _BY_NAME:
        return _BY_NAME[spelled]
    if release := re.fullmatch(r"ultralytics@v?(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?", spelled):
        version = tuple(int(part or 0) for part in release.groups())
        if release[3] is None and version[:2] == (8, 4):
            raise InputError("ultralytics changed its mAP twice within 8.4. Give the full version.")
        for first, rules in _ULTRALYTICS_ERAS:
            if version >= first:
                return ULTRALYTICS.replace(name=spelled, **rules)
        raise InputError(f"{spelled} is older than the rules detmap knows. Give 8.2 or later.")
    raise InputError(
        f"there is no protocol {show(name)}. Choose from {', '.join(_BY_NAME)} and "
        "ultralytics@VERSION, such as ultralytics@8.3.100."
    )


def for_geometry(protocol: Protocol, geometry: str) -> Protocol:
    """Add what goes with a geometry, such as COCO's limit for keypoints. Changed rules stay."""
    old, new = {rule: getattr(COCO, rule) for rule in _FOR_KEYPOINTS}, _FOR_KEYPOINTS
    if geometry != "keypoints":
        old, new = new, old
    switches = protocol.summary == "coco" and (geometry == "keypoints") != (
        protocol.geometry == "keypoints"
    )
    rules: dict[str, Any] = {
        rule: new[rule] for rule in new if switches and getattr(protocol, rule) == old[rule]
    }
    if geometry == "obb" and protocol.rotated_overlap is None:
        rules["rotated_overlap"] = "probiou" if protocol.summary == "ultralytics" else "polygon"
    return protocol.replace(geometry=geometry, **rules)


def deviations(protocol: Protocol) -> list[str]:
    """Say how a protocol differs from the standard one whose name it bears."""
    try:
        standard = for_geometry(get_protocol(protocol.name), protocol.geometry)._settings()
    except InputError:
        return [f"{protocol.name} is a custom protocol: see the settings for its rules"]
    found = [
        f"{rule} is {_plain(value)}, where {protocol.name} has {_plain(standard[rule])}"
        for rule, value in protocol._settings().items()
        if value != standard[rule] and rule != "sigmas"
    ]
    if protocol.sigmas and protocol.geometry == "keypoints":
        found.append(
            f"OKS uses the {len(protocol.sigmas)} sigmas given, not those of COCO's person"
        )
    if protocol.summary == "ultralytics" and protocol.geometry in ("segm", "keypoints"):
        found.append(
            "overlaps are COCO's; ultralytics shrinks masks, and takes OKS by 0.53 of the box"
        )
    return found


def _plain(value: object) -> str:
    if isinstance(value, list):
        if value and isinstance(value[0], list):
            return ", ".join(map(_plain, value))
        return " ".join(map(_plain, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()
