"""The outcome of an evaluation."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, ClassVar

from detmap.errors import InputError
from detmap.matching.matches import Matches, operating_threshold
from detmap.protocols.kinds import kind_named
from detmap.protocols.metrics import FREQUENCIES, summary_of
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.answer import Answer
from detmap.scoring.reading import Reading
from detmap.scoring.rows import Bootstrap, ClassRow, CountsRow, OnRequest, OperatingPoint, SliceRow
from detmap.support import display, export
from detmap.support.checks import check_choice

_PLOTS = "precision_recall", "by_confidence", "froc", "miss_rate", "ap_by_iou", "counts", "presence"
NO_VALUE = "(no value)"
_CLASS_COLUMNS = ("id", "name", "objects", "AP", "AP50", "precision", "recall", "f1")


@dataclass(frozen=True, repr=False)
class Result(Answer):
    """The scores. `metrics["AP"]` is the mAP. docs/results.md describes each field."""

    _INTERNAL: ClassVar[tuple[str, ...]] = "accumulated", "flags", "matches"

    protocol: str
    metrics: dict[str, float | None]
    stats: list[float]
    per_class: list[ClassRow]
    operating_point: OperatingPoint
    settings: dict[str, Any]
    deviations: list[str]
    warnings: list[str]
    accumulated: Accumulated = field(compare=False)
    flags: Matches | None = field(compare=False)
    intervals: OnRequest[dict[str, list[float] | None] | None] = None
    bootstrap: OnRequest[Bootstrap | None] = None
    slices: OnRequest[list[SliceRow] | None] = None
    # Two results are equal if they score alike, from whatever kind of file.
    reading: OnRequest[Reading | None] = field(default=None, compare=False)
    headline: str = "AP"
    counts: OnRequest[dict[str, list[CountsRow]] | None] = None

    @property
    def matches(self) -> Matches:
        if self.flags is None:
            raise InputError(
                "this result was stored without its matches. For curves and analyses, score again."
            )
        return self.flags

    def to_flat_dict(self, prefix: str = "", *, per_class: bool = False) -> dict[str, float]:
        """Plain numbers by name, for a logger. Whatever is undefined is left out.

        As MLflow needs, every key can be the path of a file of its own.
        """
        point = self.operating_point
        of_point = ("confidence", "precision", "recall", "f1")
        flat = self.metrics | {name: point[name] for name in of_point if name not in self.metrics}
        flat |= {f"pooled_{name}": value for name, value in point.pooled.items()}
        for name, interval in (self.intervals or {}).items():
            flat |= dict(zip([f"{name}_low", f"{name}_high"], interval or [], strict=False))
        paths: dict[tuple[str, ...], float | None] = {
            (name,): value for name, value in flat.items()
        }
        for row in self.slices or []:
            for figure in "AP", self.headline:
                paths[f"{figure}_by_slice", row.attribute, row.value or NO_VALUE] = row.figure(
                    figure
                )
        usual = self.accumulated.protocol._usual_metric
        names = Counter(row.name for row in self.per_class)
        for own in self.per_class if per_class else []:
            name = own.name + (f" {own.id}" if names[own.name] > 1 else "")
            paths[f"{usual}_by_class", name] = own.figure(usual)
        keys = export.safe_paths(list(paths))
        pairs = zip(keys, paths.values(), strict=True)
        return {prefix + key: value for key, value in pairs if value is not None}

    def to_frame(self, table: str = "classes") -> Any:
        """A pandas frame with a row for each of the `classes`, or of the `slices`."""
        return export.as_frame(self._columns(table))

    def to_csv(self, path: str | os.PathLike[str], table: str = "classes") -> None:
        """Write the same rows as `to_frame` gives."""
        with self._writing():
            export.write_csv(self._columns(table), path)

    def to_markdown(self, verdict: str | None = None) -> str:
        """A summary for a pull request. `verdict` is a sentence to put first, such as a check's."""
        from detmap.scoring.tables import as_markdown

        return as_markdown(self, verdict)

    def to_latex(self) -> str:
        """A table of the metrics and one of the classes, for a paper."""
        from detmap.scoring.tables import as_latex

        return as_latex(self)

    def plot(self, kind: str = "precision_recall", ax: Any = None, **options: Any) -> Any:
        """Draw one of `detmap.plots`.

        `kind` is `precision_recall`, `by_confidence`, `froc`, `miss_rate`, `ap_by_iou`, `counts` or `presence`.
        """
        return self._drawn(kind, _PLOTS, ax, **options)

    def _columns(self, table: str) -> export.Columns:
        check_choice(table, ["classes", "slices"] if self.slices else ["classes"], "table")
        usual = self.accumulated.protocol._usual_metric if table == "classes" else "AP"
        rows = self.per_class if table == "classes" else self.slices or []
        columns = export.of_rows(rows, list(rows[0]) if rows else _CLASS_COLUMNS)
        for end, name in enumerate(
            [f"{usual}_low", f"{usual}_high"] if "interval" in columns else []
        ):
            columns[name] = [interval and interval[end] for interval in columns["interval"]]
        for nested in "interval", "intervals":
            columns.pop(nested, None)
        for name in rows[0].get("metrics", ()) if rows else ():
            columns.setdefault(name, [row.figure(name) for row in rows])
        columns.pop("metrics", None)
        return columns

    def _blocks(self) -> list[display.Block]:
        from detmap.scoring.tables import blocks_of

        return blocks_of(self)

    def _scopes(self) -> dict[str, tuple[str, str, str]]:
        """The IoU, the objects and the limit behind each metric."""
        protocol, scopes = self.accumulated.protocol, {}
        lowest, *higher = protocol.iou_thresholds
        every_iou = f"{lowest:.2f}:{higher[-1]:.2f}" if higher else f"{lowest:.2f}"
        for metric in summary_of(protocol).metrics:
            iou = every_iou if metric.iou is None else f"{metric.iou:.2f}"
            if not (metric.is_of_curves or metric.kind in ("precision", "recall", "F1")):
                iou = f"{protocol.iou_thresholds[operating_threshold(protocol)]:.2f}"
            objects = str([*protocol.area_ranges, *protocol.subsets][metric.area][0])
            objects = objects if metric.area else protocol.main_subset or objects
            if metric.frequency:
                objects += f", {FREQUENCIES[metric.frequency]} classes"
            limit = metric.limit or protocol._headline_limit or "none"
            if kind_named(metric.kind).family not in ("", "pooled"):  # as deployed
                limit = "none"
            scopes[metric.name] = iou, objects, str(limit)
        return scopes

    def __repr__(self) -> str:
        return f"<Result {self.protocol}: {self.headline} {display.decimal(self.metrics[self.headline], 4)}>"
