"""Ground truth and detections as columns, with images and classes given by position."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from detmap.errors import counted, show_some
from detmap.geometry.boxes import BoxFormat
from detmap.geometry.shapes import Shapes
from detmap.kernels import grouping
from detmap.support.advice import Coded
from detmap.support.dtypes import Array, Bools, Bytes, Floats, Floats2D, Indices
from detmap.support.scalars import as_numbers

Id = int | str
Columns = TypeVar("Columns", bound="Boxes")

# The bits of a detection's ignore rule.
IF_UNMATCHED = 1
ALWAYS = 2
PAST_LIMIT = 4  # only AP leaves it out
# An image's lists of classes: checked and absent, checked and present, and not all boxed.
ABSENT, PRESENT, PARTIAL = "neg_category_ids", "pos_category_ids", "not_exhaustive_category_ids"
# An image's video or camera, and its id within that. And a mark on one that ultralytics leaves out.
GROUP, FRAME, CORRUPT = "group", "id_in_group", "has_corrupt_labels"
# The fields that say which video an image is from.
VIDEO_FIELDS = (
    GROUP,
    "video_id",
    "video",
    "video_name",
    "videoName",
    "vid_id",
    "seq_id",
    "sequence_id",
)
POSITION = "position"  # of an image among those of the ground truth, from 1, if a rule asks for it
# On an image whose shapes were saved just as a framework matched them: that framework's protocol.
MATCHED_BY = "matched_by"
PHOTO_BOX = "photo_box"  # where the photo lies in such an image's frame, as xywh


def in_id_order(ids: Iterable[Id]) -> list[Id]:
    """Numbers by value; as soon as one id is text, all as text, as pycocotools has it."""
    ids = list(ids)
    return sorted(ids, key=str) if not set(map(type, ids)) <= {int} else sorted(ids)


def beyond_limit(group: Indices, groups: int, score: Floats, limit: int) -> Bools:
    """Which rows are not among their group's best `limit`. Ties keep their order."""
    _, starts = grouping.group(group, groups)
    beyond, counts = np.zeros(len(group), bool), np.diff(starts)
    if counts.max(initial=0) > limit:
        ranked, *_ = grouping.rank(group, groups, score)
        beyond[ranked] = np.arange(len(group)) - starts[:-1].repeat(counts) >= limit
    return beyond


@dataclass(eq=False, repr=False)
class Images:
    """The images scored, in the order that settles tied scores."""

    ids: list[Id]
    details: Sequence[dict[str, Any]]  # `file_name`, `width`, `height` and whatever else is known

    def __len__(self) -> int:
        return len(self.ids)

    def keeping(self, wanted: Bools) -> Images:
        places = np.flatnonzero(wanted).tolist()
        return Images([self.ids[at] for at in places], [self.details[at] for at in places])

    def columns(self, image: Array) -> dict[str, Array]:
        """How a table names each of these."""
        ids, names = (np.array(column, object)[image] for column in (self.ids, self.names))
        return {"image_id": ids, "file_name": names}

    @property
    def matched_by(self) -> str | None:
        given = self.details[:1][0].get(MATCHED_BY) if len(self) else None
        return None if given is None else str(given)

    @property
    def file_names(self) -> list[str | None]:
        names = (image.get("file_name", image.get("im_name")) for image in self.details)
        return [None if name is None else str(name) for name in names]

    @property
    def names(self) -> list[str]:
        """The file's name, or for an image with none, its id."""
        return [name or str(key) for name, key in zip(self.file_names, self.ids, strict=True)]


def frames_of(images: Images) -> Floats2D:
    """Each image's width and height, or NaN."""
    given = [image.get(side) for image in images.details for side in ("width", "height")]
    sides = as_numbers(given)
    return np.where((sides > 0) & (sides < np.inf), sides, np.nan).reshape(-1, 2)


class Keys(NamedTuple):
    """A column of ids or names. Row `r` holds `values[codes[r]]`."""

    codes: Indices
    values: list[Any]

    @classmethod
    def of(cls, column: Array | list[Any]) -> Keys:
        if isinstance(column, np.ndarray) and column.dtype != object:
            codes, values = grouping.distinct(column)
            return cls(codes, values.tolist())
        places = {value: place for place, value in enumerate(dict.fromkeys(column))}
        return cls(
            np.fromiter(map(places.__getitem__, column), np.int32, len(column)), list(places)
        )

    @classmethod
    def same(cls, rows: int, value: Any = 0) -> Keys:
        return cls(np.zeros(rows, np.int32), [value])

    def at(self, row: int) -> Any:
        return self.values[self.codes[row]]

    @classmethod
    def of_rows(cls, *columns: Keys) -> Keys:
        """The distinct rows of several columns, as tuples."""
        first, *others = columns
        rows = cls(first.codes, [(value,) for value in first.values])
        for column in others:
            pairs = cls.of(rows.codes.astype(np.int64) << 32 | column.codes)
            values = [(*rows.values[p >> 32], column.values[p & 0xFFFFFFFF]) for p in pairs.values]
            rows = cls(pairs.codes, values)
        return rows

    def spread(self, per_value: Sequence[int] | Array) -> Indices:
        """Turn one position per value into one per row."""
        return grouping.take(np.asarray(per_value, np.int32), self.codes)


