"""A result as sentences and tables."""

from __future__ import annotations

from collections.abc import Sequence

from detmap.errors import counted
from detmap.protocols.metrics import metric_named
from detmap.scoring.result import NO_VALUE, Result
from detmap.scoring.rows import Bootstrap, ClassRow, CountsRow, OperatingPoint, SliceRow
from detmap.scoring.targets import Targets
from detmap.support import display

_AP_RUNS_HIGH = " They reach further down than up, because AP runs high on a finite sample."
_SHOWN_AS_RATES = "precision", "recall", "precision_50", "recall_50", "F1_50"


def blocks_of(result: Result) -> list[display.Block]:
    empty = len(result.per_class) - len(_listed(result))
    is_own = result.headline != result.accumulated.protocol._usual_metric
    return [
        opening(result),
        *([result.reading.line()] if result.reading else []),
        *result._deviation_lines(),
        metric_table(result),
        *([f"The benchmark's own figure is {result.headline}."] if is_own else []),
        class_table(result),
        *([f"Classes with no objects, not listed or averaged: {empty:,}"] if empty else []),
        *_point_blocks(result.operating_point, result.accumulated.protocol._spec.overlap),
        *(
            counts_table(by, rows, f"By {by}, at the operating point")
            for by, rows in (result.counts or {}).items()
        ),
        slice_table(result),
        *([bootstrap_note(result)] if result.bootstrap else []),
    ]


def as_markdown(result: Result, verdict: str | None) -> str:
    from detmap.support import markup

    name = result.headline
    headline = f"{name} is {display.decimal(result.metrics[name], 4)}."
    if interval := (result.intervals or {}).get(name):
        headline += f" The 95% interval is {display.span(interval)}."
    blocks = [headline, *blocks_of(result)]
    return (
        markup.as_markdown(verdict, blocks) if verdict else markup.as_markdown(headline, blocks[1:])
    )


def as_latex(result: Result) -> str:
    from detmap.support import markup

    rows = [list(map(display.decimal, result.metrics.values()))]
    if intervals := result.intervals:
        rows.append([display.span(intervals.get(name)) for name in result.metrics])
    metrics = display.Table(list(result.metrics), rows, text_columns=0)
    return markup.as_latex([metrics, class_table(result), slice_table(result)])


def opening(result: Result) -> str:
    accumulated = result.accumulated
    protocol = accumulated.protocol
    sizes = [
        counted(accumulated.images, "image"),
        counted(int(accumulated.objects[0].sum()), "countable object"),
        counted(accumulated.detections, "detection"),
    ]
    if accumulated.past_limit:
        per = "class" if protocol.max_per_class else "image and class"
        per = "image" if protocol.max_per_image else per
        sizes.append(f"{accumulated.past_limit:,} of them past the limit per {per}")
    geometry = f", {protocol.geometry}" if protocol._spec.fields else ""
    radius = f" within {protocol.radius:g} pixels" if protocol.radius else ""
    return f"Protocol {result.protocol}{geometry}{radius}: {', '.join(sizes)}"


def bootstrap_note(result: Result) -> str:
    own = Bootstrap(result.bootstrap or {})
    note = (
        f"Intervals are from {own.replicates:,} resamples of the {own.units}, with seed {own.seed}."
    )
    return note + _AP_RUNS_HIGH * (not result.accumulated.protocol.no_scores)


def metric_table(result: Result) -> display.Table:
    overlap = result.accumulated.protocol._spec.overlap
    header = ["Metric", overlap[0].upper() + overlap[1:], "Area", "Limit", "Value"]
    scopes = result._scopes()
    rows = [[name, *scopes[name], display.decimal(v, 6)] for name, v in result.metrics.items()]
    table = display.Table(header, rows, text_columns=3)
    if not result.intervals:
        return table
    spans = {name: display.span(interval) for name, interval in result.intervals.items()}
    return table.with_column("95% interval", [spans.get(name, "") for name in result.metrics])


def _listed(result: Result) -> list[ClassRow]:
    """With no scores, an unknown class may be counted as false. Its row would say nothing."""
    return [row for row in result.per_class if row.objects or row.AP is not None]


def _added(rows: Sequence[ClassRow | SliceRow]) -> list[str]:
    names = rows[0].get("metrics", ()) if rows else ()
    return [name for name in names if name not in _SHOWN_AS_RATES]


