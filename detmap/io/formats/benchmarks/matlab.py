"""The ground truth of WIDER FACE and of CityPersons, in MATLAB's files. It needs the `matlab` extra."""

from __future__ import annotations

import io
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError, import_extra, show_some
from detmap.io.formats.source import Source
from detmap.io.parsing.mat_size import check_unpacked_size
from detmap.io.records import Records
from detmap.io.sources import contents
from detmap.support.dtypes import Array

MAX_BYTES = 16 << 20
_LEVELS = "easy", "medium", "hard"
_PEDESTRIAN = 1


def recognises(source: Source) -> bool:
    return True


def read(source: Source) -> Records:
    given = {path: _variables(path) for path in source.paths}
    try:
        if any("face_bbx_list" in variables for variables in given.values()):
            return _wider(source, given)
        cells = [v for own in given.values() for name, v in own.items() if name.startswith("anno_")]
        if len(cells) == 1:
            return _citypersons(source, cells[0].ravel())
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"{source.name} is not laid out as its benchmark's files are ({error!r}).\nGet them again."
        ) from error
    raise InputError(
        f"{source.name} holds {show_some(sorted({name for own in given.values() for name in own}))}.\n"
        "Give WIDER FACE's folder of four .mat files, or one of CityPersons' anno files."
    )


def _variables(path: str) -> dict[str, Any]:
    matlab = import_extra("scipy.io", "matlab")
    try:
        data = contents(path, MAX_BYTES)
        check_unpacked_size(data, path)
        loaded = matlab.loadmat(io.BytesIO(data))
    except InputError:
        raise
    except (
        ValueError,
        TypeError,
        IndexError,
        OSError,
        NotImplementedError,
        zlib.error,
        matlab.matlab.MatReadError,
    ) as error:
        raise InputError(f"cannot read {path}: {error}.\nSave it from MATLAB with -v7.") from error
    return {name: value for name, value in loaded.items() if not name.startswith("__")}


def _records(
    source: Source, names: list[dict[str, Any]], boxes: list[Array], name: str, kind: str
) -> Records:
    """Images are numbered from 1, in the file's order."""
    image = np.arange(len(boxes), dtype=np.int32).repeat(list(map(len, boxes)))
    ids = list(range(1, len(boxes) + 1))
    joined = np.ascontiguousarray(np.concatenate(boxes), np.float64)
    records = Records(source.name, "annotation", Keys(image, ids), Keys.same(len(image), 1), joined)
    records.images = [{"id": key} | own for key, own in zip(ids, names, strict=True)]
    records.categories, records.format, records.labels_are = [{"id": 1, "name": name}], kind, "ids"
    return records


def _wider(source: Source, given: dict[str, dict[str, Any]]) -> Records:
    def per_image(cells: Any) -> list[Array]:
        return [own for event in cells.ravel() for own in event.ravel()]

    path, faces = next((path, own) for path, own in sorted(given.items()) if "face_bbx_list" in own)
    events = zip(faces["event_list"].ravel(), faces["file_list"].ravel(), strict=True)
    names = [
        {"file_name": f"{event[0]}/{name[0]}.jpg"}
        for event, files in events
        for name in files.ravel()
    ]
    boxes = [own.reshape(-1, 4) for own in per_image(faces["face_bbx_list"])]
    records = _records(source, names, boxes, "face", "widerface")
    records.fields = {}
    counts = np.array(list(map(len, boxes)))
    for name in "blur", "expression", "illumination", "invalid", "occlusion", "pose":
        if source.wants_fields and f"{name}_label_list" in faces:
            records.fields[name] = (
                np.concatenate(per_image(faces[f"{name}_label_list"]), axis=None) * 1.0
            )
    for level in _LEVELS if source.wants_fields else ():
        beside = os.fspath(Path(path).with_name(f"wider_{level}_val.mat"))
        lists = per_image((given.get(beside) or _variables(beside))["gt_list"])
        sizes = [own.size for own in lists]
        numbers = np.concatenate(lists, axis=None).astype(np.int64)
        if ((numbers < 1) | (numbers > counts.repeat(sizes))).any():
            raise ValueError(f"{beside} lists a face that is not there")
        records.fields[level] = np.zeros(len(records))
        records.fields[level][(np.cumsum(counts) - counts).repeat(sizes) + numbers - 1] = 1
    return records


def _citypersons(source: Source, cells: Array) -> Records:
    """A row is its class, its box, its id and its visible box. Every class but pedestrians is ignored."""
    names = [
        {"im_name": str(cell["im_name"][0, 0][0]), "width": 2048, "height": 1024} for cell in cells
    ]
    rows = [cell["bbs"][0, 0].reshape(-1, 10).astype(np.float64) for cell in cells]
    records = _records(source, names, [own[:, 1:5] for own in rows], "pedestrian", "citypersons")
    table = np.concatenate(rows)
    records.numbers["iscrowd"] = (table[:, 0] != _PEDESTRIAN) * 1.0
    visible = table[:, 8] * table[:, 9] / np.maximum(table[:, 3] * table[:, 4], 1)
    records.fields = {"vis_ratio": visible, "class_label": table[:, 0]}
    return records
