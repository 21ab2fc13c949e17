"""From what the user gave to `Records`: telling its form, and choosing the format that reads it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from detmap.errors import InputError, show
from detmap.io.folders import ending_in, files_under, label_files
from detmap.io.formats import FORMATS, Format, columns
from detmap.io.formats.source import Source
from detmap.io.options import InputOptions
from detmap.io.records import Records, Role
from detmap.io.sources import UNFINISHED, is_saved_matches, plain_file, reading
from detmap.kernels.json_records import NAME_KEYS
from detmap.support.checks import as_column

_TWO_SETS = " To compare two sets of labels, pass --no-scores."
_HEAD_BYTES = 1 << 14
_YAML_KEY = re.compile(r"^(names|nc|train|val|test|path)\s*:", re.MULTILINE)
_SUFFIXES = {
    "xml": (".xml",),
    "mat": (".mat",),
    "json": (".json", ".jsonl", ".json.gz", ".jsonl.gz", ".odgt", ".manifest"),
    "parquet": (".parquet", ".csv", ".tsv"),
}


def read(
    given: Any, options: InputOptions, truth: Records | None = None, *, name: str = ""
) -> Records:
    """Read the ground truth; or, once that is given, the detections."""
    records = _read(given, options, truth, name)
    if isinstance(records.categories, list) and not records.categories and len(records):
        records.categories = None
    if records.label_names is not None:
        from detmap.io.join.class_names import apply_names

        apply_names(records)
    return records


def _read(given: Any, options: InputOptions, truth: Records | None, name: str) -> Records:
    if isinstance(given, str | os.PathLike):
        with reading(path := Path(given)):
            if path.is_dir():
                return _read_folder(path, options, truth)
            return _read_file(path, options, truth, name)

    role: Role = "annotation" if truth is None else "detection"
    name = name or ("the ground truth" if truth is None else "the detections")
    if hasattr(given, "getAnnIds"):  # a COCO object, ours or another library's
        scan = getattr(given, "_scanned", lambda *_: None)
        scanned: Records | None = (
            None if options.protocol._conditions else scan(role, options.protocol.geometry)
        )
        return _read(given.dataset, options, truth, name) if scanned is None else scanned
    if (
        not isinstance(given, np.ndarray)
        and (run := _as_run(given, options, role, name)) is not None
    ):
        return run
    if isinstance(given, np.ndarray):
        return columns.from_array(given, name, role)
    if hasattr(given, "with_format"):  # Hugging Face's
        if isinstance(given, Mapping):
            raise InputError(f"{name} holds the splits {', '.join(given)}.\nGive one of them.")
        given = given.with_format("arrow")[:]
    if hasattr(given, "__arrow_c_stream__") or hasattr(given, "__dataframe__"):
        formats = [format for format in FORMATS if "frame" in format.forms(role)]
        return _read_source(Source(name, given, options, truth, "frame", Path(), []), formats)
    is_columns = isinstance(given, Mapping) and "annotations" not in given
    if is_columns and given.keys() & {"bbox", "image_id"}:
        records = columns.from_columns(given, name, role, options.protocol.geometry)
        for key in given.keys() & NAME_KEYS:
            names = as_column(np.asarray(given[key], object), key, len(records))
            records.label_names = columns.keys_of(names, key, [])
        asked = [field for field in options.protocol._fields if field in given and truth is None]
        records.fields = {
            field: as_column(given[field], field, len(records)).astype(object) for field in asked
        }
        return records
    first = given[0] if isinstance(given, list | tuple) and given else given
    head = "{" + "".join(f'"{key}": [' for key in _keys_in(first))
    head = head if first is given else f"[{head}"
    formats = [format for format in FORMATS if "json" in format.forms(role)]
    return _read_source(Source(name, given, options, truth, "json", Path(), [], head), formats)


def _as_run(given: Any, options: InputOptions, role: Role, name: str) -> Records | None:
    """Its records, if it is what a model's library gave."""
    from detmap.io import outputs

    is_data_set = outputs.supervision.is_data_set(given)
    if not (is_data_set or isinstance(given, Iterator) or outputs.is_run(given)):
        return None
    from detmap.io.outputs import run

    return (run.read_data_set if is_data_set else run.read)(given, options, role, name)


def _keys_in(value: Any, depth: int = 5) -> Iterator[Any]:
    """Enough of some parsed JSON to recognise its format by."""
    if isinstance(value, Mapping) and depth:
        for key, inner in islice(value.items(), 50):
            yield key
            yield from _keys_in(inner[0] if isinstance(inner, list) and inner else inner, depth - 1)


def _allowed(options: InputOptions, truth: Records | None) -> dict[Format, list[str]]:
    """The formats that the options leave, each with its forms."""
    role, chosen = (
        ("annotation", options.gt_format) if truth is None else ("detection", options.dt_format)
    )
    return {f: f.forms(role) for f in FORMATS if f.forms(role) and chosen in (None, f.name)}


def _read_source(source: Source, formats: list[Format]) -> Records:
    recognised = (f for f in formats if len(formats) == 1 or f.reader.recognises(source))
    chosen = next(recognised, None)
    if chosen is None and source.form == "json/":
        raise InputError(
            f"{source.name} holds {len(source.paths):,} files such as "
            f"{show(source.file_names[0])}, which is in no format that detmap reads from a folder."
            f"\nGive one file, or a folder of one of these: {', '.join(f.name for f in formats)}."
        )
    records: Records = (chosen or formats[0]).reader.read(source)
    if source.is_folder and not source.paths:
        records.warnings.append(
            f"{source.name} is empty, so it gives no boxes. Check that it is the right folder."
        )
    return records


