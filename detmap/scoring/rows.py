"""The rows of a result. Each is a plain dict, ready for JSON, whose keys are attributes too."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from detmap.errors import show_some
from detmap.support.display import decimal
from detmap.support.export import as_list

Value = TypeVar("Value")
Kind = TypeVar("Kind", bound="Row")
OnRequest = Annotated[Value, "may be absent"]
NO_SCORES = "no scores"
RUNS = "runs"  # as `group_by`, for neighbours that were found to be alike


class Row(dict[str, Any]):
    """A subclass's annotations are its keys, for type checkers and for detmap.schemas."""

    @classmethod
    def from_columns(cls: type[Kind], columns: Mapping[str, Any]) -> list[Kind]:
        rows = zip(*columns.values(), strict=True)
        return [cls(zip(columns, row, strict=True)) for row in rows]

    @classmethod
    def from_arrays(cls: type[Kind], columns: Mapping[str, Any]) -> list[Kind]:
        return cls.from_columns({name: as_list(column) for name, column in columns.items()})

    if not TYPE_CHECKING:  # keeps a misspelt attribute a type error

        def __getattr__(self, name: str) -> Any:
            try:
                return self[name]
            except KeyError:
                raise AttributeError(name) from None


class Counts(Row):
    """True counts at a confidence, and the rates that follow from them. None when undefined."""

    tp: int
    fp: int
    fn: int
    precision: float | None
    recall: float | None

    @classmethod
    def of(cls, hits: int, detections: int, objects: int) -> Counts:
        hits, detections, objects = int(hits), int(detections), int(objects)
        return cls(
            tp=hits,
            fp=detections - hits,
            fn=objects - hits,
            precision=hits / detections if detections else None,
            recall=hits / objects if objects else None,
        )


class CountsRow(Counts):
    """Those of one class, size, image or value of an attribute."""

    value: int | str | None
    objects: int

    @classmethod
    def named(cls, value: int | str | None, counts: Counts) -> CountsRow:
        return cls(value=value, objects=counts.tp + counts.fn, **counts)


class Unlabelled(Row):
    """The detections kept in classes that the ground truth lists, but has no object of."""

    classes: list[str]
    detections: int
    without: Counts  # the pooled counts of the other classes

    def sentence(self) -> str:
        return (
            f"Of the false positives, {self.detections:,} are in listed classes that have "
            f"no objects ({show_some(self.classes, 3)}). Without them, precision is "
            f"{decimal(self.without.precision)}."
        )


class OperatingPoint(Row):
    """A confidence, with precision, recall and F1 as means over the classes that have objects."""

    confidence: float | None  # None when each class has its own
    precision: float | None
    recall: float | None
    f1: float | None
    pooled: Counts
    iou: float
    chosen_by: str
    unlabelled: OnRequest[Unlabelled]
    targets: OnRequest[dict[str, float]]
    targets_met: OnRequest[bool]

    def phrase(self) -> str:
        """With every digit: a rounded confidence would leave out the detection that has it."""
        if self.chosen_by == NO_SCORES:
            return "any confidence (no scores)"
        confidence = "per class" if self.confidence is None else repr(self.confidence)
        return f"confidence {confidence} ({self.chosen_by})"


class ClassRow(Row):
    """One class. Its figures are None if it has no objects, and its precision if none is kept."""

    id: int | str
    name: str
    objects: int
    AP: float | None
    AP50: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    metrics: OnRequest[dict[str, float | None]]  # those other than AP and AR
    interval: OnRequest[list[float] | None]
    thin: OnRequest[bool]

    def figure(self, name: str) -> float | None:
        return self[name] if name in ("AP", "AP50") else self.get("metrics", {}).get(name)  # type: ignore[no-any-return]


class SliceRow(Row):
    attribute: str
    value: str | None
    images: int
    objects: int
    AP: float | None
    AP50: float | None
    AP_same_classes: float | None
    precision: float | None
    recall: float | None
    metrics: OnRequest[dict[str, float | None]]  # the headline unless it is AP, and those added
    interval: OnRequest[list[float] | None]
    intervals: OnRequest[dict[str, list[float] | None]]  # of the headline, unless it is AP

    def figure(self, name: str) -> float | None:
        return self[name] if name == "AP" else self.get("metrics", {}).get(name)  # type: ignore[no-any-return]

    def interval_of(self, name: str) -> list[float] | None:
        return self.get("interval") if name == "AP" else self.get("intervals", {}).get(name)


class Bootstrap(Row):
    replicates: int
    seed: int
    level: float
    group_by: OnRequest[str]
    groups: OnRequest[int]
    bias: OnRequest[dict[str, float | None]]

    @property
    def units(self) -> str:
        """What was resampled."""
        if self.get("group_by") == RUNS:
            return f"{self.groups:,} runs of neighbouring images, which are near copies"
        return (
            f"{self.groups:,} groups of images by {self.group_by}" if "groups" in self else "images"
        )
