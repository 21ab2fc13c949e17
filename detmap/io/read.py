"""Choosing the reader for a source. Each reader is imported only when it is needed."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from detmap.errors import InputError, import_extra
from detmap.io.formats import coco, columns
from detmap.io.options import InputOptions
from detmap.io.records import Records, Role
from detmap.io.shapes import geometries
from detmap.io.sources import plain_file, reading

_HEAD_BYTES = 1 << 14
_LABELME_KEY = re.compile(r'"(shapes|imagePath|imageData)"\s*:')
_COCO_KEY = re.compile(r'"(annotations|image_id)"\s*:')
_YAML_KEY = re.compile(r"^(names|nc|train|val|test|path)\s*:", re.MULTILINE)


def read(
    given: Any, options: InputOptions, truth: Records | None = None, *, source: str = ""
) -> Records:
    """Read the ground truth; or, once that is given, the detections."""
    role: Role = "annotation" if truth is None else "detection"
    if options.protocol.geometry != "bbox":
        geometries.reader(options.protocol.geometry)
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        with reading(path):
            if not path.is_dir():
                return read_file(path, role, options, source)
            from detmap.io.read_folder import read_folder

            found = read_folder(path, role, options, truth)
            return read_file(found, role, options) if isinstance(found, Path) else found

    source = source or ("the ground truth" if truth is None else "the detections")
    if isinstance(given, np.ndarray):
        return columns.from_array(given, source, role)
    if hasattr(given, "__arrow_c_stream__") or hasattr(given, "__dataframe__"):
        import_extra("pyarrow", "tables")
        from detmap.io.formats import table_records
        from detmap.io.parsing import table_files

        return table_records.read(*table_files.from_frame(given, source), source, role)
    if (
        isinstance(given, Mapping)
        and "annotations" not in given
        and given.keys() & {"bbox", "image_id"}
    ):
        return columns.from_columns(given, source, role, options.protocol.geometry)
    return coco.from_parsed(given, source, role, options.protocol.geometry)


def read_file(path: Path, role: Role, options: InputOptions, source: str = "") -> Records:
    source, chosen = source or str(path), options.format_of(role)
    with plain_file(path) as plain:
        with open(plain, "rb") as file:
            head = file.read(_HEAD_BYTES)
        kind = chosen or _recognise(head, plain, role)
        if kind == "coco":
            return coco.read(plain, source, role, options.protocol.geometry)
        if kind == "table":
            import_extra("pyarrow", "tables")
            from detmap.io.formats import table_records
            from detmap.io.parsing import table_files

            if head.startswith(b"PAR1"):
                return table_records.read(
                    *table_files.from_parquet([str(plain)], source), source, role
                )
            return table_records.read(*table_files.from_delimited(plain, source), source, role)
        if role == "detection":
            if kind not in ("voc", "dota") or _text_of(head).startswith("<"):
                raise InputError(
                    f"{source} is not a file of detections; it looks like ground truth.\n"
                    "Give the ground truth first and the detections second. For a text file per "
                    "image, give their folder."
                )
            from detmap.io.formats.text_folders import read_devkit

            return read_devkit([source], source, options.protocol.geometry)
        if kind == "yolo":
            from detmap.io.formats.yolo import read_dataset

            return read_dataset(path, options)
        if kind == "labelme":
            from detmap.io.formats import labelme

            return labelme.read(plain.parent, [os.path.join(plain.parent, plain.name)], source)
        if kind in ("text", "dota"):
            raise InputError(
                f"{source} is one file.\nFor a text file per image, give their folder."
            )
        from detmap.io.formats import xml_formats

        return xml_formats.read(
            plain.parent, [os.path.join(plain.parent, plain.name)], source, chosen
        )


def _recognise(head: bytes, path: Path, role: Role) -> str:
    if head.startswith((b"\x80", b"PK\x03\x04", b"\x93NUMPY", b"\xd0\xcf")):
        raise InputError(
            f"{path.name} is a pickle, an archive or a workbook, which detmap does not open.\n"
            "Unpack it, or save the boxes as JSON, CSV or Parquet."
        )
    if head.startswith(b"PAR1"):
        return "table"
    text, suffix = _text_of(head), path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return "yolo"
    if text.startswith("<"):
        return "voc"
    if text.startswith(("[", "{")):
        return "labelme" if _LABELME_KEY.search(text) and not _COCO_KEY.search(text) else "coco"
    if _YAML_KEY.search(text):
        return "yolo"
    if role == "detection" and re.match(
        r"((comp\d.*_)?det_[a-z]+\d*|Task[12])_.+\.txt$", path.name
    ):
        return "voc"
    spoilt_json = suffix in (".json", ".jsonl") and "," not in text.partition("\n")[0]
    return "coco" if spoilt_json or not text else "table"


def _text_of(head: bytes) -> str:
    return head.decode(json.detect_encoding(head), "replace").lstrip()
