"""What `diff` returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import detmap
from detmap.protocols.kinds import kind_named, kind_of_metric
from detmap.scoring.answer import Answer
from detmap.scoring.result import NO_VALUE
from detmap.scoring.rows import Bootstrap, OnRequest, Row
from detmap.support import display, export, markup
from detmap.support.checks import check_choice

_CHANGE = "A", "B", "Change", "95% interval"


class PartChange(Row):
    objects: int
    a: float
    b: float
    delta: float
    thin: bool
    moved: bool
    interval: list[float] | None
    p_value: float | None


class ClassChange(PartChange):
    id: int | str
    name: str


class SliceChange(PartChange):
    attribute: str
    value: str | None
    images: int

    @property
    def name(self) -> str:
        return f"{self.attribute}={self.value or NO_VALUE}"


class MetricChange(Row):
    metric: str
    a: float
    b: float
    delta: float
    interval: list[float] | None
    verdict: str
    per_class: list[ClassChange]
    slices: list[SliceChange]

    @property
    def parts(self) -> list[tuple[str, ClassChange | SliceChange]]:
        return [
            *(("class", row) for row in self.per_class),
            *(("slice", row) for row in self.slices),
        ]

    def loss(self, delta: float) -> float:
        """By how much a change is for the worse."""
        return -delta if kind_named(kind_of_metric(self.metric)).higher_is_better else delta

    def sentence(self, a: str = "A", b: str = "B") -> str:
        if self.verdict == "no difference":
            return f"There is no difference in {self.metric} between {a} and {b}."
        change = f"{self.metric} {self.delta:+.4f}"
        if self.interval is None:
            return f"There are too few images to tell {b} from {a}: {change}."
        change += f", 95% interval {display.span(self.interval, '+.4f')}"
        if self.verdict == "no clear difference":
            return (
                f"There is no clear difference from {a} to {b}: {change}. Chance could explain it."
            )
        return f"{b} is {self.verdict} than {a}: {change}."


class ImageChange(Row):
    image_id: int | str
    file_name: str
    a: int
    b: int
    delta: int


class Regression(Row):
    metric: str
    where: str  # whole, class or slice
    name: str | None
    a: float
    b: float
    delta: float

    def sentence(self) -> str:
        place = f" in the {self.where} {self.name}" if self.name is not None else ""
        verb = "fell" if self.delta < 0 else "rose"
        return f"{self.metric} {verb} by {abs(self.delta):.6f}{place}, from {self.a:.3f} to {self.b:.3f}"


@dataclass(frozen=True, repr=False)
class Difference(Answer):
    """B against A. docs/uncertainty.md describes each field."""

    protocol: str
    metric: str
    a: float
    b: float
    delta: float
    interval: list[float] | None
    verdict: str
    per_class: list[ClassChange]
    worse_images: list[ImageChange]
    images: dict[str, int]
    bootstrap: Bootstrap
    deviations: list[str]
    warnings: list[str]
    slices: OnRequest[list[SliceChange] | None] = None
    other_metrics: OnRequest[list[MetricChange] | None] = None

    def regressions(self, tolerance: float = 0.0, *, whole_only: bool = False) -> list[Regression]:
        """Where B is worse beyond chance, and by more than `tolerance`: in the whole, a class or a slice."""
        found = []
        for change in self._changes():
            clear: list[tuple[str, Any]] = [("whole", change)] if change.verdict == "worse" else []
            clear += [] if whole_only else [part for part in change.parts if part[1].moved]
            for where, row in clear:
                if change.loss(row.delta) > tolerance:
                    named = {"where": where, "name": None if row is change else row.name}
                    figures = {key: row[key] for key in ("a", "b", "delta")}
                    found.append(Regression(metric=change.metric, **named, **figures))
        return found

    def is_regression(self, tolerance: float = 0.0, *, whole_only: bool = False) -> bool:
        """Whether there is any of `regressions`."""
        return bool(self.regressions(tolerance, whole_only=whole_only))

    def to_frame(self, table: str = "classes") -> Any:
        """A pandas frame of the changes in the `classes` or `slices`, or of the `images` that got worse."""
        check_choice(table, ("classes", "slices", "images"), "table")
        if table == "images":
            return export.as_frame(
                export.of_rows(self.worse_images, [*ImageChange.__annotations__])
            )
        kind, rows = (
            (ClassChange, self.per_class) if table == "classes" else (SliceChange, self.slices)
        )
        names = [*kind.__annotations__, *PartChange.__annotations__]
        return export.as_frame(export.of_rows(rows or [], names))

    def to_markdown(self, verdict: str | None = None) -> str:
        """A summary for a pull request. `verdict` is a sentence to put first, such as a check's."""
        first, *others = [*filter(None, [verdict]), *self._verdicts()]
        return markup.as_markdown(first, [*others, self._table(), *self._moved(), *self._method()])

    def to_latex(self) -> str:
        """A table of each metric and its change."""
        return markup.as_latex([self._table()])

    def plot(self, ax: Any = None) -> Any:
        """Draw the change overall and in each class, with its interval, and return the Axes."""
        return detmap.plots.changes(self, ax)

    def _changes(self) -> list[MetricChange]:
        first = MetricChange({name: getattr(self, name) for name in MetricChange.__annotations__})
        first["slices"] = self.slices or []
        return [first, *(self.other_metrics or [])]

    def _sentence(self, a: str = "A", b: str = "B") -> str:
        return self._changes()[0].sentence(a, b)

    def _verdicts(self) -> list[str]:
        """A part that is worse is named at once, so that a better whole cannot hide it."""
        sentences = [change.sentence() for change in self._changes()]
        parts = [
            f"the {own.where} {own.name}" for own in self.regressions() if own.name is not None
        ]
        if parts := list(dict.fromkeys(parts)):
            more = f" and {len(parts) - 5:,} more" if len(parts) > 5 else ""
            sentences[0] += f" B is worse in {', '.join(parts[:5])}{more}."
        return sentences

    def _table(self) -> display.Table:
        return display.Table(
            ["Metric", *_CHANGE], [[c.metric, *_cells(c)] for c in self._changes()]
        )

    def _method(self) -> list[str]:
        return [
            f"Protocol {self.protocol}: {self.metric} is {self.a:.6f} for A and {self.b:.6f} for "
            f"B, with {self.bootstrap['replicates']:,} paired resamples of the "
            f"{Bootstrap(self.bootstrap).units}.",
            *self._deviation_lines(),
        ]

    def _blocks(self) -> list[display.Block]:
        return [*self._verdicts(), *self._method(), *self._details()]

    def _moved(self) -> Iterator[display.Block]:
        for change in self._changes():
            of_metric = f" in {change.metric}" if self.other_metrics else ""
            for noun, plural, rows in (
                ("Class", "Classes", change.per_class),
                ("Slice", "Slices", change.slices),
            ):
                judged = [row for row in rows if row.p_value is not None]
                moved = sorted((row for row in judged if row.moved), key=lambda row: row.delta)
                thin = len(rows) - len(judged)
                if rows:
                    yield (
                        f"{plural} that moved{of_metric} by more than chance: {len(moved):,} of "
                        f"{len(judged):,}."
                        + f" {thin:,} more had too few objects to judge."
                        * bool(thin)
                    )
                shown = moved if noun == "Class" else rows
                cells = [[row.name, f"{row.objects:,}", *_cells(row)] for row in shown]
                yield display.Table([noun, "Objects", *_CHANGE], cells)

    def _details(self) -> list[display.Block]:
        worse = [
            [row["file_name"], f"{row['a']:,}", f"{row['b']:,}", f"{row['delta']:+,}"]
            for row in self.worse_images
        ]
        return [
            *self._moved(),
            "Images with more errors under B, each model at its operating point: "
            f"{self.images['worse']:,} of {sum(self.images.values()):,}. With fewer: "
            f"{self.images['better']:,}.",
            display.Table(["Image", "Errors of A", "Errors of B", "Change"], worse),
        ]


def _cells(row: PartChange | MetricChange) -> list[str]:
    return [f"{row.a:.3f}", f"{row.b:.3f}", f"{row.delta:+.3f}", display.span(row.interval, "+.3f")]
