"""A training loop's batch: a list with an entry per image, as torchvision has them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from detmap.data import Id, Keys
from detmap.errors import InputError, show
from detmap.geometry.spec import spec_of
from detmap.io import checks, outputs
from detmap.io.formats.columns import as_boxes
from detmap.io.options import InputOptions
from detmap.io.records import Records, Role
from detmap.io.shapes.measure import Measured, Setting, measure
from detmap.kernels.json_records import NAME_KEYS
from detmap.streaming.running import RunningRemarks
from detmap.streaming.targets import box_format_of
from detmap.streaming.tensors import on_host
from detmap.support.advice import with_keywords
from detmap.support.checks import as_array, as_column, as_floats
from detmap.support.dtypes import Array, Bools, Floats, Floats2D, Indices
from detmap.support.scalars import as_id, plain

if TYPE_CHECKING:
    from detmap.io.shapes.outlines import Outlines

_KEYS = (
    *("boxes", "labels", "scores", "area", "iscrowd", "difficult", "radius"),
    *("image_id", "height", "width", "class_labels", "orig_size", "size"),
)


class Side(NamedTuple):
    """The predictions or the targets of some images, end to end, in arrays of their own."""

    counts: Array  # rows per image
    labels: Array  # int64, or objects if any is text
    numbers: dict[str, Floats]
    measured: Measured
    names: Array | None = None  # of each row's class, or "", if any entry gives them

    @property
    def image(self) -> Indices:
        return np.arange(len(self.counts), dtype=np.int32).repeat(self.counts)

    def take(self, rows: Bools, images: Bools | slice = slice(None)) -> Side:
        counts = np.bincount(self.image[rows], minlength=len(self.counts))[images]
        numbers = {name: column[rows] for name, column in self.numbers.items()}
        measured = self.measured.take(np.flatnonzero(rows))
        names = None if self.names is None else self.names[rows]
        return Side(counts, self.labels[rows], numbers, measured, names)

    def keeping(self, images: Bools) -> Side:
        return self.take(images.repeat(self.counts), images)

    @classmethod
    def joined(cls, sides: list[Side]) -> Side:
        counts, labels, numbers, measured, _ = zip(*sides, strict=True)
        joined = {name: np.concatenate([part[name] for part in numbers]) for name in numbers[0]}
        names = None
        if any(side.names is not None for side in sides):
            names = np.concatenate(
                [np.full(len(s.labels), "") if s.names is None else s.names for s in sides]
            )
        return cls(
            np.concatenate(counts), np.concatenate(labels), joined, Measured.joined(measured), names
        )


def entries_of(preds: Any, targets: Any, options: InputOptions) -> tuple[list[Any], list[Any]]:
    """Both sides as a dict per image, on the host. With no targets, the predictions give the ids."""
    found = _as_entries(preds, "preds", options.box_format)
    truth = [] if targets is None else _as_entries(targets, "targets", box_format_of(options))
    if targets is None:
        found = [
            own if "image_id" in own else {**own, "image_id": own.get("file_name")} for own in found
        ]
    protocol = options.protocol
    both = on_host([*found, *truth], (*_KEYS, *protocol._spec.batch_keys, *protocol._fields))
    return both[: len(found)], both[: len(found)] if targets is None else both[len(found) :]


def _as_entries(given: Any, name: str, box_format: str | None) -> list[Mapping[str, Any]]:
    if isinstance(given, Mapping) and "labels" not in given and outputs.is_run(given):
        return [
            {
                **outputs.as_entry(own, f"{name}[{show(key)}]", box_format),
                "image_id": key if type(key) is int else str(key),
            }
            for key, own in given.items()
        ]
    is_batch = isinstance(given, list | tuple) and not (
        given and outputs.pipeline.recognises(given)
    )
    entries = enumerate(given if is_batch else [given])
    return [outputs.as_entry(own, f"{name}[{at}]", box_format) for at, own in entries]


def image_id(entry: Mapping[str, Any], name: str, place: int) -> Id | None:
    given = entry.get("image_id")
    if given is None or type(given) is int:
        return given
    given = plain(given)
    key = as_id(given[0] if isinstance(given, list) and len(given) == 1 else given)
    if key is None:
        raise InputError(
            f"{name}[{place}]: image_id is {show(given)}.\nGive one whole number, or text."
        )
    return key


def read_side(
    entries: list[Mapping[str, Any]],
    role: Role,
    options: InputOptions,
    frames: Floats2D,
    remarks: RunningRemarks,
    unknown: Mapping[int, str],
) -> Side:
    """`frames` are the images' sizes. `unknown` says which entries are not in the ground truth."""
    name, outlines = "preds" if role == "detection" else "targets", None
    if options.protocol._spec.fields:
        outlines, parts = _outlines(entries, name, options.protocol.geometry)
    else:
        parts = _column(entries, name, "boxes", None)
    counts = [len(part) for part in parts]
    labels = _labels(_column(entries, name, "labels", counts), name)
    numbers = {
        field: as_floats(np.concatenate(_column(entries, name, key, counts)), f"{name}: {key}")
        for key, field in _numbers_of(role, options).items()
        if key == "scores" or any(entry.get(key) is not None for entry in entries)
    }
    for key in options.protocol._fields if role == "annotation" else ():
        if key not in _KEYS and not key.startswith("image."):
            numbers[key] = _field(entries, key, counts)
    image = np.arange(len(counts), dtype=np.int32).repeat(counts)
    keys, boxes = Keys(image, []), as_floats(np.concatenate(parts), f"{name}: boxes")
    records = Records(name, role, keys, keys, boxes, numbers, outlines=outlines, format="batches")
    records.locator = lambda row: f"{name}[{image[row]}], row {row - sum(counts[: image[row]])}"
    if unknown:
        records.refuse(np.isin(image, list(unknown)), lambda row: unknown[image[row]], "")
    box_format = box_format_of(options) if role == "annotation" else options.box_format or "xyxy"
    setting = Setting(options, box_format, image, frames)
    names = _class_names(entries, name, counts)
    side = Side(np.array(counts), labels, numbers, measure(records, setting), names)
    if role == "annotation":
        numbers.pop("area", None)
        if "radius" not in options.protocol._fields:
            numbers.pop("radius", None)
        numbers |= {
            flag: np.zeros(len(image)) for flag in ("iscrowd", "difficult") if flag not in numbers
        }
    remarks.count(role, len(image), image)
    sound = checks.settle(records, options, remarks)
    return side if sound is None else side.take(sound)


