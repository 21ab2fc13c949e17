"""A `compute_metrics` for the Trainer of Hugging Face's transformers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from detmap.errors import InputError, import_extra
from detmap.evaluation.evaluator import Evaluator
from detmap.scoring.result import Result
from detmap.support.checks import as_array

__all__ = ["ComputeMetrics"]


class ComputeMetrics:
    """Scores a DETR-like model in a Trainer that has `eval_do_concat_batches=False`.

    Parameters
    ----------
    image_processor
        The model's. Its `post_process_object_detection` turns the outputs into detections.
    per_class
        Add each class's AP to the metrics.
    **evaluator_options
        As for `Evaluator`, such as `names=model.config.id2label`.

    Examples
    --------
    >>> Trainer(model, args, compute_metrics=ComputeMetrics(processor))  # doctest: +SKIP
    """

    def __init__(
        self, image_processor: Any, *, per_class: bool = False, **evaluator_options: Any
    ) -> None:
        self._processor, self._per_class = image_processor, per_class
        self._is_finished = False
        self.evaluator = Evaluator(
            **evaluator_options
        )  # it holds the last evaluation until the next
        self.result: Result | None = None

    def __call__(self, evaluation: Any, compute_result: bool = True) -> dict[str, float]:
        """With `batch_eval_metrics`, the Trainer calls this for each batch and wants only the last answer."""
        if self._is_finished:
            self.evaluator.reset()
        self._is_finished = True  # so that an evaluation that fails leaves nothing behind
        for outputs, targets in _batches(evaluation.predictions, evaluation.label_ids):
            self.evaluator.update(self._detections(outputs, targets), targets)
        self._is_finished = compute_result
        if not compute_result:
            return {}
        self.result = self.evaluator.compute()
        return self.result.to_flat_dict(per_class=self._per_class)

    def _detections(self, outputs: Any, targets: Sequence[Mapping[str, Any]]) -> Any:
        torch = import_extra("torch", "torch")
        logits, boxes = (torch.as_tensor(array).float() for array in _logits_and_boxes(outputs))
        if len(logits) != len(targets) or any(
            len(target.get("orig_size", ())) != 2 for target in targets
        ):
            raise InputError(
                "the labels are not one per image, each with its orig_size.\n"
                "Pass eval_do_concat_batches=False to TrainingArguments, and keep the image "
                "processor's labels whole."
            )
        sizes = [tuple(as_array(target["orig_size"], "orig_size").tolist()) for target in targets]
        return self._processor.post_process_object_detection(
            SimpleNamespace(logits=logits, pred_boxes=boxes), threshold=0.0, target_sizes=sizes
        )


def _batches(outputs: Any, labels: Any) -> Iterator[tuple[Any, Any]]:
    is_one_batch = bool(len(labels)) and isinstance(labels[0], Mapping)
    yield from [(outputs, labels)] if is_one_batch else zip(outputs, labels, strict=True)


def _logits_and_boxes(outputs: Any) -> tuple[Any, Any]:
    """The Trainer drops the outputs' names. These two come first after the losses."""
    arrays = [output for output in outputs if getattr(output, "ndim", 0) == 3]
    if len(arrays) < 2 or tuple(arrays[1].shape) != (*arrays[0].shape[:2], 4):
        raise InputError(
            "the model's outputs do not start with logits and pred_boxes.\n"
            "Return those two from the Trainer's preprocess_logits_for_metrics."
        )
    return arrays[0], arrays[1]
