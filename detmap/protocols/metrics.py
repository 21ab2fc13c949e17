"""The figures that each style of summary reports."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from detmap.errors import InputError
from detmap.protocols.kinds import kind_named
from detmap.protocols.rules import Protocol
from detmap.protocols.values import SHORT_AREAS
from detmap.support.checks import check_choice

FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}
_NAMED_IOUS = {"50": 0.5, "75": 0.75}


class Metric(NamedTuple):
    name: str
    kind: str  # as in kinds.py
    iou: float | None = None  # None for the mean over all thresholds
    area: int = 0  # the position of its area range, or after those of its subset
    frequency: str | None = None  # only the classes that LVIS marks so
    limit: int | None = None  # None for the largest limit on detections

    @property
    def higher_is_better(self) -> bool | None:
        return kind_named(self.kind).higher_is_better

    @property
    def is_of_curves(self) -> bool:
        return self.kind in ("AP", "AR")


class Summary(NamedTuple):
    metrics: list[Metric]
    stats: list[str]  # the reference's own list, by the names of metrics or of the operating point


def summary_of(protocol: Protocol) -> Summary:
    general = _SUMMARIES[protocol.summary]
    style = _SUMMARIES.get(f"{protocol.summary} {protocol.geometry}", general)
    if protocol.no_scores != (style is _nwpu):
        style = _unranked if protocol.no_scores else _coco_points
    metrics, stats = style(protocol)
    added = _added_kinds(protocol)
    taken = {metric.area for metric in metrics}
    metrics = list(dict.fromkeys([*metrics, *(Metric(kind, kind) for kind in added)]))
    for area, subset in enumerate(protocol.subsets, start=len(protocol.area_ranges)):
        for kind in () if area in taken else (protocol._usual_metric, *added):
            if not kind_named(kind).needs_overlaps:  # those are kept only for the main subset
                iou = metrics[0].iou if kind == "F1" else None
                metrics.append(Metric(f"{kind}_{subset.name}", kind, iou, area))
    names = [metric.name for metric in metrics]
    if protocol.no_scores and (twice := [name for name in names if names.count(name) > 1]):
        raise InputError(f"two metrics would be named {twice[0]}.\nRename the subset.")
    check_choice(protocol.headline, names, "headline")
    return Summary(metrics, stats)


def _added_kinds(protocol: Protocol) -> list[str]:
    for name in protocol.metrics:
        if kind_named(name).needs_scores:
            protocol._check_has_scores(name)
        if name in ("mIoU", "Dice") and protocol._spec.is_point:
            raise InputError(f"points have no area, so there is no {name}.\nLeave it out.")
        if name == "Dice" and (
            protocol._spec.overlap != "IoU" or protocol.mask_overlap == "boundary"
        ):
            raise InputError("Dice is for masks and boxes that overlap by IoU.\nAsk for mIoU.")
    brought = (own for name in protocol.metrics for own in kind_named(name).brings)
    return list(dict.fromkeys([*protocol.metrics, *brought]))


def metric_named(name: str, protocol: Protocol) -> Metric:
    return next(metric for metric in summary_of(protocol).metrics if metric.name == name)


def name_at_50(protocol: Protocol) -> str:
    return "F1_50" if protocol.no_scores else "AP50"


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


def _coco_points(protocol: Protocol) -> Summary:
    return Summary([*_voc(protocol).metrics, Metric("AR", "AR")], ["AP", "AR"])


def _unranked(protocol: Protocol) -> Summary:
    at_50 = [Metric(f"{kind}_50", kind, 0.5) for kind in ("precision", "recall", "F1")]
    metrics = [Metric("F1", "F1"), *at_50]
    return Summary(metrics, [metric.name for metric in metrics])


def _nwpu(protocol: Protocol) -> Summary:
    metrics = [Metric(kind, kind, 0.5) for kind in ("F1", "precision", "recall")]
    metrics.append(Metric("F1_small", "F1", 0.75))
    metrics += [Metric(kind, kind) for kind in ("MAE", "RMSE", "NAE")]
    return Summary(metrics, [metric.name for metric in metrics])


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
    "coco point": _coco_points,
    "nwpu": _nwpu,
    "lvis": _lvis,
    "ultralytics": _ultralytics,
    "voc": _voc,
    "subsets": _subsets,
    "visdrone": _visdrone,
    "crowdpose": _crowdpose,
}
