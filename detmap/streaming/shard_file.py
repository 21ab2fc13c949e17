"""Saved matches: an uncompressed .npz with a JSON header. docs/clusters.md gives the format."""

from __future__ import annotations

import json
import os
import zipfile
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from detmap.ap.envelope import flag
from detmap.data import VIDEO_FIELDS, Classes, Images, Remarks
from detmap.errors import InputError
from detmap.io.sources import reading
from detmap.matching.matches import FlagLayout, Matches
from detmap.migrations.rules import of_unmatched_past_limit, with_later_rules
from detmap.protocols.rules import Protocol
from detmap.streaming.shards import PER_IMAGE, Shard
from detmap.support.atomic import replacing
from detmap.support.dtypes import Array
from detmap.version import __version__

FORMAT_VERSION = 4
_PER_IMAGE = {"truth_prints": "<u8", "detection_prints": "<u8", "fed": "?"}
_PER_DETECTION = dict.fromkeys(["record", "image", "label", "rank", "partner"], "<i4") | {
    "score": "<f8"
}
_FLAGS = {"hits": "<u8", "ignored": "<u8"}
_PER_OBJECT = dict.fromkeys(["object_record", "object_image", "object_label"], "<i4") | {
    "object_uncounted": "<u8"
}
_IN_MATCHES = _PER_DETECTION | _FLAGS | _PER_OBJECT


class _Version(BaseModel):
    kind: Literal["matches"]
    format_version: int


class _Header(_Version):
    detmap_version: str
    protocol: str
    settings: dict[str, Any]
    identified: bool
    images: list[tuple[int | str, str | None]]
    classes: list[tuple[int | str, str]]
    frequencies: list[tuple[int | str, str]] = []
    unlisted: list[int | str] = []
    image_fields: list[dict[str, Any]] = []
    warnings: list[str]
    deviations: list[str]


def save(shard: Shard, path: str | os.PathLike[str]) -> None:
    matches = shard.matches
    header = {
        "kind": "matches",
        "format_version": FORMAT_VERSION,
        "detmap_version": __version__,
        "protocol": matches.protocol.name,
        "settings": matches.protocol._settings(),
        "identified": shard.identified,
        "images": list(zip(matches.images.ids, matches.images.file_names, strict=True)),
        "classes": list(zip(matches.classes.ids, matches.classes.names, strict=True)),
        "frequencies": matches.classes.frequency,
        "unlisted": matches.classes.unlisted,
        **vars(shard.remarks),
    }
    of_videos = [name for name in VIDEO_FIELDS for own in matches.images.details[:1] if name in own]
    if asked := [*matches.protocol._image_fields, *of_videos]:
        from detmap.support.fields import columns_of

        stated = {
            k: v.tolist()
            for k, v in columns_of(matches.images.details).items()
            if k.lower() in map(str.lower, asked)
        }
        header["image_fields"] = [
            {k: v[at] for k, v in stated.items()} for at in range(len(matches.images))
        ]
    columns = [getattr(shard, name) for name in PER_IMAGE] + [
        getattr(matches, n) for n in _IN_MATCHES
    ]
    pairs = zip((_PER_IMAGE | _IN_MATCHES).items(), columns, strict=True)
    arrays = {name: column.astype(kind, copy=False) for (name, kind), column in pairs}
    if matches.overlap is not None:
        arrays["overlap"] = matches.overlap.astype("<f8", copy=False)
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def load(path: str | os.PathLike[str]) -> Shard:
    with reading(Path(path)), open(path, "rb") as file:
        return _read(file, os.fspath(path))


def _read(file: IO[bytes], source: str) -> Shard:
    try:
        with zipfile.ZipFile(file) as archive:
            # pydantic's own parser refuses the escapes of a file name that is not UTF-8.
            stated = json.loads(_array(archive, "header", "u1").tobytes())
            if (version := _Version.model_validate(stated).format_version) > FORMAT_VERSION:
                raise InputError(
                    f"{source} has format version {version}, from a later detmap.\nUpgrade detmap."
                )
            header = _Header.model_validate(stated)
            arrays = {
                name: _array(archive, name, kind)
                for name, kind in (_PER_IMAGE | _IN_MATCHES).items()
            }
            if "overlap.npy" in archive.namelist():
                arrays["overlap"] = _array(archive, "overlap", "<f8")
        return _checked(header, arrays)
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError, RuntimeError) as error:
        if isinstance(error, InputError) and str(error).startswith(source):
            raise
        in_header = isinstance(error, ValidationError | json.JSONDecodeError)
        cause = "its header is not valid" if in_header else error
        raise InputError(
            f"{source} is not a whole file of saved matches: {cause}.\n"
            "Write it again with --save-matches."
        ) from error


def _array(archive: zipfile.ZipFile, name: str, kind: str) -> Array:
    """Trust no size but that of the bytes that are really there."""
    if archive.getinfo(f"{name}.npy").compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
        if dtype != np.dtype(kind):
            raise ValueError(f"{name} holds {dtype}")
        return np.ascontiguousarray(
            np.frombuffer(member.read(), dtype).reshape(shape, order="F" if by_column else "C")
        )


def _checked(header: _Header, arrays: dict[str, Array]) -> Shard:
    """The kernels index by these columns unchecked, so check them all here."""
    protocol = Protocol(name=header.protocol).replace(**with_later_rules(header.settings))
    details = [{} if name is None else {"file_name": name} for _, name in header.images]
    if header.image_fields:
        details = [one | other for one, other in zip(details, header.image_fields, strict=True)]
    images = Images([key for key, _ in header.images], details)
    ids, names = [key for key, _ in header.classes], [name for _, name in header.classes]
    classes = Classes(ids, names, tuple(header.frequencies), unlisted=tuple(header.unlisted))
    if protocol._keeps_overlaps and "overlap" not in arrays:
        raise ValueError("it lacks the overlaps that its metrics need")
    layout = FlagLayout.of(protocol)
    rows = arrays["score"].size
    objects = arrays["object_label"].size
    for group, shape in (
        (_PER_IMAGE, (len(images),)),
        ({*_PER_DETECTION, *arrays.keys() & {"overlap"}}, (rows,)),
        (_FLAGS, (layout.words, rows)),
        (_PER_OBJECT, (objects,)),
    ):
        if wrong := [name for name in group if arrays[name].shape != shape]:
            raise ValueError(f"{wrong[0]} has the wrong length")
    for name in "image", "label", "object_image", "object_label":
        count = len(images if name.endswith("image") else classes)
        if ((arrays[name] < 0) | (arrays[name] >= count)).any():
            raise ValueError(f"{name} is out of range")
    if not np.isfinite(arrays["score"]).all() or (arrays["hits"] & arrays["ignored"]).any():
        raise ValueError("its scores or matches are impossible")
    columns: dict[str, Any] = {name: arrays[name] for name in _IN_MATCHES}
    matches = Matches(protocol, images, classes, **columns, overlap=arrays.get("overlap"))
    hits = np.bincount(matches.label[flag(matches.hits, layout.bit(0))], minlength=len(classes))
    if (hits > matches.objects[0]).any():
        raise ValueError("it has more true positives than objects")
    truth_hashes, detection_hashes, fed = (arrays[name] for name in _PER_IMAGE)
    remarks = Remarks(header.warnings, header.deviations)
    if header.format_version < 4:
        remarks.warnings += of_unmatched_past_limit(matches)
    return Shard(matches, truth_hashes, detection_hashes, fed, header.identified, remarks)
