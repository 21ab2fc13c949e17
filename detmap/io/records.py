"""What every reader returns: the boxes of one source, with ids as they were written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from detmap.data import Keys, Notice
from detmap.geometry.boxes import BoxFormat
from detmap.support.dtypes import Array, Bools, Floats, Floats2D

if TYPE_CHECKING:
    from detmap.io.shapes.outlines import Outlines

Role = Literal["annotation", "detection"]
# What a source says its labels are. With "absent" it has none, and all its boxes are of one class.
LabelKind = Literal["ids", "names", "either", "absent"]
Placeholders = Literal["none", "up to 1", "all"]  # which of the stated areas mean nothing
ONE_CLASS = "object"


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
    names_classes: bool = False  # whether its list of classes gives names, if only digits

    @property
    def read_as(self) -> tuple[str, str | None, bool]:
        return self.format, self.box_format, self.normalized


@dataclass(eq=False, repr=False)
class Records:
    """One side as a reader found it, before it is checked and joined."""

    source: str  # how messages name it
    role: Role
    image: Keys
    label: Keys
    boxes: Floats2D  # NaN where a record has an outline and no box
    # Any of score, area, num_keypoints, iscrowd, ignore and difficult. NaN where one is missing.
    numbers: dict[str, Floats] = field(default_factory=dict)
    ids: Array | None = None
    file_name: Keys | None = None
    label_names: Keys | None = None  # the class's name, where each record has that beside its id
    unscored_area: Floats | None = None  # what detections state. It is only held against the boxes
    group: Keys | None = None  # the video or camera, where that is needed to tell images apart
    outlines: Outlines | None = None  # read only for a geometry other than bbox
    # The source's own lists, as COCO writes them, if it has them.
    images: Sequence[dict[str, Any]] | None = None
    categories: list[dict[str, Any]] | None = None
    info: Any = None
    photos: str | None = None  # the folder in which its images were found

    is_split: bool = False  # whether `split` chose a part of the source
    complete: bool = True  # False if `images` lacks those without boxes
    all_classes: bool = True  # False if `categories` lacks those without boxes
    pose: tuple[int, ...] = ()  # of YOLO lines with keypoints: how many, and the numbers to each
    skeleton: tuple[int, ...] = ()  # the same, for any other source
    sigmas: tuple[float, ...] | None = None
    repeated: Bools | None = None  # of YOLO labels: the rows that repeat an earlier one
    fields: dict[str, Array] | None = None  # the other fields of annotations, if a rule asks
    labels_are: LabelKind = "either"
    has_attributes: bool = False  # as CVAT adds to each COCO record
    sizes: dict[Any, Any] = field(default_factory=dict)  # of detections: width and height by image
    placeholders: Placeholders | None = None  # None until that is decided
    is_coco: bool = False  # a YOLO data set that ultralytics treats as COCO itself

    format: str = "coco"
    box_format: BoxFormat | None = "xywh"  # None when the source cannot say
    normalized: bool = False
    faults: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    deviations: list[str] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    locator: Callable[[int], str] | None = None
    label_file: Callable[[str], str] | None = None  # by an image's name, with a file per image

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def header(self) -> Header:
        every_image = self.images is not None and self.complete
        every_class = self.categories is not None and self.all_classes and self.format != "table"
        listed = self.categories if isinstance(self.categories, list | tuple) else ()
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
            any(isinstance(entry, dict) and entry.get("name") is not None for entry in listed),
        )

    def copy(self) -> Records:
        """One that can be checked again, since checking adds to it."""
        notes: dict[str, Any] = {
            name: [*getattr(self, name)] for name in ("faults", "warnings", "deviations", "notices")
        }
        return replace(self, numbers={**self.numbers}, **notes)

    def flag(self, name: str) -> str:
        """The option of this name for this side."""
        return f"--{name}" if self.role == "detection" else f"--gt-{name}"

    def locate(self, row: int) -> str:
        return self.locator(row) if self.locator else f"{self.source}, {self.role} {row + 1}"

    def warn(
        self,
        rows: Array,
        template: str,
        detail: Callable[[int], str] = lambda _: "",
        code: str = "",
    ) -> None:
        """Note rows that are scored as written, but look like a mistake."""
        if len(rows):
            first, image = self.locate(int(rows[0])) + detail(int(rows[0])), self.image.codes[rows]
            self.notices.append(
                Notice("warnings", template, self.role, len(rows), image, first, code=code)
            )

    def refuse(self, wrong: Array, problem: Callable[[int], str], remedy: str) -> None:
        """Note the rows where `wrong` is true."""
        if wrong.any():
            self.faults.append(Fault(np.flatnonzero(wrong), problem, remedy))
