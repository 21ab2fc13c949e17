"""Fixing YOLO's labels."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np

from detmap.analysis.fix.changes import Change, Changes
from detmap.analysis.fix.copying import copy_tree
from detmap.errors import InputError
from detmap.io import names
from detmap.io.parsing.text_lines import split_line
from detmap.io.read import read
from detmap.io.sources import contents, text_of
from detmap.support.atomic import new_folder
from detmap.support.export import yolo_line

_PATH_KEY = re.compile(rb"^path\s*:.*\n?", re.MULTILINE)


def write(gt: Path, changes: Changes, out: str | os.PathLike[str]) -> Path:
    has_polygons = _has_polygons(changes)
    files = changes.by_file().items()
    edited = {path: _edited(path, own, changes, has_polygons) for path, own in files}
    yaml = gt / "data.yaml" if gt.is_dir() else gt
    with new_folder(out) as folder:
        if yaml.is_file():
            _copy_data_set(yaml, folder, edited, changes)
        else:
            copy_tree(gt, folder, edited)
    return Path(out)


def _copy_data_set(yaml: Path, folder: Path, edited: dict[str, bytes], changes: Changes) -> None:
    """The copy's data.yaml must lead to the copy, so any other root that it names is left out."""
    stated = str(names.read_yaml(yaml).get("path") or ".")
    roots = [Path(os.path.abspath(own)) for own in (yaml.parent / stated, stated, yaml.parent)]
    labels = _a_label_file(changes)
    root = next((own for own in roots if own.is_dir() and labels.is_relative_to(own)), None)
    if root is not None:
        text = contents(yaml)
        settings = text if stated == "." else _PATH_KEY.sub(b"", text)
        own_name = root / yaml.name
        copy_tree(root, folder, edited | {str(own_name): settings})
        copied = read(folder / yaml.name, changes.options)
        if _a_label_file(changes._replace(truth=copied)).is_relative_to(os.path.abspath(folder)):
            return
    raise InputError(
        f"{yaml} leads to labels outside its own folder, so a copy of it would too.\n"
        "Give the folder of labels in its place, or make its paths relative."
    )


def _a_label_file(changes: Changes) -> Path:
    truth = changes.truth
    assert truth.label_file is not None and truth.images
    return Path(os.path.abspath(truth.label_file(truth.images[0]["file_name"])))


def _has_polygons(changes: Changes) -> bool:
    """A line of four numbers among polygons would make ultralytics drop them all."""
    if changes.truth.pose or not len(changes.truth):
        return False
    path, _, line = changes.truth.locate(0).rpartition(", line ")
    parsed = split_line(text_of(Path(path)).splitlines()[int(line) - 1])
    return parsed is not None and len(parsed[1]) > 4


def _edited(
    path: str, own: list[tuple[int | None, Change]], changes: Changes, has_polygons: bool
) -> bytes:
    lines = contents(path).splitlines(keepends=True) if os.path.exists(path) else []
    ending = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
    for place, change in own:
        if place is None:
            if lines and lines[-1] and not lines[-1].endswith((b"\n", b"\r")):
                lines[-1] += ending
            lines.append(_new_line(change, changes, has_polygons).encode() + ending)
        elif change.is_removed:
            lines[place] = b""
        else:
            old = lines[place].decode("utf-8-sig")
            lines[place] = _changed_line(old, change, changes).encode() + ending
    return b"".join(lines)


def _centred(box: list[float]) -> list[float]:
    x, y, width, height = box
    return [x + width / 2, y + height / 2, width, height]


def _new_line(change: Change, changes: Changes, has_polygons: bool) -> str:
    assert change.box is not None
    x, y, width, height = change.box
    if has_polygons:
        changes.note_bare_boxes("polygons")
        return yolo_line(change.label, [x, y, x + width, y, x + width, y + height, x, y + height])
    unlabelled = []
    if pose := changes.truth.pose:
        changes.note_bare_boxes("keypoints")
        unlabelled = [0.0 if pose[1] == 3 else -1.0] * (pose[0] * pose[1])
    return yolo_line(change.label, _centred(change.box) + unlabelled)


def _changed_line(line: str, change: Change, changes: Changes) -> str:
    label, numbers, is_difficult = split_line(line) or ("", [], False)
    if change.box is not None and (changes.truth.pose or len(numbers) == 4):
        numbers[:4] = _centred(change.box)
    elif change.box is not None:  # a polygon is its own box, so it moves too
        points = np.reshape(numbers, (-1, 2))
        shares = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-12)
        numbers = (shares * change.box[2:] + change.box[:2]).ravel().tolist()
    written = yolo_line(label if change.label is None else change.label, numbers)
    return written + " difficult" * is_difficult
