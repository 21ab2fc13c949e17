"""What every reader returns: the boxes of one source, with ids as they were written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from detmap.data import Notice
from detmap.geometry.boxes import BoxFormat
from detmap.kernels import grouping
from detmap.support.dtypes import Array, Bools, Floats, Floats2D, Indices

if TYPE_CHECKING:
    from detmap.io.shapes.outlines import Outlines

Role = Literal["annotation", "detection"]
# What a source says its labels are. With "absent" it has none, and all its boxes are of one class.
LabelKind = Literal["ids", "names", "either", "absent"]
ONE_CLASS = "object"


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


class Fault(NamedTuple):
    """Rows that cannot be scored for one reason."""

    rows: Array
    problem: Callable[[int], str]
    remedy: str


class Header(NamedTuple):
    """What the join must know of the ground truth's source."""

    source: str
    format: str
    lists_every_image: bool
    lists_every_class: bool
    is_coco: bool = False
    labels_are: LabelKind = "either"
    box_format: str | None = None  # as it was read
    normalized: bool = False
    sigmas: tuple[float, ...] | None = None
    skeleton: tuple[int, ...] = ()  # how many keypoints an object has, and the numbers to each


@dataclass(eq=False, repr=False)
class Records:
    source: str  # how messages name it
    role: Role
    image: Keys
    label: Keys
    boxes: Floats2D  # NaN where a record has an outline and no box
    # Any of score, area, num_keypoints, iscrowd, ignore and difficult. NaN where one is missing.
    numbers: dict[str, Floats] = field(default_factory=dict)
    ids: Array | None = None
    file_name: Keys | None = None
    group: Keys | None = None  # the video or camera, where that is needed to tell images apart
    outlines: Outlines | None = None  # read only for a geometry other than bbox
    # The source's own lists, as COCO writes them, if it has them.
    images: Sequence[dict[str, Any]] | None = None
    categories: list[dict[str, Any]] | None = None
    info: Any = None
    photos: str | None = None  # the folder in which its images were found

    complete: bool = True  # False if `images` lacks those without boxes
    pose: tuple[int, ...] = ()  # of YOLO lines with keypoints: how many, and the numbers to each
    skeleton: tuple[int, ...] = ()  # the same, for any other source
    sigmas: tuple[float, ...] | None = None
    repeated: Bools | None = None  # of YOLO labels: the rows that repeat an earlier one
    fields: dict[str, Array] | None = None  # the other fields of annotations, if a rule asks
    labels_are: LabelKind = "either"
    has_attributes: bool = False  # as CVAT adds to each COCO record
    sizes: dict[Any, Any] = field(default_factory=dict)  # of detections: width and height by image
    is_coco: bool = False  # a YOLO data set that ultralytics treats as COCO itself

    format: str = "coco"
    box_format: BoxFormat | None = "xywh"  # None when the source cannot say
    normalized: bool = False
    faults: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    deviations: list[str] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    locator: Callable[[int], str] | None = None

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def header(self) -> Header:
        every_image = self.images is not None and self.complete
        every_class = self.categories is not None and self.format != "table"
        return Header(
            self.source,
            self.format,
            every_image,
            every_class,
            self.is_coco,
            self.labels_are,
            self.box_format,
            self.normalized,
            self.sigmas,
            self.pose or self.skeleton,
        )

    def copy(self) -> Records:
        """One that can be checked again, since checking adds to it."""
        notes: dict[str, Any] = {n: [*getattr(self, n)] for n in ("faults", "warnings", "notices")}
        return replace(self, numbers={**self.numbers}, **notes)

    def flag(self, name: str) -> str:
        """The option of this name for this side."""
        return f"--{name}" if self.role == "detection" else f"--gt-{name}"

    def locate(self, row: int) -> str:
        return self.locator(row) if self.locator else f"{self.source}, {self.role} {row + 1}"

    def warn(self, rows: Array, template: str, detail: Callable[[int], str] = lambda _: "") -> None:
        """Note rows that are scored as written, but look like a mistake."""
        if len(rows):
            first, image = self.locate(int(rows[0])) + detail(int(rows[0])), self.image.codes[rows]
            self.notices.append(Notice("warnings", template, self.role, len(rows), image, first))

    def refuse(self, wrong: Array, problem: Callable[[int], str], remedy: str) -> None:
        """Note the rows where `wrong` is true."""
        if wrong.any():
            self.faults.append(Fault(np.flatnonzero(wrong), problem, remedy))
