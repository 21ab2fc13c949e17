"""Fixing COCO JSON."""

from __future__ import annotations

import gzip
import json
import os
from pathlib import Path
from typing import Any

from detmap.analysis.fix.changes import Change, Changes
from detmap.io.parsing import json_parse
from detmap.io.sources import plain_file
from detmap.support.atomic import write_bytes

_SHAPES = "segmentation", "keypoints"


def write(gt: Path, changes: Changes, out: str | os.PathLike[str]) -> Path:
    source = Path(changes.truth.source)  # which lies within `gt`, if that is a folder
    is_folder = os.path.isdir(out) or os.fspath(out).endswith(("/", os.sep))
    target = Path(out, source.name) if is_folder else Path(out)
    with plain_file(source) as plain:
        text = plain.read_bytes()
        if changes.edited or changes.added:
            document = json_parse.parse(plain, changes.truth.source)
            _edit(document["annotations"] if isinstance(document, dict) else document, changes)
            text = json.dumps(document).encode()
    write_bytes(target, gzip.compress(text, mtime=0) if target.suffix == ".gz" else text)
    return target


def _edit(rows: list[dict[str, Any]], changes: Changes) -> None:
    ids = [row["id"] for row in rows if type(row.get("id")) is int]
    has_ids = any("id" in row for row in rows)
    shapes = [key for key in _SHAPES if any(row.get(key) for row in rows)]
    for change in changes.edited:
        assert change.record is not None
        _apply(rows[change.record], change, changes)
    gone = {change.record for change in changes.edited if change.is_removed}
    rows[:] = [row for record, row in enumerate(rows) if record not in gone]
    for number, change in enumerate(changes.added, start=max(ids, default=0) + 1):
        row: dict[str, Any] = {"id": number} if has_ids else {}
        rows.append(row := row | {"image_id": change.image, "area": 0, "iscrowd": 0})
        _apply(row, change, changes)
        if shapes:
            changes.note_bare_boxes(" and ".join(shapes))


def _apply(row: dict[str, Any], change: Change, changes: Changes) -> None:
    if change.label is not None:
        row["category_id"] = change.label
        for key in row.keys() & {"category_name", "class_name"}:
            row[key] = change.name
    if change.box is None:
        return
    x, y, width, height = change.box
    layouts = {
        "xywh": change.box,
        "xyxy": [x, y, x + width, y + height],
        "cxcywh": [x + width / 2, y + height / 2, width, height],
    }
    row["bbox"] = [round(side, 6) for side in layouts[changes.truth.box_format or "xywh"]]
    if any(row.get(key) for key in _SHAPES):
        changes.warnings.append(
            "a box was moved, and its mask or keypoints were left as they are. Check those."
        )
    elif "area" in row:
        row["area"] = round(width * height, 6)