def _numbers_of(role: Role, options: InputOptions) -> dict[str, str]:
    """The field that each key of an entry fills."""
    if role == "detection":
        return {} if options.protocol.no_scores else {"scores": "score"}
    own = ["radius"] if options.protocol._spec.is_point else []
    return {name: name for name in ("area", "iscrowd", "difficult", *own)}


def _class_names(entries: list[Mapping[str, Any]], name: str, counts: list[int]) -> Array | None:
    for key in NAME_KEYS:
        if any(entry.get(key) is not None for entry in entries):
            given = np.concatenate([p.astype(object) for p in _column(entries, name, key, counts)])
            names = Keys.of(given)
            texts = ["" if (text := as_id(own)) is None else str(text) for own in names.values]
            return np.array(texts, str)[names.codes]
    return None


def _field(entries: list[Mapping[str, Any]], key: str, counts: list[int]) -> Floats:
    """A field that a rule asks for. It is NaN where a target lacks it."""
    return as_floats(np.concatenate(_column(entries, "targets", key, counts)), f"targets: {key}")


def _outlines(
    entries: list[Mapping[str, Any]], name: str, geometry: str
) -> tuple[Outlines, list[Array]]:
    """All the shapes, and each image's boxes, which are NaN unless the geometry needs them."""
    from detmap.io.shapes.outlines import Outlines

    spec, parts, boxes = spec_of(geometry), [], []
    for place, entry in enumerate(entries):
        given = [entry[key] for key in spec.batch_keys if entry.get(key) is not None]
        if not given and plain(entry.get("labels")) not in ([], ()):
            raise InputError(
                f"{name}[{place}] has no {' or '.join(spec.batch_keys)}; it has "
                f"{show(list(entry))}.\nAdd that key."
            )
        parts.append(Outlines.parsed(given[0] if given else [], geometry))
        boxes.append(np.full((len(parts[-1].kind), 4), np.nan))
        if name == "targets" and spec.needs_boxes and entry.get("boxes") is not None:
            boxes[-1] = as_boxes(entry["boxes"], f"{name}[{place}]: boxes")
            if len(boxes[-1]) != len(parts[-1].kind):
                raise InputError(
                    f"{name}[{place}]: boxes and {spec.batch_keys[0]} differ in length.\n"
                    "Give one of each per row."
                )
    return Outlines.joined(parts), boxes


def _column(
    entries: list[Mapping[str, Any]], name: str, key: str, counts: list[int] | None
) -> list[Array]:
    """One array per image. Those that are already well shaped cost one test each."""
    parts = []
    for place, entry in enumerate(entries):
        part = entry.get(key)
        if part is None:
            if counts is None or (counts[place] and key in ("labels", "scores")):
                raise InputError(
                    f"{name}[{place}] has no {key}; it has {show(list(entry))}.\nAdd that key"
                    f"{with_keywords(checks.NO_SCORES_ADVICE) * (key == 'scores')}."
                )
            part = np.full(counts[place], np.nan)
        elif type(part) is not np.ndarray:
            part = as_array(part, f"{name}[{place}]: {key}")
        if counts is None:
            if part.shape[1:] != (4,):
                part = as_boxes(part, f"{name}[{place}]: {key}")
        elif part.shape != (counts[place],):
            part = as_column(part, f"{name}[{place}]: {key}", counts[place])
        parts.append(part)
    return parts


def _labels(parts: list[Array], name: str) -> Array:
    filled = [part for part in parts if len(part)]  # an empty tensor is float32
    labels = np.concatenate(filled) if filled else np.empty(0, np.int64)
    if labels.dtype.kind == "i":
        return labels.astype(np.int64, copy=False)
    written = Keys.of(labels if labels.dtype != object else list(map(as_id, labels)))
    ids = list(map(as_id, written.values))
    if None in ids:
        label = show(plain(labels[(written.codes == ids.index(None)).argmax()]))
        raise InputError(f"{name} has the label {label}.\nGive whole numbers or text, not scores.")
    whole = all(isinstance(key, int) and abs(key) < 2**63 for key in ids)
    return np.array(ids, np.int64 if whole else object)[written.codes]
