"""`view`: every detection and miss, in a browser."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from detmap.errors import announce, import_extra
from detmap.evaluation.inputs import BY_DEFAULT, Inputs
from detmap.evaluation.pipeline import pipeline
from detmap.io.options import InputKeywords, Unpack
from detmap.pages.shared.model import file_name_of, model_names
from detmap.pages.viewer.study import Study
from detmap.pages.viewer.viewer import Viewer, listening
from detmap.protocols import Protocol

__all__ = ["Viewer", "view"]


def view(
    gt: Any,
    *models: Any,
    port: int = 0,
    labels: Sequence[str] | None = None,
    slice_by: str | Sequence[str] | None = None,
    attributes: Any = None,
    confidence: Any = None,
    protocol: str | Protocol = BY_DEFAULT,
    geometry: str | None = None,
    sigmas: Sequence[float] | None = None,
    iou: float | Sequence[float] | None = None,
    max_detections: int | Sequence[int] | None = None,
    class_agnostic: bool | None = None,
    threads: int | None = None,
    **input_options: Unpack[InputKeywords],
) -> Viewer:
    """Start the viewer in the background, on this machine only. It needs the `view` extra.

    Parameters
    ----------
    gt, *models
        The ground truth and each model's detections, as for `evaluate`. An `Evaluator` that keeps
        its shapes needs no ground truth.
    port
        By default, any free one.
    labels
        What to call the models, in place of their files.
    slice_by, attributes
        The image attributes to filter by, and a table of them. By default, the table's columns
        and the images' own fields.
    confidence
        The confidence threshold to start at: a number, or a choice from `threshold` or its file.
        By default each model is at its best F1, as in `evaluate`.
    protocol, geometry, sigmas, iou, max_detections, class_agnostic, threads
        As for `evaluate`.
    **input_options
        As for `evaluate`. `images` is the folder of the photos.

    Returns
    -------
    Viewer
        Open its `url`, or leave it as a notebook cell's last value. It serves until `stop()`, or
        until Python exits.

    Examples
    --------
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> with view(gt, [gt[0] | {"score": 0.05}]) as viewer:
    ...     viewer.url.startswith("http://127.0.0.1:")
    True
    """
    for module in "starlette", "uvicorn":
        import_extra(module, "view")
    from detmap.pages.viewer.routes import application

    inputs = Inputs.of(gt, models)
    names = model_names(inputs.models, labels)
    rules = inputs.rules(protocol, iou, max_detections, class_agnostic, geometry, sigmas)
    with listening(port) as socket, pipeline(rules, threads, input_options, confidence) as steps:
        runs = dict(zip(names, steps.evaluate_each(inputs), strict=True))
        study = Study(file_name_of(gt), runs, steps, slice_by, attributes)
        announce(study.warnings)
        return Viewer(application(study, threads), socket.dup())
