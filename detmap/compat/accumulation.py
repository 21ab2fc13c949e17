"""pycocotools' arrays of precision and recall, and its printed summary."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from detmap.ap.envelope import Envelopes
from detmap.compat.params import listed, protocol_of
from detmap.compat.per_image import threshold_places
from detmap.errors import InputError
from detmap.matching.matches import Matches
from detmap.scoring import accumulate
from detmap.support.checks import finite_column
from detmap.support.dtypes import Array
from detmap.support.spelling import Lookup

# Gives "precision" (threshold, recall, class) or "recall" (threshold, class) by area and limit.
Table = Callable[[str, int, int], Array]


class Accumulation:
    """`params` may ask for less than was matched. Each curve is worked out when first needed."""

    def __init__(self, matches: Matches, params: Any) -> None:
        self.params, self.date = params, time.strftime("%Y-%m-%d %H:%M:%S")
        asked, own = protocol_of(params), matches.protocol
        ranges, self.limits = [bounds for _, *bounds in own.area_ranges], listed(params.maxDets)
        self.recalls = finite_column(params.recThrs, "recThrs")
        if ((self.recalls < 0) | (self.recalls > 1)).any():
            raise InputError("recThrs must hold recalls from 0 to 1.")
        if (
            not {*asked.iou_thresholds} <= {*own.iou_thresholds}
            or asked._limit > own._limit
            or any(bounds not in ranges for _, *bounds in asked.area_ranges)
            or asked.class_agnostic != own.class_agnostic
        ):
            raise InputError("params asks for more than was evaluated.\nCall evaluate() again.")
        if (images := listed(params.imgIds)) != matches.images.ids:
            matches = matches.of_images(
                np.array(Lookup(list({*images})).each(matches.images.ids)) >= 0
            )
        self.matches = matches
        self.thresholds = threshold_places(own, params.iouThrs)
        self.areas = [ranges.index(bounds) for _, *bounds in asked.area_ranges]
        self.labels = np.array(Lookup(matches.classes.ids).each(listed(params.catIds)), np.intp)
        self._curves: dict[int, list[Envelopes]] = {}

    def table(self, name: str, area: int, limit: int) -> Array:
        matches, area, limit = self.matches, self.areas[area], self.limits[limit]
        if name == "recall" and area == 0 and limit not in self._curves:
            return self._chosen(accumulate.recall_within(matches, (limit,))[0], area)
        if limit not in self._curves:
            self._curves[limit] = accumulate.envelopes(matches, recalls=self.recalls, limit=limit)
        curves = self._curves[limit][area]
        return self._chosen(curves.recall if name == "recall" else curves.samples, area)

    def arrays(self) -> dict[str, Any]:
        """`COCOeval.eval`."""
        areas, limits = range(len(self.areas)), range(len(self.limits))
        protocol = self.matches.protocol.replace(max_detections=self.limits)
        scores = accumulate.coco_scores(self.matches, self.recalls, protocol.max_detections)

        def table(name: str, area: int, limit: int) -> Array:
            if name != "scores":
                return self.table(name, area, limit)
            own = scores[..., self.areas[area], protocol.max_detections.index(self.limits[limit])]
            return self._chosen(np.moveaxis(own, -1, 0), self.areas[area])

        arrays = {
            name: np.stack(
                [np.stack([table(name, area, limit) for limit in limits], -1) for area in areas], -2
            )
            for name in ("precision", "recall", "scores")
        }
        counts = list(arrays["precision"].shape)
        return {"params": self.params, "counts": counts, "date": self.date, **arrays}

    def _chosen(self, by_class: Array, area: int) -> Array:
        """Put thresholds first and classes last, in the order asked, with -1 for no objects."""
        counted = np.append(self.matches.objects[area] > 0, False)[self.labels]
        chosen = np.full((len(self.labels), len(self.thresholds), *by_class.shape[2:]), -1.0)
        chosen[counted] = by_class[self.labels[counted]][:, self.thresholds]
        return np.moveaxis(chosen, 0, -1)


class Figure(NamedTuple):
    """One line of a summary."""

    name: str  # "precision" or "recall"
    iou: float | None
    area: str
    limit: int

    def value(self, table: Table, params: Any, classes: Any = slice(None)) -> float:
        if self.area not in params.areaRngLbl:
            return -1.0
        thresholds = enumerate(listed(params.iouThrs))
        rows = [at for at, own in thresholds if self.iou is None or abs(own - self.iou) < 1e-9]
        places = list(params.areaRngLbl).index(self.area), listed(params.maxDets).index(self.limit)
        values = table(self.name, *places)[rows][..., classes]
        return float(values.mean()) if len(values := values[values > -1]) else -1.0

    def line(self, params: Any, value: float, suffix: str = "") -> str:
        thresholds = listed(params.iouThrs)
        span = (
            f"{thresholds[0]:.2f}:{thresholds[-1]:.2f}" if self.iou is None else f"{self.iou:.2f}"
        )
        title = f"Average {self.name.title():<10} (A{self.name[0].upper()})"
        scope = f"IoU={span:<9} | area={self.area:>6} | maxDets={self.limit:>3} {suffix}"
        return f" {title} @[ {scope}] = {value:.3f}"


def summary(params: Any) -> list[Figure]:
    """The lines that pycocotools prints."""
    limits, keypoints = listed(params.maxDets), params.iouType == "keypoints"
    headline = usual if (usual := 20 if keypoints else 100) in limits else max(limits)
    first, second, third = (limits[min(place, len(limits) - 1)] for place in range(3))
    sizes = ["medium", "large"] if keypoints else ["small", "medium", "large"]
    limit = headline if keypoints else third
    ious: list[float | None] = [0.5, 0.75]
    by_iou, by_size = [(iou, "all", limit) for iou in ious], [(None, size, limit) for size in sizes]
    precisions = [(None, "all", headline), *by_iou, *by_size]
    by_limit = [(None, "all", each) for each in (first, second, third)]
    recalls = precisions if keypoints else by_limit + by_size
    return [Figure("precision", *s) for s in precisions] + [Figure("recall", *s) for s in recalls]
