"""Choosing the reader for a source."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from detmap.io import coco, columns
from detmap.io.options import InputOptions
from detmap.io.records import Records, Role
from detmap.io.sources import plain_file, reading


def read(given: Any, role: Role, options: InputOptions) -> Records:
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        with reading(path), plain_file(path) as plain:
            return coco.read(plain, str(path), role)
    source = "the ground truth" if role == "annotation" else "the detections"
    if isinstance(given, np.ndarray):
        return columns.from_array(given, source, role)
    if isinstance(given, Mapping) and "annotations" not in given and "bbox" in given:
        return columns.from_columns(given, source, role)
    return coco.from_parsed(given, source, role)
