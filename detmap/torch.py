"""PyTorch: gathering over torch.distributed, and a stand-in for torchmetrics' class."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap import stored
from detmap.errors import InputError, announce, import_extra
from detmap.evaluation.evaluator import Evaluator
from detmap.geometry.boxes import BoxFormat
from detmap.protocols.standard import COCO
from detmap.scoring import accumulate
from detmap.scoring.summarize import metrics_of, stats_of
from detmap.streaming.batches import entries_of
from detmap.streaming.stream import Stream
from detmap.support.checks import as_array, check_choice, finite_column

if TYPE_CHECKING:
    import torch
    from torchmetrics import Metric
else:
    torch = import_extra("torch", "torch")
    Metric = import_extra("torchmetrics", "torch").Metric

__all__ = ["MeanAveragePrecision", "gather"]

_PROTOCOL = COCO.replace(malformed_shapes="scored")


def gather(evaluator: Evaluator, group: Any = None) -> Evaluator:
    """Gather what every process has seen. Every process must call this.

    Parameters
    ----------
    evaluator
        This process's, which stays as it is.
    group
        The torch.distributed group; by default the whole world.

    Returns
    -------
    Evaluator
        A new one. Outside a distributed run, it is a copy.

    Examples
    --------
    >>> result = gather(evaluator).compute()  # doctest: +SKIP
    """
    distributed = torch.distributed
    whole = copy.copy(evaluator)
    if distributed.is_available() and distributed.is_initialized():
        parts: list[Any] = [None] * distributed.get_world_size(group)
        distributed.all_gather_object(parts, stored.plain(evaluator._stream.contents()), group)
        whole.reset()
        for part in parts:
            whole._stream.absorb(*stored.rebuilt(part))
    return whole


class MeanAveragePrecision(Metric):  # type: ignore[misc, unused-ignore]
    """Takes the arguments of torchmetrics' class and returns its keys, for boxes, masks or both.

    docs/frameworks.md lists the differences.
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound, plot_upper_bound = 0.0, 1.0
    iou_thresholds: list[float] | None = None  # as they were given

    def __init__(
        self,
        box_format: BoxFormat = "xyxy",
        iou_type: str | tuple[str, ...] = "bbox",
        iou_thresholds: list[float] | None = None,
        rec_thresholds: list[float] | None = None,
        max_detection_thresholds: list[int] | None = None,
        class_metrics: bool = False,
        extended_summary: bool = False,
        average: str = "macro",
        backend: str = "pycocotools",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        kinds = [iou_type] if isinstance(iou_type, str) else list(iou_type)
        for kind in kinds or [""]:
            check_choice(kind, ("bbox", "segm"), "iou_type")
        check_choice(average, ("macro", "micro"), "average")
        self.max_detection_thresholds = sorted(set(max_detection_thresholds or [1, 10, 100]))
        if len(self.max_detection_thresholds) != 3:
            raise InputError("max_detection_thresholds must hold three different limits.")
        self._recalls = (
            np.linspace(0, 1, 101)
            if rec_thresholds is None
            else finite_column(rec_thresholds, "rec_thresholds")
        )
        if not len(self._recalls) or self._recalls.min() < 0 or self._recalls.max() > 1:
            raise InputError("rec_thresholds must hold recalls from 0 to 1.")
        self.class_metrics, self.extended_summary = class_metrics, extended_summary
        if iou_thresholds is not None:
            self.iou_thresholds = finite_column(iou_thresholds, "iou_thresholds").tolist()
        # Of each kind's, the first gives the classes and their own figures, and the last the summary.
        self._evaluators = [
            Evaluator(
                _PROTOCOL,
                box_format=box_format,
                geometry=kind,
                iou=self.iou_thresholds,
                max_detections=self.max_detection_thresholds,
                class_agnostic=agnostic,
            )
            for kind in dict.fromkeys(kinds)
            for agnostic in ([False, True] if average == "micro" else [False])
        ]
        for evaluator in self._evaluators:  # this class has none of the options that advice names
            evaluator._stream = Stream(
                replace(evaluator._stream.options, offered=frozenset()), None
            )

    def update(self, preds: list[dict[str, Any]], target: list[dict[str, Any]]) -> None:
        _feed(self._evaluators, preds, target)

    def forward(self, preds: list[dict[str, Any]], target: list[dict[str, Any]]) -> dict[str, Any]:
        """Update, and return the figures of this batch alone."""
        self.update(preds, target)
        options = [evaluator._stream.options for evaluator in self._evaluators]
        batch = [Evaluator(o.protocol, box_format=o.box_format or "xyxy") for o in options]
        _feed(batch, preds, target)
        return self._figures(batch, synced=self.dist_sync_on_step)

    def compute(self) -> dict[str, Any]:
        return self._figures(self._evaluators, synced=self.sync_on_compute, warn=True)

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Draw one result of `compute`, or a list of them as steps. Returns the figure and axes."""
        given = self.compute() if val is None else val

        def summary(figures: dict[str, Any]) -> dict[str, Any]:
            return {
                k: v
                for k, v in figures.items()
                if v.ndim == 0 and k != "classes" and "per_class" not in k
            }

        return self._plot(
            summary(given) if isinstance(given, dict) else list(map(summary, given)), ax
        )

    def reset(self) -> None:
        super().reset()
        for evaluator in self._evaluators:
            evaluator.reset()

    def merge_state(self, incoming_state: Any) -> None:
        for ours, theirs in zip(self._evaluators, incoming_state._evaluators, strict=True):
            ours.merge(theirs)
        self._computed = None

    def _figures(
        self, evaluators: list[Evaluator], *, synced: bool, warn: bool = False
    ) -> dict[str, Any]:
        by_kind: dict[str, list[Stream]] = {}
        for evaluator in evaluators:
            stream = (gather(evaluator, self.process_group) if synced else evaluator)._stream
            by_kind.setdefault(stream.options.protocol.geometry, []).append(stream)
        tensors: dict[str, Any] = {}
        warnings: list[str] = []
        for kind, streams in by_kind.items():
            figures, classes = self._figures_of(streams, warnings if warn else None)
            prefix = f"{kind}_" if len(by_kind) > 1 else ""
            tensors |= {prefix + key: tensor for key, tensor in figures.items()}
        tensors["classes"] = torch.tensor(classes, dtype=torch.int32)
        announce(list(dict.fromkeys(warnings)))
        return {key: tensor.to(self.device) for key, tensor in tensors.items()}

    def _figures_of(
        self, streams: list[Stream], warnings: list[str] | None
    ) -> tuple[dict[str, Any], list[Any]]:
        wholes = [stream.whole() for stream in streams]
        matches = [whole.matches for whole in wholes]
        counted = [
            accumulate.Accumulated.of(copy.copy(each), recalls=self._recalls) for each in matches
        ]
        limits, sizes = self.max_detection_thresholds, ("small", "medium", "large")
        keys = [
            "map",
            *(f"map_{n}" for n in (50, 75, *sizes)),
            *(f"mar_{n}" for n in (*limits, *sizes)),
        ]
        if warnings is not None:
            warnings += wholes[-1].remarks.warnings + streams[-1].sample.warnings(
                copy.copy(matches[-1]), counted[-1]
            )
        stats = stats_of(counted[-1], metrics_of(counted[-1]))
        figures: dict[str, Any] = dict(zip(keys, stats, strict=True))
        whole, present = counted[0].by_area[0], counted[0].objects[0] > 0
        for key, values in (
            ("map_per_class", whole.ap),
            (f"mar_{limits[-1]}_per_class", whole.recall),
        ):
            figures[key] = (
                np.where(present, values.mean(axis=1), -1) if self.class_metrics else -1.0
            )
        tensors = {key: torch.tensor(value, dtype=torch.float32) for key, value in figures.items()}
        if self.extended_summary:
            arrays = (
                *accumulate.coco_arrays(matches[-1], self._recalls),
                accumulate.coco_scores(copy.copy(matches[-1]), self._recalls, limits),
            )
            rising = matches[-1].protocol.iou_thresholds
            as_given = [rising.index(iou) for iou in self.iou_thresholds or rising]
            for key, array in zip(("precision", "recall", "scores"), arrays, strict=True):
                tensors[key] = torch.tensor(array[as_given])
        return tensors, matches[0].classes.ids


def _feed(evaluators: list[Evaluator], preds: Any, targets: Any) -> None:
    options = {e._stream.options.protocol.geometry: e._stream.options for e in evaluators}
    preds, targets = entries_of(preds, targets, options.get("segm") or options["bbox"])
    targets = [_with_area(target, by_mask=len(options) > 1) for target in targets]
    for evaluator in evaluators:
        evaluator.update(preds, targets)


def _with_area(target: Any, *, by_mask: bool) -> Any:
    """To torchmetrics an area of 0 is unknown. With both kinds, it sizes boxes too by their masks."""
    area: Any = np.nan
    if by_mask and target.get("masks") is not None:
        from detmap.io.shapes.masks import pixel_counts

        area = pixel_counts(target["masks"])
    if target.get("area") is not None:
        stated = as_array(target["area"], "area")
        area = np.where(stated > 0, stated, area)
    return {**target, "area": area} if np.ndim(area) else target
