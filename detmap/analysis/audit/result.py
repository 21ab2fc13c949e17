"""What `audit` returns."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from detmap.scoring.answer import Answer
from detmap.scoring.rows import Row
from detmap.support import display, export
from detmap.support.checks import check_choice

TABLES = "issues", "images", "classes"


class Issue(Row):
    """Its class is `row["class"]`. For a missing label, that and the box are the detection's."""

    kind: str
    suspicion: float
    image_id: int | str
    file_name: str
    object: int  # its place in the ground truth, from 0, or -1
    x: float
    y: float
    w: float
    h: float
    fix: str
    new_class: str | None
    new_x: float | None
    new_y: float | None
    new_w: float | None
    new_h: float | None


class ImageSuspicion(Row):
    image_id: int | str
    file_name: str
    suspicion: float
    issues: int


class ClassSizes(Row):
    """A box's size is the square root of its area."""

    id: int | str
    name: str
    objects: int
    images: int
    smallest: float | None
    median: float | None
    largest: float | None
    rare: bool
    looks_like: str | None


class IfFixed(Row):
    """One model's AP now, and if the `issues` most suspect were fixed as suggested."""

    model: int
    issues: int
    AP: float | None
    fixed: float | None


ISSUE_COLUMNS = [*list(Issue.__annotations__)[:5], "class", *list(Issue.__annotations__)[5:]]


@dataclass(frozen=True, repr=False)
class Audit(Answer):
    """Labels to review, the most suspect first. docs/audit.md describes each field."""

    _INTERNAL = "top", "places"

    counts: dict[str, int]
    issues: list[Issue]
    images: list[ImageSuspicion]
    classes: list[ClassSizes]
    if_fixed: list[IfFixed]
    deviations: list[str]
    warnings: list[str]
    top: int
    places: int  # decimal ones, of a box

    def to_frame(self, table: str = "issues") -> Any:
        """A pandas frame of the `issues`, `images` or `classes`."""
        return export.as_frame(self._columns(table))

    def to_csv(self, path: str | os.PathLike[str], table: str = "issues") -> None:
        """Write the same rows as `to_frame` gives. The issues gain an empty `decision`, for `fix`."""
        columns = dict(self._columns(table))
        if table == "issues":
            columns["decision"] = [None] * len(self.issues)
        with self._writing():
            export.write_csv(columns, path)

    def _columns(self, table: str) -> export.Columns:
        check_choice(table, TABLES, "table")
        names = ISSUE_COLUMNS, ImageSuspicion.__annotations__, ClassSizes.__annotations__
        return export.of_rows(getattr(self, table), list(names[TABLES.index(table)]))

    def _blocks(self) -> list[display.Block]:
        counts = [[kind.replace("_", " "), f"{n:,}"] for kind, n in self.counts.items() if n]
        worst = [
            [row.file_name, f"{row.issues:,}", f"{row.suspicion:.2f}"]
            for row in self.images[: self.top]
            if row.issues
        ]
        likely = sum(row.suspicion >= 0.5 for row in self.issues)
        objects = sum(row.objects for row in self.classes)
        return [
            f"{len(self.issues):,} issues to review, among {objects:,} labels in {len(self.images):,} images.",
            f"Start with the {likely:,} whose suspicion is 0.5 or more. "
            "The Labels page of detmap view shows each, and detmap fix applies those that you accept.",
            *self._deviation_lines(),
            display.Table(["Kind", "Issues"], counts),
            self._issue_table(),
            display.Table(["Image", "Issues", "Suspicion"], worst, "Most suspect images"),
            self._class_table(),
            *self._effects(),
        ]

    def _issue_table(self) -> display.Table:
        def box(row: Issue, prefix: str = "") -> str:
            return ", ".join(f"{row[prefix + side]:.{self.places}f}" for side in "xywh")

        rows = []
        for row in self.issues[: self.top]:
            detail = row.new_class if row.new_x is None else box(row, "new_")
            fix = f"{row.fix}: {detail}" if detail else row.fix
            kind = row.kind.replace("_", " ")
            rows.append([row.file_name, kind, row["class"], box(row), fix, f"{row.suspicion:.2f}"])
        header = ["Image", "Kind", "Class", "Box (x, y, w, h)", "Suggested fix", "Suspicion"]
        return display.Table(header, rows, "Most suspect boxes", 5)

    def _class_table(self) -> display.Table:
        rows = []
        for row in self.classes:
            note = "rare" if row.rare else "" if row.objects else "never labelled"
            note = f"looks like {row.looks_like}" if row.looks_like else note
            sizes = (
                display.decimal(s, self.places) for s in (row.smallest, row.median, row.largest)
            )
            rows.append([row.name, note, f"{row.objects:,}", f"{row.images:,}", *sizes])
        header = ["Class", "Note", "Objects", "Images", "Smallest", "Median", "Largest"]
        return display.Table(
            header, rows, "Classes. A box's size is the square root of its area.", 2
        )

    def _effects(self) -> list[display.Block]:
        rows = [
            [
                str(row.model),
                f"{row.issues:,}",
                display.decimal(row.AP, 4),
                display.decimal(row.fixed, 4),
            ]
            for row in self.if_fixed
        ]
        title = (
            "AP, if the top issues are real. The fixes come from the models, so they flatter them."
        )
        return [display.Table(["Model", "Top issues", "AP now", "AP if fixed"], rows, title)]