def _read_file(path: Path, options: InputOptions, truth: Records | None, name: str = "") -> Records:
    name, allowed = name or str(path), _allowed(options, truth)
    with plain_file(path) as plain:
        syntax, head = _syntax_of(plain)
        formats = [format for format, forms in allowed.items() if syntax in forms]
        if not formats and truth is not None and syntax in ("xml", "yaml", "mat"):
            raise InputError(
                f"{name} is not a file of detections; it looks like ground truth.\n"
                f"Give the ground truth first and the detections second.{_TWO_SETS}"
            )
        # A format that the user names is tried on any file.
        formats = formats or [f for f, forms in allowed.items() if not forms[0].endswith("/")]
        if not formats:
            raise InputError(f"{name} is one file.\nFor a text file per image, give their folder.")
        paths = [os.path.join(plain.parent, plain.name)]
        records = _read_source(
            Source(name, path, options, truth, syntax, plain.parent, paths, head), formats
        )
    if options.split and not records.is_split and truth is None:
        from detmap.io.splits import is_named_after

        records.is_split = is_named_after(path, options.split)
    return records


def _syntax_of(path: Path) -> tuple[str, str]:
    """A file's syntax, and how its text starts."""
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_saved_matches(path):
        raise InputError(
            f"{path.name} holds saved matches, which have no shapes.\n"
            "Give it to merge, threshold or diff."
        )
    if head.startswith(UNFINISHED):
        raise InputError(
            f"{path.name} is an unfinished run.\nRun detmap predict again to finish it."
        )
    if head.startswith((b"\x80", b"PK\x03\x04", b"\x93NUMPY", b"\xd0\xcf")):
        raise InputError(
            f"{path.name} is a pickle, an archive or a workbook, which detmap does not open.\n"
            "Unpack it, or save the boxes as JSON, CSV or Parquet."
        )
    text, suffix = head.decode(json.detect_encoding(head), "replace").lstrip(), path.suffix.lower()
    signs = (
        ("mat", head.startswith(b"MATLAB ")),
        ("parquet", head.startswith(b"PAR1")),
        ("yaml", suffix in (".yaml", ".yml")),
        ("xml", text.startswith("<")),
        ("json", text.startswith(("[", "{")) or not text),
        ("yaml", _YAML_KEY.search(text)),
        ("json", suffix in (".json", ".jsonl") and "," not in text.partition("\n")[0]),  # spoilt
    )
    return next((syntax for syntax, shown in signs if shown), "text"), text


def _read_folder(given: Path, options: InputOptions, truth: Records | None) -> Records:
    from detmap.io import splits

    allowed = _allowed(options, truth)
    every_form = {form for forms in allowed.values() for form in forms}
    if "yaml" in every_form and (given / "data.yaml").is_file():
        return _read_file(given / "data.yaml", options, truth)
    if {path.name for path in islice(given.iterdir(), 3)} == {"gt.json", "dt.json"}:  # convert's
        return _read_file(given / ("gt.json" if truth is None else "dt.json"), options, truth)
    folder = splits.folder_of(_labels_folder(given), options.split)
    files = files_under(folder)
    groups = {syntax: ending_in(files, *suffixes) for syntax, suffixes in _SUFFIXES.items()}
    groups["text"] = label_files(files)
    # The kind with the most files: a README or a list of splits may lie among them.
    wanted = [syntax for syntax in groups if every_form & {syntax, f"{syntax}/"}]
    syntax = max(wanted, key=lambda syntax: len(groups[syntax])) if files else "text"
    paths, is_split = splits.files_of(folder, groups[syntax], options.split, syntax)
    role = "annotations" if truth is None else "detections"
    formats = [format for format, forms in allowed.items() if f"{syntax}/" in forms]
    if not paths and (files or not formats or (truth is None and not options.images)):
        raise InputError(
            f"{folder} holds no files that can be read as {role}.\n"
            "Give the folder that holds them, and check that the ground truth comes first."
            + _TWO_SETS
            * (truth is not None)
        )
    if len(paths) == 1 and (syntax in ("json", "parquet") or not formats):
        records = _read_file(Path(paths[0]), options, truth)
    elif not formats or (syntax == "parquet" and paths != ending_in(paths, ".parquet")):
        raise InputError(
            f"{folder} holds {len(paths):,} files such as {show(os.path.basename(paths[0]))}, which "
            f"are not read together as {role}.\n"
            "Give one file, and check that the ground truth comes first."
            + _TWO_SETS
            * (truth is not None)
        )
    else:
        head = _syntax_of(Path(paths[0]))[1] if paths else ""
        form = f"{syntax}/"
        source = Source(str(folder), given, options, truth, form, folder, paths, head, files)
        records = _read_source(source, formats)
    if options.split:
        records.is_split |= is_split or splits.is_named_after(folder, options.split)
    return records


def _labels_folder(folder: Path) -> Path:
    """Step into a data set's or a run's folder of labels."""
    usual = (folder / name for name in ("Annotations", "labelTxt", "labels", "label_2"))
    return next(filter(Path.is_dir, usual), folder)
