"""PyTorch: gathering over torch.distributed, and a stand-in for torchmetrics' class."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap.api.evaluator import Evaluator
from detmap.data import Remarks
from detmap.errors import InputError, announce, import_extra, show
from detmap.geometry.boxes import BoxFormat
from detmap.scoring import accumulate
from detmap.scoring.summarize import summarise
from detmap.streaming import state
from detmap.streaming.stream import Stream
from detmap.support.checks import as_array, check_choice, finite_column

if TYPE_CHECKING:
    import torch
    from torchmetrics import Metric
else:
    torch = import_extra("torch", "torch")
    Metric = import_extra("torchmetrics", "torch").Metric

__all__ = ["MeanAveragePrecision", "gather"]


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
        distributed.all_gather_object(parts, state.plain(evaluator._stream.fed()), group)
        whole.reset()
        for part in parts:
            whole._stream.absorb(*state.rebuilt(part))
    return whole


class MeanAveragePrecision(Metric):  # type: ignore[misc, unused-ignore]
    """Takes the arguments of torchmetrics' class and returns its keys, for boxes or masks.

    docs/training.md lists the differences.
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound, plot_upper_bound = 0.0, 1.0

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
        if kinds not in (["bbox"], ["segm"]):
            raise InputError(
                f"iou_type is {show(iou_type)}. Give 'bbox' or 'segm'; for both, make two metrics."
            )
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
        rules: dict[str, Any] = {
            "box_format": box_format,
            "geometry": kinds[0],
            "iou": iou_thresholds,
            "max_detections": self.max_detection_thresholds,
        }
        # The first gives the classes and their own figures; the last gives the summary.
        self._evaluators = [
            Evaluator(**rules),
            *([Evaluator(class_agnostic=True, **rules)] if average == "micro" else []),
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
        streams = [(gather(e, self.process_group) if synced else e)._stream for e in evaluators]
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
        result = summarise(counted[-1], Remarks(), copy.copy(matches[-1]))
        if warn:
            announce(wholes[-1].remarks.warnings + streams[-1].sample.warnings(result))
        figures: dict[str, Any] = dict(zip(keys, result.stats, strict=True))
        whole, present = counted[0].by_area[0], counted[0].objects[0] > 0
        for key, values in (
            ("map_per_class", whole.ap),
            (f"mar_{limits[-1]}_per_class", whole.recall),
        ):
            figures[key] = (
                np.where(present, values.mean(axis=1), -1) if self.class_metrics else -1.0
            )
        tensors = {key: torch.tensor(value, dtype=torch.float32) for key, value in figures.items()}
        tensors["classes"] = torch.tensor(matches[0].classes.ids, dtype=torch.int32)
        if self.extended_summary:
            arrays = (
                *accumulate.coco_arrays(matches[-1], self._recalls),
                accumulate.coco_scores(copy.copy(matches[-1]), self._recalls, limits),
            )
            tensors |= {
                key: torch.tensor(array)
                for key, array in zip(("precision", "recall", "scores"), arrays, strict=True)
            }
        return {key: tensor.to(self.device) for key, tensor in tensors.items()}


def _feed(evaluators: list[Evaluator], preds: Any, targets: Any) -> None:
    def usable(target: Any) -> Any:
        if not isinstance(target, dict) or target.get("area") is None:
            return target
        area = as_array(target["area"], "area")
        return target | {"area": np.where(area > 0, area, np.nan)}  # torchmetrics' 0 is unknown

    for evaluator in evaluators:
        evaluator.update(preds, list(map(usable, targets)))
