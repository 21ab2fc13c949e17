"""`detmap.torch.MeanAveragePrecision` as fe674c2 pickled it, as inside a whole model."""

from __future__ import annotations

from typing import Any

from detmap.errors import announce

_OF_TORCHMETRICS = "compute_on_cpu", "dist_sync_on_step", "sync_on_compute", "compute_with_cache"


def upgrade(metric: Any, state: dict[str, Any]) -> None:
    """It held matches, which cannot become torchmetrics' states. They stay, as Evaluators."""
    evaluators = state["_evaluators"]
    options = [evaluator._stream.options for evaluator in evaluators]
    from detmap.torch import MeanAveragePrecision

    MeanAveragePrecision.__init__(
        metric,
        box_format=options[0].box_format,
        iou_type=tuple(dict.fromkeys(own.protocol.geometry for own in options)),
        iou_thresholds=state.get("iou_thresholds"),
        rec_thresholds=state["_recalls"].tolist(),
        max_detection_thresholds=state["max_detection_thresholds"],
        class_metrics=state["class_metrics"],
        extended_summary=state["extended_summary"],
        average="micro" if options[-1].protocol.class_agnostic else "macro",
        **{name: state[name] for name in _OF_TORCHMETRICS},
    )
    if state["_update_count"]:
        metric.earlier_evaluators = evaluators
        warning = (
            "an earlier detmap pickled this metric with batches in it, and it starts afresh. For "
            "their score, call metric.earlier_evaluators[-1].compute()."
        )
        announce([warning])
