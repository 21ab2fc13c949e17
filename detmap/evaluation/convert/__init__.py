"""`convert`: any input as COCO, YOLO or VOC, with whatever that format can hold."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from detmap.errors import InputError
from detmap.evaluation.convert import coco, voc, yolo
from detmap.evaluation.convert.contents import SHAPES, Contents
from detmap.evaluation.entry import delivered, entry_point
from detmap.evaluation.inputs import is_matched
from detmap.evaluation.options import ShapeOptions, protocol_of
from detmap.evaluation.pipeline import Pipeline
from detmap.evaluation.sources import NoShapes, reading_keywords
from detmap.io.load import Loaded, load
from detmap.io.options import InputOptions, Unpack
from detmap.support.checks import check_choice
from detmap.support.run_files import refuse_inputs

_WRITERS = {"coco": coco.write, "yolo": yolo.write, "voc": voc.write}


@entry_point(ShapeOptions)
def convert(
    gt: Any,
    dt: Any = None,
    *,
    out: str | os.PathLike[str],
    to: str = "coco",
    **options: Unpack[ShapeOptions],
) -> list[Path]:
    """Write any input as COCO, YOLO or VOC. A warning names whatever that format cannot hold.

    Parameters
    ----------
    gt, dt
        As for `evaluate`. The detections may be left out. An evaluation, or an evaluator that
        keeps its shapes, stands for both.
    out
        The folder to write. For COCO with no detections, it may name one .json file.
    to
        "coco", "yolo" or "voc".
    **options
        The reading, such as `box_format` or `classes`. A `geometry` keeps only that kind of shape.

    Returns
    -------
    list of Path
        The ground truth as written, and then any detections.

    Examples
    --------
    >>> import tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> [path.name for path in convert(gt, dt, out=folder.name)]
    ['gt.json', 'dt.json']
    >>> folder.cleanup()
    """
    check_choice(to := str(to).lower(), _WRITERS, "to")
    detected = dt is not None or is_matched(gt)
    for path in coco.paths_for(out, detected=detected) if to == "coco" else ():
        refuse_inputs(path)
    given: tuple[Any, Any] | None = gt, [] if dt is None else dt
    if is_matched(gt) and not isinstance(gt, str | os.PathLike):
        basis = Pipeline(gt, [dt], options, count=1).evaluation().basis
        if isinstance(basis.source, NoShapes):
            raise basis.source.refusal("it cannot be converted")
        written = basis.loaded.written
        given = getattr(basis.source, "given", None)
    else:
        reading = InputOptions.of(protocol_of(options), reading_keywords(options))
        written = load(gt, [] if dt is None else dt, reading).written
    written.options.protocol._check_has_boxes("convert")
    loaded = Loaded.of(written, written.options, keep_unlisted=True)
    if not loaded.truths.sized and to != "yolo":
        raise InputError(
            f"{to.upper()} boxes are in pixels, but the images' sizes are not known.\n"
            "Pass --images with their folder."
        )
    contents = Contents.of(loaded, given, detected=detected)
    if options.get("geometry") or loaded.truths.shapes:
        contents.leave_out({*SHAPES} - {*written.options.protocol._spec.fields})
    warnings = [*loaded.remarks.warnings]
    paths = _WRITERS[to](contents, out, warnings)
    delivered(warnings)
    return paths
