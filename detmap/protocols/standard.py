"""The protocols that detmap knows by name."""

from __future__ import annotations

import math
import os
import re
from typing import Any

from detmap.errors import InputError, show
from detmap.protocols.kinds import kind_named, split_name
from detmap.protocols.rules import Protocol

# For the 17 points of a person. Divided as pycocotools divides them, for the same last bits.
_THOUSANDTHS = 26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89
COCO_SIGMAS = tuple(sigma / 100 / 10 for sigma in _THOUSANDTHS)
ANY_SIZE = (("all", 0.0, math.inf),)

COCO = Protocol(name="coco")
ULTRALYTICS = Protocol(
    name="ultralytics",
    max_detections=(),
    area_ranges=ANY_SIZE,
    crowds="dropped",
    iou_arithmetic="float32",
    ties="earlier",
    interpolation="trapezoid-cut",
    summary="ultralytics",
    bad_labels="dropped",
)
VOC = Protocol(
    name="voc",
    iou_thresholds=(0.5,),
    max_detections=(),
    area_ranges=ANY_SIZE,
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
# These are imported only when one is asked for.
BENCHMARKS = (
    "kaist",
    "citypersons",
    "crowdhuman",
    "widerface",
    "lvis-fixed",
    "dota",
    "visdrone",
    "crowdpose",
    "nwpu",
)
# What goes with `no_scores`. Each of these rules would rank the detections.
UNRANKED = {"max_detections": (), "max_per_image": None, "max_per_class": None, "order": "score"}
FILE_SUFFIXES = ".yaml", ".yml", ".json"
# The first release of each era, latest first, and how it differs from plain `ultralytics`.
_ULTRALYTICS_ERAS: list[tuple[tuple[int, int, int], dict[str, Any]]] = [
    ((8, 4, 176), {}),
    ((8, 4, 37), {"matcher": "best-first", "ties": "later"}),
    ((8, 2, 0), {"matcher": "best-first", "ties": "later", "interpolation": "trapezoid"}),
]


def get_protocol(name: str | os.PathLike[str] | Protocol) -> Protocol:
    """Look up a protocol by name.

    Parameters
    ----------
    name
        "coco", "ultralytics", "ultralytics@VERSION", "voc", "voc07", "lvis" or "openimages"; a
        benchmark, such as "citypersons"; or a YAML or JSON file of rules.

    Returns
    -------
    Protocol
        A frozen value. Its `replace` gives one with other rules.

    Examples
    --------
    >>> get_protocol("ultralytics@8.3.100").interpolation
    'trapezoid'
    """
    if isinstance(name, Protocol):
        return name
    spelled = str(name).strip().lower()
    if spelled in _BY_NAME:
        return _BY_NAME[spelled]
    if spelled in BENCHMARKS:
        from detmap.protocols.benchmarks import BY_NAME

        return BY_NAME[spelled]
    if spelled.endswith(FILE_SUFFIXES):
        from detmap.protocols import files

        return files.load(name, get_protocol)
    if version := ultralytics_version(spelled):
        if version[:2] == (8, 4) and spelled.count(".") == 1:
            raise InputError("ultralytics changed its mAP twice within 8.4. Give the full version.")
        for first, rules in _ULTRALYTICS_ERAS:
            if version >= first:
                return ULTRALYTICS.replace(name=spelled, **rules)
        raise InputError(f"{spelled} is older than the rules detmap knows. Give 8.2 or later.")
    raise InputError(
        f"there is no protocol {show(name)}. Choose from {', '.join([*_BY_NAME, *BENCHMARKS])} "
        "and ultralytics@VERSION, such as ultralytics@8.3.100; or give a .yaml or .json file."
    )


def ultralytics_version(name: str) -> tuple[int, ...] | None:
    """The version in a protocol's name, such as ultralytics@8.3.100."""
    release = re.fullmatch(r"ultralytics@v?(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?", name)
    return tuple(int(part or 0) for part in release.groups()) if release else None


def for_geometry(protocol: Protocol, geometry: str) -> Protocol:
    """Add what goes with a geometry, such as COCO's limit for keypoints. Changed rules stay."""
    changed = protocol.replace(geometry=geometry)
    old, new = (side._spec.defaults(protocol) for side in (protocol, changed))
    rules = {
        rule: new.get(rule, getattr(COCO, rule))
        for rule in old | new
        if getattr(protocol, rule) in (None, old.get(rule, getattr(COCO, rule)))
    }
    return changed.replace(**rules)


def without_scores(protocol: Protocol) -> Protocol:
    metrics = [name for name in protocol.metrics if not kind_named(name).needs_scores]
    kind, _ = split_name(protocol.headline)
    stays = kind in metrics or protocol.headline.startswith(("F1", "precision_", "recall_"))
    return protocol.replace(
        no_scores=True,
        metrics=metrics,
        headline=protocol.headline if stays or protocol.summary == "nwpu" else "F1",
        area_ranges=protocol.area_ranges[:1],
        **UNRANKED,
    )


def choose_protocol(
    protocol: str | Protocol,
    iou: Any = None,
    max_detections: Any = None,
    class_agnostic: bool | None = None,
    geometry: str | None = None,
    sigmas: Any = None,
    *,
    metrics: Any = None,
    ignore: Any = None,
) -> Protocol:
    """A protocol with the rules that a caller may replace by keyword. None leaves a rule as it is.

    `metrics` and `ignore` add to the protocol's own.
    """
    chosen = get_protocol(protocol)
    chosen = for_geometry(chosen, chosen.geometry if geometry is None else geometry)
    chosen = without_scores(chosen) if chosen.no_scores else chosen
    if chosen.radius is not None and not chosen._spec.is_point:
        raise InputError("a radius is for points. Pass --geometry point, or leave it out.")
    if sigmas is not None and chosen._spec.overlap != "OKS":
        raise InputError("sigmas are for keypoints. Pass --geometry keypoints, or leave them out.")
    rules = {"iou_thresholds": iou, "max_detections": max_detections, "sigmas": sigmas}
    rules["class_agnostic"] = class_agnostic
    if metrics is not None:
        rules["metrics"] = [*chosen.metrics, *COCO.replace(metrics=metrics).metrics]
    if ignore is not None:
        rules["ignore"] = [chosen.ignore, COCO.replace(ignore=ignore).ignore]
    return chosen.replace(**{rule: value for rule, value in rules.items() if value is not None})


def deviations(protocol: Protocol) -> list[str]:
    """Say how a protocol differs from the standard one whose name it bears."""
    if (named := standard_named(protocol.name)) is None:
        return [f"{protocol.name} is a custom protocol: see the settings for its rules"]
    usual = for_geometry(named, protocol.geometry)
    standard = (without_scores(usual) if protocol.no_scores else usual)._settings()
    own = protocol._settings()
    if named.geometry != "bbox":
        standard["geometry"] = named.geometry
    found = [
        f"{rule} is {_plain(value)}, where {protocol.name} has {_plain(standard[rule])}"
        for rule, value in own.items()
        if value != standard[rule] and rule not in ("sigmas", "metrics", "radius")
    ]
    if protocol.no_scores and not named.no_scores:
        found.append("scores play no part: every detection counts, in the largest matching")
    if protocol.radius is not None and named._spec.is_point:
        found.append(f"every object's radius is {protocol.radius:g}")
    return found + ([] if protocol.sigmas == named.sigmas else protocol._spec.deviations(protocol))


def standard_named(name: str) -> Protocol | None:
    """Never a file: a name may come from someone else's saved result."""
    try:
        return None if name.strip().lower().endswith(FILE_SUFFIXES) else get_protocol(name)
    except InputError:
        return None


def _plain(value: object) -> str:
    if isinstance(value, list):
        if value and isinstance(value[0], dict):
            return ", ".join(subset["name"] for subset in value)
        if value and isinstance(value[0], list):
            return ", ".join(map(_plain, value))
        return " ".join(map(_plain, value)) or "none"
    return (
        f"{value:g}"
        if isinstance(value, float)
        else value
        if isinstance(value, str)
        else str(value).lower()
    )
