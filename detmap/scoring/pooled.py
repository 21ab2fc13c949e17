"""The figures that are read along the ranked detections themselves: miss rate, FROC and oLRP."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from detmap.ap.envelope import flag
from detmap.ap.plain_areas import AREAS
from detmap.kernels import grouping
from detmap.matching.matches import Matches, operating_threshold
from detmap.protocols import Protocol
from detmap.protocols.metrics import summary_of
from detmap.scoring.figures import Asked, Figure, Scorer
from detmap.support.dtypes import Array, Bools, Floats, Indices, Ints

FROC_RATES = 2.0 ** np.arange(-3, 4)


class Ranked(NamedTuple):
    """One area range's scored detections at one threshold: by falling score, or so within each class."""

    protocol: Protocol
    hit: Bools
    score: Floats
    label: Indices
    image: Indices
    overlap: Floats | None
    object_label: Indices
    object_image: Indices
    images: Array  # how often each image counts
    classes: int
    span: tuple[float, float]

    @classmethod
    def of(
        cls, matches: Matches, area: int, *, by_class: bool, threshold: int | None = None
    ) -> Ranked:
        protocol, counted, ranking = matches.protocol, matches.counted(area), matches.ranking
        at = matches.layout.bit(
            operating_threshold(protocol) if threshold is None else threshold, area
        )
        rows, score = ranking.rows, ranking.score
        if not by_class:
            rows, _, score = grouping.rank(np.zeros_like(rows), 1, matches.score)
        scored = ~flag(matches.ignored, at)
        scored[matches.past_limit] = False
        scored = scored[rows]
        rows = rows[scored]
        return cls(
            protocol,
            flag(matches.hits, at)[rows],
            score[scored],
            matches.label[rows],
            matches.image[rows],
            matches.overlap[rows] if by_class and matches.overlap is not None else None,
            matches.object_label[counted],
            matches.object_image[counted],
            matches.images_scored(area),
            len(matches.classes),
            ranking.span or (0.0, 1.0),
        )

    def resampled(self, weights: Indices) -> Ranked:
        """As if each image stood there that often."""
        times = weights[self.image]
        return self._replace(
            hit=self.hit.repeat(times),
            score=self.score.repeat(times),
            label=self.label.repeat(times),
            overlap=None if self.overlap is None else self.overlap.repeat(times),
            object_label=self.object_label.repeat(weights[self.object_image]),
            images=self.images * weights,
        )

    @property
    def objects(self) -> Ints:
        return np.bincount(self.object_label, minlength=self.classes)

    def curve(self) -> tuple[Floats, Floats]:
        """False positives per image, and recall, after each detection."""
        hits = np.cumsum(self.hit)
        false = np.arange(1, len(hits) + 1) - hits
        return false / max(self.images.sum(), 1), hits / max(len(self.object_label), 1)

    def by_class(self) -> Iterator[tuple[int, int, slice]]:
        """Each class that has objects, with their number and its rows."""
        starts = np.searchsorted(self.label, np.arange(self.classes + 1, dtype=np.int32)).tolist()
        for label, objects in enumerate(self.objects.tolist()):
            if objects:
                yield label, objects, slice(starts[label], starts[label + 1])

    def plain_ap(self) -> Floats:
        """By class, under an interpolation of plain_areas.py."""
        ap, area_of = np.zeros(self.classes), AREAS[self.protocol.interpolation]
        for label, objects, rows in self.by_class():
            ap[label] = area_of(self.hit[rows], self.score[rows], self.span) / objects
        return ap


def miss_rate(ranked: Ranked) -> float:
    """The geometric mean of one less the recall, at the protocol's rates of false positives."""
    (rate, recall), protocol = ranked.curve(), ranked.protocol
    if not len(rate):
        return 1.0
    if protocol.fp_reading == "first-reaching":
        read = recall[np.minimum(np.searchsorted(rate, protocol.fp_rates), len(rate) - 1)]
    else:
        before_the_first = recall[-1] if protocol.fp_reading == "last-within-or-final" else 0.0
        read = np.append(before_the_first, recall)[
            np.searchsorted(rate, protocol.fp_rates, "right")
        ]
    with np.errstate(divide="ignore"):
        return float(np.exp(np.log(1 - read).mean()))


def froc(ranked: Ranked) -> float:
    """The curve has a point for each distinct score."""
    last = np.append(ranked.score[1:] != ranked.score[:-1], True)[: len(ranked.score)]
    rate, recall = (np.append(0, along[last]) for along in ranked.curve())
    return float(np.interp(FROC_RATES, rate, recall).mean())


def optimal_lrp(ranked: Ranked) -> float:
    if ranked.overlap is None:
        return np.nan
    tolerance = 1 - ranked.protocol.iou_thresholds[operating_threshold(ranked.protocol)]
    looseness = np.where(ranked.hit, 1 - ranked.overlap, 0) / (tolerance or 1)
    least = []
    for _, objects, rows in ranked.by_class():
        hits = np.cumsum(ranked.hit[rows])
        false = np.arange(1, len(hits) + 1) - hits
        errors = np.cumsum(looseness[rows]) + false + (objects - hits)
        least.append((errors / (false + objects)).min(initial=1))
    return float(np.mean(least))


FIGURES: dict[str, Callable[[Ranked], float]] = {"MR": miss_rate, "FROC": froc, "oLRP": optimal_lrp}


def scorer(asked: Asked) -> Scorer:
    ranked = Ranked.of(asked.matches, asked.area, by_class=asked.kind == "oLRP")

    def score(weights: Array) -> Figure:
        drawn = ranked if (weights == 1).all() else ranked.resampled(weights)
        return Figure(FIGURES[asked.kind](drawn) if len(drawn.object_label) else np.nan)

    return score


def warnings_on(matches: Matches) -> list[str]:
    protocol = matches.protocol
    if protocol.fp_reading != "last-within-or-final":
        return []
    wrapped = []
    for metric in summary_of(protocol).metrics:
        if metric.kind == "MR" and matches.objects[metric.area].any():
            rate, _ = Ranked.of(matches, metric.area, by_class=False).curve()
            if (rate[:1] > protocol.fp_rates[0]).any():
                wrapped.append(metric.name)
    warning = (
        f"for {', '.join(wrapped)}, the best detection is false and there are few images, so the curve "
        f"has no point at {protocol.fp_rates[0]:g} false positives per image. {protocol.name}'s script "
        "then takes the final recall, which makes the miss rate too low. For a recall of 0 there, "
        "pass --rule fp_reading=last-within."
    )
    return [warning] if wrapped else []
