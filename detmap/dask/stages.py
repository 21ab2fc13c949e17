"""What a worker does with one partition. Each stage is the ordinary engine on part of the data."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from detmap.data import Boxes, Classes, Detections, Images, Truths
from detmap.geometry.boxes import BoxFormat
from detmap.io.load import join_detections
from detmap.io.options import InputOptions
from detmap.io.read import read
from detmap.io.records import Records
from detmap.kernels import grouping
from detmap.matching.matcher import find_matches
from detmap.matching.matches import FlagLayout, Matches, operating_threshold
from detmap.protocols import Protocol
from detmap.scoring.accumulate import Accumulated, Cutoff, confidence_grid
from detmap.support.dtypes import Array, Floats, Ints2D
from detmap.support.parallel import using_threads

DETECTION, OBJECT, CROWD, DIFFICULT = 0, 1, 2, 4
_SIDES = ["a", "b", "c", "d"]


class Report(NamedTuple):
    """What the client must know of one piece of the input."""

    box_format: BoxFormat | None
    scores: list[float]  # the lowest and the highest
    warnings: list[str]
    deviations: list[str]


def as_rows(side: Boxes, values: Floats, kind: Array | int, first: int) -> Any:
    """Objects and detections share one table, so that one shuffle brings an image's together."""
    columns = {
        "image": side.image,
        "label": side.label,
        **dict(zip(_SIDES, side.boxes.T, strict=True)),
    }
    order = first + np.arange(
        len(side), dtype=np.int64
    )  # a shuffle loses the order that settles ties
    return pd.DataFrame(
        columns | {"value": values, "kind": np.full(len(side), kind, np.int8), "order": order}
    )


def read_piece(
    piece: Any, number: int, source: str, truth: Records, catalogs: Truths, options: InputOptions
) -> tuple[Any, Report]:
    with using_threads(1), tempfile.TemporaryDirectory(prefix="detmap-") as folder:
        if isinstance(piece, bytes):
            (path := Path(folder, "piece.jsonl")).write_bytes(piece if piece.strip() else b"[]")
            piece = path
        found = read(piece, options, truth, source=source)
        loaded = join_detections(truth, catalogs, found, options)
    detections, remarks = loaded.detections, loaded.remarks
    scores = (
        [float(detections.score.min()), float(detections.score.max())] if len(detections) else []
    )
    deviations = [f"{source}: {note}" for note in remarks.deviations]
    report = Report(detections.box_format if scores else None, scores, remarks.warnings, deviations)
    return as_rows(detections, detections.score, DETECTION, number << 32), report


def match_partition(
    rows: Any, formats: tuple[BoxFormat, BoxFormat], classes: Classes, protocol: Protocol
) -> Any:
    order = np.argsort(rows["order"].to_numpy(), kind="stable")
    column = {name: rows[name].to_numpy()[order] for name in rows.columns}
    with using_threads(1):
        image, places = grouping.distinct(column["image"])
        boxes = np.column_stack([column[side] for side in _SIDES])
        kind = column["kind"]
        value = column["value"]
        images = Images(places.tolist(), [{}] * len(places))
        truths = Truths(
            image,
            column["label"],
            boxes,
            formats[0],
            value,
            kind & CROWD > 0,
            kind & DIFFICULT > 0,
            images,
            classes,
        )
        detections = Detections(image, column["label"], boxes, formats[1], value)
        matches = find_matches(
            truths.take(kind != DETECTION), detections.take(kind == DETECTION), protocol
        )
    # Within an image and class, rank gives the order. So image and rank settle every tie.
    flags = {
        f"{name}{word}": words
        for name in ("hits", "ignored")
        for word, words in enumerate(getattr(matches, name))
    }
    return pd.DataFrame(
        {
            "label": matches.label,
            "image": places[matches.image],
            "rank": matches.rank,
            "score": matches.score,
        }
        | flags
    )


def grid_of(reports: list[Report]) -> Floats:
    return confidence_grid(np.array([score for report in reports for score in report.scores]))


def tally_partition(
    rows: Any, blank: Matches, objects: Ints2D, grid: Floats, confidence: float | None
) -> Accumulated:
    order = np.argsort(rows["image"].to_numpy().astype(np.int64) << 32 | rows["rank"].to_numpy())
    words = range(FlagLayout.of(blank.protocol).words)
    columns: dict[str, Any] = {
        name: rows[name].to_numpy()[order] for name in ("label", "rank", "score")
    }
    columns |= {
        name: np.array([rows[f"{name}{word}"].to_numpy()[order] for word in words])
        for name in ("hits", "ignored")
    }
    matches = replace(blank, **columns)
    vars(matches)["objects"] = objects  # counted by the client, which alone has every object
    cutoff = (
        None
        if confidence is None
        else Cutoff(matches, operating_threshold(matches.protocol), confidence)
    )
    with using_threads(1):
        return Accumulated.of(matches, cutoff, grid=grid)
