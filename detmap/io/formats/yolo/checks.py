"""The labels that ultralytics leaves out as it loads them. These are the rules of 8.4.190."""

from __future__ import annotations

import numpy as np

from detmap.data import CORRUPT, Keys
from detmap.errors import counted
from detmap.io.parsing.text_lines import Lines
from detmap.io.records import Records
from detmap.protocols import Protocol
from detmap.support.dtypes import Bools

_LOWEST, _HIGHEST = np.float32(-0.01), np.float32(1.01)


def mark_bad_labels(records: Records, lines: Lines, protocol: Protocol) -> None:
    """Mark repeated rows and corrupt images, and say what the protocol does with them."""
    dropped, unreadable = protocol.bad_labels == "dropped", np.zeros(len(records), bool)
    for fault in records.faults:
        unreadable[fault.rows] = True
    outside = _out_of_range(records, lines)
    corrupt = np.isin(lines.file, lines.file[outside])
    records.repeated = _repeats(lines) & ~unreadable
    if outside.any() and not (corrupt.all() and unreadable.any()):
        ids = set(np.array(records.image.values, object)[lines.file[outside]].tolist())
        records.images = [
            e | {CORRUPT: True} if e["id"] in ids else e for e in records.images or []
        ]
        what = f"{counted(len(ids), 'image')} with a label out of range"
        _say(
            records,
            lines,
            outside,
            what,
            dropped=dropped,
            remedy="Keep coordinates from 0 to 1, and classes within the names",
        )
        if dropped:  # so nothing is wrong with their rows
            records.boxes[outside] = 0
            label = (records.categories or [{"id": 0}])[0]["id"]
            codes = np.where(outside, len(records.label.values), records.label.codes)
            used = Keys.of(codes)
            records.label = Keys(
                used.codes, [[*records.label.values, label][c] for c in used.values]
            )
            faults = (f._replace(rows=f.rows[~corrupt[f.rows]]) for f in records.faults)
            records.faults = [fault for fault in faults if len(fault.rows)]
    if records.repeated.any():
        what = counted(int(records.repeated.sum()), "repeated row")
        _say(records, lines, records.repeated, what, dropped=dropped, remedy="Keep each row once")


def _say(
    records: Records, lines: Lines, rows: Bools, what: str, *, dropped: bool, remedy: str
) -> None:
    first = f"The first is {lines.locate(row := int(rows.argmax()))}: {lines.shown(row)}. {remedy}."
    if dropped:
        records.warnings.append(f"left out {what}, as ultralytics does. {first}")
        records.deviations.append(f"left out {what}, as ultralytics does")
    else:
        records.warnings.append(f"scored {what} as written, which ultralytics leaves out. {first}")


def _out_of_range(records: Records, lines: Lines) -> Bools:
    with np.errstate(over="ignore"):
        boxes = points = rest = records.boxes.astype(np.float32)
        if len(records.pose) == 2:  # then it checks the keypoints against the top, and not the box
            count, size = records.pose
            posed = lines.count == 4 + count * size
            rest = (lines.columns(0, 4 + count * size) * posed[:, None]).astype(np.float32)
            points = rest[:, 4:].reshape(-1, count, size)[..., :2].reshape(-1, 2 * count)
    outside = (
        (points > _HIGHEST).any(axis=1)
        | (rest < _LOWEST).any(axis=1)
        | (boxes[:, 2:] < 0).any(axis=1)
    )
    classes = len(records.categories) if records.categories else np.inf
    unknown = [
        isinstance(label, int) and not 0 <= label < classes for label in records.label.values
    ]
    return np.asarray(outside | (records.label.spread(unknown) == 1))


def _repeats(lines: Lines) -> Bools:
    """Only rows that share their file, class and first numbers are then compared in full."""
    starts = np.nan_to_num(lines.columns(0, 4)).clip(-1e9, 1e9)
    keys = (
        (starts * np.sqrt([2, 3, 5, 7])).sum(axis=1)
        + lines.file * np.sqrt(11)
        + lines.label.codes * np.sqrt(13)
    )
    alike = Keys.of(keys)
    repeated, seen = np.zeros(len(lines), bool), set()
    for row in np.flatnonzero(np.bincount(alike.codes)[alike.codes] > 1).tolist():
        numbers = lines.numbers[lines.first[row] :][: lines.count[row]].tobytes()
        key = lines.file[row], lines.label.codes[row], numbers
        repeated[row] = key in seen
        seen.add(key)
    return repeated
