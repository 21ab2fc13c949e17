"""YOLO: a folder of labels or of predictions, or a data.yaml with its images."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap.errors import InputError
from detmap.io.formats import line_records
from detmap.io.formats.source import Source
from detmap.io.formats.yolo import lines as yolo_lines
from detmap.io.records import Records
from detmap.support.dtypes import Floats2D

_OVERHANG = 1.5  # a fraction passes 1 where a box leaves the frame, but seldom by this much
_SAMPLE = 5000


def read(source: Source) -> Records:
    if source.truth is not None:
        stated = source.truth.format == "yolo"
        records = yolo_lines.as_records(source, source.lines, source.truth.pose, stated=stated)
        return line_records.with_file_per_image(records, source)
    from detmap.io.formats.yolo import dataset

    return dataset.read_folder(source) if source.is_folder else dataset.read_yaml(source)


def recognises(source: Source) -> bool:
    """Tell them from `class score a b c d`. The other options decide only if the numbers cannot."""
    if not source.is_folder:
        return True
    lines, options, likely = source.lines, source.options, None
    if source.truth is not None:
        if source.truth.format == "yolo" and options.box_format in (None, "cxcywh"):
            likely = "yolo"
        elif options.box_format or options.normalized:
            likely = "text"
    if not len(lines):
        return likely != "text"
    step, width = max(len(lines) // _SAMPLE, 1), 5 if source.role == "detection" else 4
    sample = replace(lines, first=lines.first[::step], count=lines.count[::step])
    values = sample.columns(0, width)[sample.count >= width]
    named = lines.label.spread([isinstance(label, str) for label in lines.label.values])
    in_pixels = (values[:, :4] > _OVERHANG).any(axis=1)  # a fifth number may be a track id
    if not len(values) or named.mean() > 0.5 or in_pixels.mean() > 0.5:
        return False
    if source.role == "annotation" or (sample.count > 5).any() or (values[:, 4] > _OVERHANG).any():
        return True

    # Both are all fractions here. Read the wrong way, many boxes leave the frame.
    yolo_fits = _share_in_frame(values[:, :4], centred_only=True)
    text_fits = _share_in_frame(values[:, 1:])
    if yolo_fits >= 0.9 and not (likely == "text" and text_fits >= yolo_fits):
        return True
    if abs(yolo_fits - text_fits) > 0.1 and (likely != "yolo" or len(values) >= 20):
        return yolo_fits > text_fits
    if likely:
        return likely == "yolo"
    raise InputError(
        f"{lines.locate(0)}: {lines.shown(0)} could have its score first or last.\n"
        "Pass --dt-format yolo for `class cx cy w h conf`, or --dt-format text for `class score a "
        "b c d`."
    )


def _share_in_frame(boxes: Floats2D, *, centred_only: bool = False) -> float:
    place, extent, slack = boxes[:, :2], boxes[:, 2:], 0.02
    readings = [np.abs(place - 0.5) + extent / 2 <= 0.5 + slack]
    if not centred_only:
        readings += [place + extent <= 1 + slack, place <= extent]
    return max(float(np.mean(fits.all(axis=1))) for fits in readings)
