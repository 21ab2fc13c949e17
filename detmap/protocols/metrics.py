"""The figures that each style of summary reports."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from detmap.protocols.rules import Protocol

FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}
_SHORT_AREAS = {"small": "s", "medium": "m", "large": "l"}
_NAMED_IOUS = {"50": 0.5, "75": 0.75}


class Metric(NamedTuple):
    name: str
    kind: str  # a key of scoring.measures.MEASURES
    iou: float | None = None  # None for the mean over all thresholds
    area: int = 0  # the position of its area range
    frequency: str | None = None  # only the classes that LVIS marks so
    limit: int | None = None  # None for the largest limit on detections
    higher_is_better: bool = True


class Summary(NamedTuple):
    metrics: list[Metric]
    stats: list[str]  # the reference's own list, by the names of metrics or of the operating point


def summary_of(protocol: Protocol) -> Summary:
    general = _SUMMARIES[protocol.summary]
    return _SUMMARIES.get(f"{protocol.summary} {protocol.geometry}", general)(protocol)


def _overall(kind: str) -> list[Metric]:
    at_ious = [Metric(kind + name, kind, iou) for name, iou in _NAMED_IOUS.items()]
    return [Metric(kind, kind), *at_ious]


def _by_area(kind: str, protocol: Protocol) -> list[Metric]:
    ranges = enumerate(protocol.area_ranges[1:], start=1)
    return [Metric(kind + _SHORT_AREAS.get(n, f"_{n}"), kind, area=at) for at, (n, _, _) in ranges]


def _smaller_limits(prefix: str, protocol: Protocol) -> list[Metric]:
    return [Metric(f"{prefix}{n}", "AR", limit=n) for n in protocol.max_detections[:-1]]


def _coco(protocol: Protocol, extra: tuple[Metric, ...] = ()) -> Summary:
    smaller = _smaller_limits("AR", protocol)
    largest = Metric(f"AR{protocol._headline_limit or ''}", "AR")
    precisions = [*_overall("AP"), *_by_area("AP", protocol), *extra]
    # COCO's list has three places for limits. The largest always takes the last.
    middle = [m.name for m in extra] or ["", "", *(m.name for m in smaller[:2])][-2:]
    stats = ["AP", "AP50", "AP75", "APs", "APm", "APl", *middle, largest.name, "ARs", "ARm", "ARl"]
    return Summary([*precisions, *smaller, largest, *_by_area("AR", protocol)], stats)


def _lvis(protocol: Protocol) -> Summary:
    return _coco(protocol, tuple(Metric(f"AP{f}", "AP", frequency=f) for f in FREQUENCIES))


def _coco_keypoints(protocol: Protocol) -> Summary:
    """AR50 means OKS 0.5 here, so a limit is written AR@5."""
    recalls = [*_smaller_limits("AR@", protocol), *_overall("AR"), *_by_area("AR", protocol)]
    stats = [kind + part for kind in ("AP", "AR") for part in ("", "50", "75", "m", "l")]
    return Summary([*_overall("AP"), *_by_area("AP", protocol), *recalls], stats)


def _ultralytics(protocol: Protocol) -> Summary:
    metrics = [*_overall("AP"), *_by_area("AP", protocol)]
    return Summary(metrics, ["precision", "recall", "AP50", "AP"])


def _voc(protocol: Protocol) -> Summary:
    scored = [m for m in _overall("AP") if m.iou is None or protocol._position(m.iou) is not None]
    return Summary([*scored, *_by_area("AP", protocol)], ["AP"])


_SUMMARIES: dict[str, Callable[[Protocol], Summary]] = {
    "coco": _coco,
    "coco keypoints": _coco_keypoints,
    "lvis": _lvis,
    "ultralytics": _ultralytics,
    "voc": _voc,
}
