"""`view`: every detection and miss, in a browser."""

from __future__ import annotations

import os
import secrets
from collections.abc import Sequence
from typing import Any

from detmap.errors import import_extra
from detmap.evaluation.comparison import Comparison, model_names, path_of
from detmap.evaluation.entry import delivered, entry_point
from detmap.evaluation.options import ScoringOptions
from detmap.evaluation.pipeline import Pipeline
from detmap.io.options import Unpack
from detmap.pages.viewer.content import Content
from detmap.pages.viewer.review import Review
from detmap.pages.viewer.viewer import Viewer, base_address, listening
from detmap.support.parallel import thread_count

__all__ = ["Viewer", "view"]


@entry_point(ScoringOptions)
def view(
    gt: Any,
    *models: Any,
    port: int = 0,
    proxy: str | None = None,
    labels: Sequence[str] | None = None,
    slice_by: str | Sequence[str] | None = None,
    attributes: Any = None,
    confidence: Any = None,
    review_file: str | os.PathLike[str] | None = None,
    **options: Unpack[ScoringOptions],
) -> Viewer:
    """Start the viewer in the background, on this machine only. It needs the `view` extra.

    Parameters
    ----------
    gt, *models
        The ground truth and each model's detections, as for `evaluate`. Evaluations, and evaluators
        that keep their shapes, need no ground truth.
    port
        By default, any free one.
    proxy
        In a hosted notebook, the address at which its proxy offers the port, as in
        "/user/me/proxy/{port}/".
    labels
        What to call the models, in place of their files.
    slice_by, attributes
        The image attributes to filter by, and a table of them. By default, the table's columns
        and the images' own fields.
    confidence
        The confidence threshold to start at: a number, or a choice from `threshold` or its file.
        By default each model is at its best F1, as in `evaluate`.
    review_file
        Where the Labels page keeps your decisions. By default, among your own settings.
    **options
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

    pipeline = Pipeline(gt, models, options, confidence=confidence, draws_photos=True)
    pipeline.score_for([pipeline.protocol.headline, *pipeline.protocol.metrics])
    names = model_names(pipeline.inputs.models, labels)
    with listening(port) as socket:
        secret = secrets.token_urlsafe(24)
        url = f"{base_address(socket, proxy)}{secret}/"
        comparison = Comparison(dict(zip(names, pipeline.evaluations(), strict=True)))
        truth = path_of(gt, 0)
        content = Content.of(
            comparison, truth.name if truth else None, options.get("images"), slice_by, attributes
        )
        review = Review(
            content,
            truth,
            [path_of(own, 1) for own in pipeline.inputs.models],
            options,
            review_file,
        )
        content.warnings = delivered(content.warnings)
        served = application(content, review, thread_count(), secret, any_host=proxy is not None)
        return Viewer(served, socket.dup(), url)
