"""The figures that each style of summary reports."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from detmap.protocols.rules import Protocol
from detmap.protocols.values import SHORT_AREAS
from detmap.support.checks import check_choice

FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}
_NAMED_IOUS = {"50": 0.5, "75": 0.75}


class Metric(NamedTuple):
    name: str
    kind: str  # a key of scoring.measures.MEASURES
    iou: float | None = None  # None for the mean over all thresholds
    area: int = 0  # the position of its area range, or after those of its subset
    frequency: str | None = None  # only the classes that LVIS marks so
    limit: int | None = None  # None for the largest limit on detections
    higher_is_better: bool = True


class Summary(NamedTuple):
    metrics: list[Metric]
    stats: list[str]  # the reference's own list, by the names of metrics or of the operating point


def summary_of(protocol: Protocol) -> Summary:
    general = _SUMMARIES[protocol.summary]
    metrics, stats = _SUMMARIES.get(f"{protocol.summary} {protocol.geometry}", general)(protocol)
    metrics = metrics + [Metric(k, k, higher_is_better=k == "FROC") for k in protocol.metrics]
    taken = {metric.area for metric in metrics}
    for area, subset in enumerate(protocol.subsets, start=len(protocol.area_ranges)):
        for kind in () if area in taken else ("AP", *protocol.metrics):
            if kind != "oLRP":  # overlaps are kept only for the main subset
                metrics.append(
                    Metric(f"{kind}_{subset.name}", kind, area=area, higher_is_better=kind != "MR")
                )
    check_choice(protocol.headline, [metric.name for metric in metrics], "headline")
    return Summary(metrics, stats)


def metric_named(name: str, protocol: Protocol) -> Metric:
    return next(metric for metric in summary_of(protocol).metrics if metric.name == name)


def _overall(kind: str) -> list[Metric]:
    at_ious = [Metric(kind + name, kind, iou) for name, iou in _NAMED_IOUS.items()]
    return [Metric(kind, kind), *at_ious]


def _by_area(kind: str, protocol: Protocol) -> list[Metric]:
    ranges = enumerate(protocol.area_ranges[1:], start=1)
    return [Metric(kind + SHORT_AREAS.get(n, f"_{n}"), kind, area=at) for at, (n, _, _) in ranges]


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


def _subsets(protocol: Protocol) -> Summary:
    kind = protocol.headline.partition("_")[0]
    whole = [] if protocol.main_subset else [kind]
    return Summary(_voc(protocol).metrics, whole + [f"{kind}_{s.name}" for s in protocol.subsets])


def _visdrone(protocol: Protocol) -> Summary:
    """Its limits are subsets of the detections, named by their numbers."""
    subsets = enumerate(protocol.subsets, start=len(protocol.area_ranges))
    recalls = [Metric(f"AR{s.name}", "AR", area=area) for area, s in subsets if s.name.isdigit()]
    metrics = [*_overall("AP"), *recalls]
    return Summary([*metrics, *_by_area("AP", protocol)], [metric.name for metric in metrics])


def _crowdpose(protocol: Protocol) -> Summary:
    metrics = [*_overall("AP"), *_overall("AR")]
    stats = [metric.name for metric in metrics] + [f"AP_{s.name}" for s in protocol.subsets]
    return Summary([*metrics, *_by_area("AP", protocol)], stats)


_SUMMARIES: dict[str, Callable[[Protocol], Summary]] = {
    "coco": _coco,
    "coco keypoints": _coco_keypoints,
    "lvis": _lvis,
    "ultralytics": _ultralytics,
    "voc": _voc,
    "subsets": _subsets,
    "visdrone": _visdrone,
    "crowdpose": _crowdpose,
}