@dataclass(eq=False, repr=False)
class Classes:
    """A row's label is a place in these lists."""

    ids: list[Id]
    names: list[str]
    frequency: tuple[tuple[Id, str], ...] = ()  # ids with LVIS's r, c or f
    hollow: tuple[Id, ...] = ()  # ids with no objects, whose name a class with objects has too
    unlisted: tuple[Id, ...] = ()  # ids that only the detections have

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def judged(self) -> Bools:
        """Those that the ground truth lists or labels. If it has none, every detection is false."""
        unlisted = set(self.unlisted) if len(self.unlisted) < len(self) else set()
        return np.array([key not in unlisted for key in self.ids], bool)

    def keeping(self, wanted: Bools) -> Classes:
        places = np.flatnonzero(wanted).tolist()
        ids = [self.ids[at] for at in places]
        unlisted = tuple(in_id_order({*ids} & {*self.unlisted}))
        return replace(self, ids=ids, names=[self.names[at] for at in places], unlisted=unlisted)


@dataclass(eq=False, repr=False)
class Boxes:
    """The columns that both sides have."""

    image: Indices
    label: Indices
    boxes: Floats2D
    box_format: BoxFormat
    # Each row's place in its source, once rows have been left out or reordered.
    origin: Indices | None = field(default=None, kw_only=True)
    shapes: Shapes | None = field(default=None, kw_only=True)  # scored in place of the boxes

    def __len__(self) -> int:
        return len(self.image)

    def records(self, rows: Array) -> Indices:
        """Trace rows to their places in the source."""
        return (rows if self.origin is None else self.origin[rows]).astype(np.int32, copy=False)

    def every_record(self) -> Indices:
        return self.records(np.arange(len(self), dtype=np.int32))

    def take(self: Columns, rows: Array) -> Columns:
        """Keep the rows given by position or by mask."""
        if rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        kept: dict[str, Any] = {
            name: column.take(rows, axis=0)
            for name, column in columns.items()
            if isinstance(column, np.ndarray)
        }
        kept["origin"] = self.records(rows)
        kept["shapes"] = self.shapes and self.shapes.take(rows)
        return replace(self, **kept)


@dataclass(eq=False, repr=False)
class Truths(Boxes):
    """The ground truth's objects."""

    area: Floats
    crowd: Bools
    difficult: Bools
    images: Images
    classes: Classes
    sized: bool = True  # False when the boxes are fractions of images whose sizes are unknown
    marked: Bools | None = None  # by an `ignore` field
    unlabelled: Bools | None = None  # objects with no keypoints to find
    repeated: Bools | None = None  # only for YOLO labels: the rows that repeat an earlier one
    fields: dict[str, Array] | None = None  # the source's own, by record, if a rule asks for them
    spared: Bools | None = None  # by the protocol's conditions
    outside: Bools | None = None  # in an image that a subset leaves out


@dataclass(eq=False, repr=False)
class Detections(Boxes):
    """Its images and classes are positions in those of the `Truths` it was joined to."""

    score: Floats
    area: Floats | None = None  # for the area ranges, where that is not the box's
    ignore_rule: Bytes | None = None  # any of the bits above
    skipped: Bools | None = None  # by the protocol's conditions

    def beyond(self, limit: int, images: int) -> Bools:
        """Which are not among their image's best `limit`."""
        return beyond_limit(self.image, images, self.score, limit)

    def with_limit_noted(self, limit: int | None, images: int) -> Detections:
        """Call this before leaving classes out, since they still take their places in the limit."""
        if limit is None:
            return self
        return replace(self, ignore_rule=self.beyond(limit, images) * np.uint8(PAST_LIMIT))

    @classmethod
    def none(cls) -> Detections:
        return cls(
            np.empty(0, np.int32), np.empty(0, np.int32), np.empty((0, 4)), "xywh", np.empty(0)
        )


class Notice(NamedTuple):
    """A remark on some records, in a form whose count can be added up over batches."""

    kind: Literal["warnings", "deviations"]
    template: str  # may name count, s, total, first and examples
    role: str
    rows: int
    image: Array | None = None  # of each of those rows
    first: str = ""
    examples: tuple[Id, ...] = ()
    code: str = ""

    def text(self, total: int) -> str:
        counts = {"count": f"{self.rows:,}", "total": counted(total, self.role)}
        examples, plural = show_some(self.examples), "" if self.rows == 1 else "s"
        text = self.template.format(**counts, s=plural, first=self.first, examples=examples)
        return Coded.of(self.code, text) if self.code else text


@dataclass(eq=False, repr=False)
class Remarks:
    """What a result must say besides its numbers."""

    warnings: list[str] = field(default_factory=list)
    deviations: list[str] = field(default_factory=list)

    def note(self, notice: Notice, total: int) -> None:
        getattr(self, notice.kind).append(notice.text(total))

    def followed_by(self, *others: Remarks) -> Remarks:
        warnings = (text for part in (self, *others) for text in part.warnings)
        deviations = (text for part in (self, *others) for text in part.deviations)
        return Remarks(list(dict.fromkeys(warnings)), list(dict.fromkeys(deviations)))
