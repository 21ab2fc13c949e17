"""A `compute_metrics` for the Trainer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from detmap.errors import InputError, import_extra
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.evaluator import Evaluator
from detmap.huggingface.gathering import WholeLabels, is_batch_of_labels, mend_trainer
from detmap.huggingface.labels import unpadded
from detmap.streaming.batches import entries_of
from detmap.streaming.frames import Fit
from detmap.streaming.targets import size_of
from detmap.support.checks import as_array
from detmap.support.dtypes import Floats

__all__ = ["ComputeMetrics"]

Labels = Sequence[Mapping[str, Any]]


class ComputeMetrics:
    """Scores a DETR-like model in a Trainer that has `eval_do_concat_batches=False`.

    Making one also makes this process's Trainers gather a detector's labels whole. Without that,
    they lose objects in a short last batch, and fail with several processes.

    Parameters
    ----------
    image_processor
        The one that made the labels. It says how much of each image is padding, and its
        `post_process_object_detection` turns the outputs into detections.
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
        if getattr(image_processor, "do_convert_annotations", None) is False:
            evaluator_options.setdefault("gt_box_format", "xyxy")
        self._processor = image_processor
        self._per_class = per_class
        self._batches: list[tuple[list[Any], list[Any]]] = []  # detections and labels
        self.evaluator = Evaluator(**evaluator_options)  # holds the last evaluation
        self.result: Evaluation | None = None
        mend_trainer(ComputeMetrics)

    def __call__(self, evaluation: Any, compute_result: bool = True) -> dict[str, float]:
        """With `batch_eval_metrics`, the Trainer calls this for each batch and wants only the last answer."""
        batches = self._batches
        self.reset()  # so that an evaluation that fails leaves nothing behind
        for outputs, labels in _batches(evaluation.predictions, evaluation.label_ids):
            _check_whole(labels, full_size=len(batches[0][1]) if batches else 0)
            found = self._detections(outputs, labels)
            found, labels = entries_of(found, labels, self.evaluator._stream.options)
            batches.append((found, unpadded(labels, self._processor)))
        if not compute_result:
            self._batches = batches
            return {}
        self.result = self._scored(batches)
        return self.result.to_flat_dict(per_class=self._per_class)

    def reset(self) -> None:
        """Forget the batches of an evaluation that did not finish."""
        self._batches = []

    def _detections(self, outputs: Any, labels: Labels) -> Any:
        """In pixels, as if the outputs were fractions of the image without its padding."""
        torch = import_extra("torch", "torch")
        logits, boxes = (torch.as_tensor(array).float() for array in _logits_and_boxes(outputs))
        if len(logits) != len(labels) or any(_length(own, "orig_size") != 2 for own in labels):
            raise InputError(
                "the labels are not one per image, each with its orig_size.\n"
                "Pass eval_do_concat_batches=False to TrainingArguments, and keep the image "
                "processor's labels whole."
            )
        sizes = [tuple(as_array(label["orig_size"], "orig_size").tolist()) for label in labels]
        return self._processor.post_process_object_detection(
            SimpleNamespace(logits=logits, pred_boxes=boxes), threshold=0.0, target_sizes=sizes
        )

    def _scored(self, batches: list[tuple[list[Any], list[Any]]]) -> Evaluation:
        """Outputs are fractions of the padded image, as the labels are, unless they plainly are not.

        A model that was trained with a pixel mask, such as the original DETR, leaves the padding out.
        """
        padded = [(list(map(_over_padding, found, labels)), labels) for found, labels in batches]
        fit = Fit()
        for found, labels in padded:
            for detections, label in zip(found, labels, strict=True):
                if ((growth := _growth(label)) != 1).any():
                    fit += Fit.of(detections, label, growth, self.evaluator._stream.options)
        self.evaluator.reset()
        for found, labels in batches if fit.favours_the_other else padded:
            self.evaluator.update(found, labels)
        return self.evaluator.compute()


def _growth(label: Mapping[str, Any]) -> Floats:
    """How many times wider and higher the padding made the image."""
    padded = size_of(label, "padded_size", "a label")
    return (padded / size_of(label, "orig_size", "a label"))[::-1]


def _over_padding(found: Mapping[str, Any], label: Mapping[str, Any]) -> Mapping[str, Any]:
    if ((growth := _growth(label)) == 1).all():
        return found
    return {**found, "boxes": as_array(found["boxes"], "boxes") * np.tile(growth, 2)}


def _batches(outputs: Any, labels: Any) -> Iterator[tuple[Any, Any]]:
    if is_batch_of_labels(labels):
        yield outputs, labels
    else:
        yield from zip(outputs, labels, strict=True)


def _check_whole(labels: Labels, full_size: int) -> None:
    """For a loop that `mend_trainer` does not reach, which cuts every tensor to the batch's length."""
    if isinstance(labels, WholeLabels) or not labels:
        return
    longest = max(_length(label, key) for label in labels for key in ("class_labels", "orig_size"))
    most_objects = max(_length(label, "class_labels") for label in labels)
    is_short = len(labels) < full_size or longest == 1
    if is_short and longest == len(labels) and longest in (1, most_objects):
        raise InputError(
            f"the last batch is short, and its labels seem to be cut to its length of {len(labels)}."
            "\nIn your own evaluation loop, gather the labels with use_gather_object=True and "
            "give them to a detmap.Evaluator. eval_use_gather_object=True would cut the outputs."
        )


def _length(label: Mapping[str, Any], key: str) -> int:
    return len(label.get(key, ()))


def _logits_and_boxes(outputs: Any) -> tuple[Any, Any]:
    """The Trainer drops the outputs' names. These two come first after the losses."""
    arrays = [output for output in outputs if getattr(output, "ndim", 0) == 3]
    if len(arrays) < 2 or tuple(arrays[1].shape) != (*arrays[0].shape[:2], 4):
        raise InputError(
            "the model's outputs do not start with logits and pred_boxes.\n"
            "Return those two from the Trainer's preprocess_logits_for_metrics."
        )
    return arrays[0], arrays[1]