def class_figures(result: Result) -> tuple[list[str], list[list[float | None]]]:
    """The headings, and the figures of each of `per_class`. The first is the usual metric."""
    rows = result.per_class
    protocol = result.accumulated.protocol
    first = {"F1": "F1"} if protocol.no_scores else {"AP": "AP", "AP50": "AP50"}
    rates = {"Precision": "precision", "Recall": "recall", "F1": "f1"}
    if protocol.no_scores:
        del rates["F1"]
        if metric_named("F1", protocol).iou is None and len(protocol.iou_thresholds) > 1:
            rates[f"F1 at {result.operating_point.iou:g}"] = "f1"
    added = [name for name in _added(rows) if name not in first]
    figures = [
        [*map(row.figure, first), *(row[key] for key in rates.values()), *map(row.figure, added)]
        for row in rows
    ]
    return [*first, *rates, *added], figures


def class_table(result: Result) -> display.Table:
    headings, figures = class_figures(result)
    listed = _listed(result)
    by_id = {row.id: own for row, own in zip(result.per_class, figures, strict=True)}
    rows = [[row.name, f"{row.objects:,}", *map(display.decimal, by_id[row.id])] for row in listed]
    table = display.Table(["Class", "Objects", *headings], rows)
    if not result.intervals:
        return table
    spans = ["too few objects" if row.thin else display.span(row.interval) for row in listed]
    return table.with_column(f"{headings[0]}'s 95% interval", spans)


def slice_table(result: Result) -> display.Table:
    slices = result.slices or []
    columns = {"Precision": "precision", "Recall": "recall"}
    title = "Slices. Precision and recall are pooled."
    if not result.accumulated.protocol.no_scores:
        columns = {"AP": "AP", "Overall": "AP_same_classes", "AP50": "AP50"} | columns
        title = (
            "Slices. Overall is the AP of the same classes on all images; precision and recall are "
            "pooled."
        )
    leading = [result.headline] if result.headline != "AP" else []
    added = [name for name in _added(slices) if name not in leading]
    rows = []
    for row in slices:
        figures = (
            *map(row.figure, leading),
            *map(row.get, columns.values()),
            *map(row.figure, added),
        )
        named = row.attribute, row.value or NO_VALUE, f"{row.images:,}", f"{row.objects:,}"
        rows.append([*named, *map(display.decimal, figures)])
    header = ["Attribute", "Value", "Images", "Objects", *leading, *columns, *added]
    table = display.Table(header, rows, title, text_columns=2)
    if not result.bootstrap:
        return table
    spans = [display.span(row.interval_of(result.headline)) for row in slices]
    return table.with_column(f"{result.headline}'s 95% interval", spans)


def counts_table(by: str, rows: list[CountsRow], title: str) -> display.Table:
    cells = [
        [NO_VALUE if row.value is None else str(row.value)]
        + [f"{row[name]:,}" for name in ("objects", "tp", "fp", "fn")]
        + [display.decimal(row[name]) for name in ("precision", "recall")]
        for row in rows
    ]
    header = [by, "Objects", "TP", "FP", "FN", "Precision", "Recall"]
    return display.Table(header, cells, title)


def _point_blocks(point: OperatingPoint, overlap: str) -> list[display.Block]:
    pooled = point.pooled
    errors = pooled.fp + pooled.fn
    pooled_f1 = 2 * pooled.tp / (2 * pooled.tp + errors) if pooled.tp + errors else None
    counts = [f"{count:,}" for count in (pooled.tp, pooled.fp, pooled.fn)]
    means = map(display.decimal, (point.precision, point.recall, point.f1))
    rates = map(display.decimal, (pooled.precision, pooled.recall, pooled_f1))
    rows = [["Mean over classes", *means], ["Pooled counts", *rates, *counts]]
    title = f"Operating point: {point.phrase()}, at {overlap} {point.iou:g}"
    blocks: list[display.Block] = [
        display.Table(["", "Precision", "Recall", "F1", "TP", "FP", "FN"], rows, title)
    ]
    if "unlabelled" in point:
        blocks.append(point.unlabelled.sentence())
    if "targets" in point:
        scope = "for every class" if point.confidence is None else "pooled"
        verdict = "met" if point["targets_met"] else "NOT MET"
        blocks.append(f"Target of {Targets(**point['targets'])}, {scope}: {verdict}")
    return blocks
