"""A stand-in for torchmetrics' `MeanAveragePrecision`.

It holds its input in the same states, and scores them at `compute`. So all that torchmetrics does
with a metric's states and attributes works on this one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap.errors import InputError, announce, import_extra, show
from detmap.geometry.boxes import BoxFormat
from detmap.protocols.standard import COCO
from detmap.support.checks import check_choice
from detmap.torch import gathering, states
from detmap.torch.figures import figures_of
from detmap.torch.settings import Settings

if TYPE_CHECKING:
    import torch
    from torchmetrics import Metric
else:
    torch = import_extra("torch", "torch")
    Metric = import_extra("torchmetrics", "torch").Metric

# A MetricCollection feeds only one of the metrics whose states compare equal, and its comparison
# takes a metric of boxes for one of masks. This state is NaN, so it equals none.
_NEVER_EQUAL = "never_equal"
_OWN_STATES = _NEVER_EQUAL, *states.NAMES


class MeanAveragePrecision(Metric):  # type: ignore[misc, unused-ignore]
    """Takes the arguments of torchmetrics' class and returns its keys, for boxes, masks or both.

    docs/frameworks.md lists the differences.
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = True
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0
    warn_on_many_detections = True
    iou_thresholds: Any = COCO.iou_thresholds
    _scores_one_batch = False
    _defaults: dict[str, Any]
    _reductions: dict[str, Any]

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
        check_choice(backend, ("pycocotools", "faster_coco_eval"), "backend")
        self.backend = backend
        self.box_format = box_format
        self.iou_type = (iou_type,) if isinstance(iou_type, str) else iou_type
        self.iou_thresholds = _given_or(iou_thresholds, self.iou_thresholds)
        self.rec_thresholds = _given_or(rec_thresholds, np.linspace(0, 1, 101))
        self.max_detection_thresholds = sorted(_given_or(max_detection_thresholds, [1, 10, 100]))
        self.class_metrics = class_metrics
        self.extended_summary = extended_summary
        self.average = average
        Settings.of(self).protocol("bbox")  # refuses what cannot be scored
        self.add_state(_NEVER_EQUAL, torch.tensor(np.nan), dist_reduce_fx="sum")
        for name in states.NAMES:
            self.add_state(name, [], dist_reduce_fx=None)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in Settings._fields or name in states.NAMES:
            self._computed = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_evaluators" in state:
            from detmap.migrations.torch_metrics import upgrade

            upgrade(self, state)
        else:
            super().__setstate__(state)

    def update(self, preds: list[dict[str, Any]], target: list[dict[str, Any]]) -> None:
        for name, items in states.of_batch(preds, target, Settings.of(self)).items():
            getattr(self, name).extend(map(_as_tensors, items))

    def forward(
        self, preds: list[dict[str, Any]], target: list[dict[str, Any]], *args: Any, **kwargs: Any
    ) -> Any:
        """Update, and return the figures of this batch alone."""
        self._scores_one_batch = True
        try:
            return super().forward(preds, target, *args, **kwargs)
        finally:
            self._scores_one_batch = False

    def compute(self) -> dict[str, Any]:
        warnings: list[str] = []
        fed = states.without_repeats(self._states())
        figures = figures_of(fed, Settings.of(self), None if self._scores_one_batch else warnings)
        announce(list(dict.fromkeys(warnings)))
        return {key: _as_tensors(value, self.device) for key, value in figures.items()}

    def reset(self) -> None:
        """Forget every batch."""
        for name in states.NAMES:
            setattr(self, name, [])  # torchmetrics would empty a list that another may hold
        super().reset()

    def persistent(self, mode: bool = False) -> None:
        """Say whether `state_dict` holds what has been fed."""
        super().persistent(mode)
        self._persistent[_NEVER_EQUAL] = False

    def merge_state(self, incoming_state: Any) -> None:
        """Add what another metric has seen, or its `metric_state`."""
        theirs = getattr(incoming_state, "metric_state", incoming_state)
        if not isinstance(theirs, dict):
            raise InputError(f"cannot merge {show(theirs)}.\nGive a metric, or its metric_state.")
        self._update_count += getattr(incoming_state, "update_count", 1)
        self._reduce_states({states.IMAGE_IDS: [], _NEVER_EQUAL: torch.tensor(np.nan)} | theirs)

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Draw one result of `compute`, or a list of them as steps. Returns the figure and axes."""
        given = self.compute() if val is None else val
        drawn = _summary(given) if isinstance(given, dict) else list(map(_summary, given))
        return self._plot(drawn, ax)

    def tm_to_coco(self, name: str = "tm_map_input") -> None:
        """Write what has been fed as COCO JSON, with torchmetrics' own code."""
        twin = self._torchmetrics_twin()
        twin.iou_type = Settings.of(self).iou_type
        for state in twin.metric_state:
            setattr(twin, state, getattr(self, state))
        twin.tm_to_coco(name)

    def coco_to_tm(self, *args: Any, **kwargs: Any) -> Any:
        """Read COCO JSON as predictions and targets, with torchmetrics' own code."""
        return self._torchmetrics_twin().coco_to_tm(*args, **kwargs)

    def _torchmetrics_twin(self) -> Any:
        theirs = import_module("torchmetrics.detection.mean_ap").MeanAveragePrecision
        return theirs(backend=self.backend)

    def _states(self) -> states.States:
        return states.as_arrays({name: getattr(self, name) for name in states.NAMES})

    # torchmetrics' own ways with states go tensor by tensor. They are left to a subclass's states.

    @contextmanager
    def _own_states_hidden(self) -> Iterator[None]:
        defaults = self._defaults
        reductions = self._reductions
        self._defaults = {k: v for k, v in defaults.items() if k not in _OWN_STATES}
        self._reductions = {k: v for k, v in reductions.items() if k not in _OWN_STATES}
        try:
            yield
        finally:
            self._defaults = defaults | self._defaults
            self._reductions = reductions

    def _apply(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with self._own_states_hidden():  # they stay on the host, in their own precision
            return super()._apply(fn, *args, **kwargs)

    def _move_list_states_to_cpu(self) -> None:
        with self._own_states_hidden():
            super()._move_list_states_to_cpu()

    def _copy_state_dict(self) -> dict[str, Any]:
        with self._own_states_hidden():
            others: dict[str, Any] = super()._copy_state_dict()
        return others | {name: list(getattr(self, name)) for name in states.NAMES}

    def _sync_dist(self, dist_sync_fn: Any = None, process_group: Any = None) -> None:
        """All at once, so the processes may have seen different numbers of images."""
        usual = import_module("torchmetrics.utilities.distributed").gather_all_tensors
        group = process_group or self.process_group
        with self._own_states_hidden():
            super()._sync_dist(dist_sync_fn or usual, group)
        if dist_sync_fn in (None, usual):
            parts = gathering.from_every_process(self._states(), group)
        else:
            parts = gathering.through_tensors(self._states(), dist_sync_fn, group, self.device)
        for name, items in states.gathered(parts).items():
            setattr(self, name, list(map(_as_tensors, items)))


def _given_or(given: Any, default: Any) -> Any:
    return np.asarray(default if given is None or not len(np.atleast_1d(given)) else given).tolist()


def _as_tensors(value: Any, device: Any = None) -> Any:
    if isinstance(value, dict):
        return {key: _as_tensors(inner, device) for key, inner in value.items()}
    if not isinstance(value, np.ndarray):
        return value
    return torch.from_numpy(value) if device is None else torch.tensor(value, device=device)


def _summary(figures: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in figures.items()
        if getattr(value, "ndim", None) == 0 and key != "classes" and "per_class" not in key
    }
