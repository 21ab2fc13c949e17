"""Making the Trainer gather a detector's labels image by image.

It takes each tensor to have a row per image, and a label's have a row per object. So it cuts
those of a short last batch to the number of images, and cannot gather them from several processes.
Its `eval_use_gather_object` cuts the tuple of outputs instead, and lasts for one evaluation.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

# A subclass may replace any of these without calling the Trainer's.
_EVALUATING = "evaluate", "predict", "evaluation_loop"


class WholeLabels(list[Any]):
    """A batch's labels, none of them cut. The Trainer keeps a list's type."""


def is_batch_of_labels(data: Any) -> bool:
    return isinstance(data, list | tuple) and bool(data) and isinstance(data[0], Mapping)


def mend_trainer(metrics_class: type[Any]) -> None:
    """Once per process, and only if it uses transformers."""
    if "transformers" not in sys.modules:
        return
    trainer = import_module("transformers").Trainer
    if not vars(trainer).get("_detmap_gathers"):
        for name in _EVALUATING:
            setattr(trainer, name, _gathering_by_image(getattr(trainer, name), metrics_class))
        trainer._detmap_gathers = True


def _gathering_by_image(own: Callable[..., Any], metrics_class: type[Any]) -> Callable[..., Any]:
    @functools.wraps(own)
    def evaluate(self: Any, *args: Any, **kwargs: Any) -> Any:
        usual = self.gather_function
        if is_ours := isinstance(self.compute_metrics, metrics_class):
            self.compute_metrics.reset()  # the last evaluation may have been cut short

        def gather(data: Any) -> Any:
            if is_batch_of_labels(data) and "class_labels" in data[0]:
                return _gathered(data, self.accelerator)
            if is_ours:
                return self.accelerator.gather_for_metrics(data)
            return usual(data)

        self.gather_function = gather
        try:
            return own(self, *args, **kwargs)
        finally:
            if self.gather_function is gather:
                self.gather_function = usual

    return evaluate


def _gathered(labels: Any, accelerator: Any) -> WholeLabels:
    if accelerator.num_processes > 1:  # a pickled tensor would open its GPU in every process
        labels = import_module("accelerate.utils").send_to_device(labels, "cpu")
    return WholeLabels(accelerator.gather_for_metrics(list(labels), use_gather_object=True))
