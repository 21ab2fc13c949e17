"""Leaving out and ignoring by a protocol's conditions, and matching each of its subsets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from detmap.data import Columns, Detections, Truths, frames_of
from detmap.errors import InputError
from detmap.geometry.boxes import as_xywh, as_xyxy
from detmap.kernels import grouping
from detmap.matching.conditions import images_meeting, rows_meeting
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.protocols.conditions import Subset
from detmap.support.dtypes import Floats2D

Match = Callable[[Truths, Detections, Protocol], Matches]


def match_subsets(
    truths: Truths, detections: Detections, protocol: Protocol, match: Match
) -> Matches:
    """Each subset's flags take the place of one more area range."""
    truths, detections = remaining(truths, detections, protocol)
    if protocol.ignore:
        truths = replace(truths, spared=rows_meeting(protocol.ignore, truths, truths))
    plain = protocol._unconditional()
    by_name = {subset.name: subset for subset in protocol.subsets}
    main = match(*_within(by_name.get(protocol.main_subset or ""), truths, detections), plain)
    plain = plain.replace(area_ranges=main.protocol.area_ranges[:1])
    parts = [
        main if name == protocol.main_subset else match(*_within(subset, truths, detections), plain)
        for name, subset in by_name.items()
    ]
    columns = [(main, area) for area in range(main.layout.areas)] + [(part, 0) for part in parts]
    return main.relaid(protocol.replace(area_ranges=main.protocol.area_ranges), columns)


def remaining(
    truths: Truths, detections: Detections, protocol: Protocol
) -> tuple[Truths, Detections]:
    if protocol.regions:
        is_region = rows_meeting(protocol.regions, truths, truths)
        regions, truths = truths.take(is_region), truths.take(~is_region)
        truths, detections = _uncovered(truths, regions), _uncovered(detections, regions)
    if protocol.drop_objects:
        truths = truths.take(~rows_meeting(protocol.drop_objects, truths, truths))
    if protocol.drop_detections:
        detections = detections.take(~rows_meeting(protocol.drop_detections, detections, truths))
    return truths, detections


def clipped(side: Columns, truths: Truths) -> Columns:
    """A box keeps a pixel of its image. Where the image's size is not known, only 0 is an edge."""
    if side.shapes or not truths.sized:
        raise InputError("clip_to_image is for boxes in pixels.\nLeave that rule out.")
    frames = np.nan_to_num(frames_of(truths.images), nan=np.inf)[side.image]
    return replace(
        side,
        boxes=as_xyxy(side.boxes, side.box_format).clip(0, np.hstack([frames - 1, frames])),
        box_format="xyxy",
    )


def _within(
    subset: Subset | None, truths: Truths, detections: Detections
) -> tuple[Truths, Detections]:
    if subset is None:
        return truths, detections
    spared = np.zeros(len(truths), bool) if truths.spared is None else truths.spared.copy()
    skipped = np.zeros(len(detections), bool)
    if subset.objects:
        spared |= ~rows_meeting(subset.objects, truths, truths)
    if subset.detections:
        skipped |= ~rows_meeting(subset.detections, detections, truths)
    if subset.images:
        outside = ~images_meeting(subset.images, truths.images)
        skipped |= outside[detections.image]
        truths = replace(truths, outside=outside[truths.image])
    return replace(truths, spared=spared), replace(detections, skipped=skipped)


def _uncovered(side: Columns, regions: Truths) -> Columns:
    """Leave out the boxes that the regions together cover by half, in whole pixels counted from 1."""
    images, kept = len(regions.images), np.ones(len(side), bool)
    frames = np.nan_to_num(frames_of(regions.images), nan=np.inf)
    (order, starts), (painted, firsts) = (
        grouping.group(own.image, images) for own in (side, regions)
    )
    boxes, patches = (
        np.maximum(np.floor(as_xywh(own.boxes, own.box_format) + 0.5), 1) for own in (side, regions)
    )
    for image in np.flatnonzero(np.diff(firsts) * np.diff(starts)).tolist():
        rows = order[starts[image] : starts[image + 1]]
        own = np.unique(patches[painted[firsts[image] : firsts[image + 1]]], axis=0)
        kept[rows] = _covered(boxes[rows], own, frames[image]) / boxes[rows, 2:].prod(axis=1) < 0.5
    return side.take(kept)


def _covered(boxes: Floats2D, patches: Floats2D, frame: Floats2D) -> Floats2D:
    """The patches' edges cut the image into cells, each of which is covered whole or not at all."""
    inside, lengths = [], []
    for axis, side in enumerate(frame):
        low, high = patches[:, axis] - 1, np.minimum(patches[:, axis] + patches[:, axis + 2], side)
        edges = np.unique([low, high])
        inside.append((low[:, None] <= edges[:-1]) & (edges[1:] <= high[:, None]))
        start, end = boxes[:, axis, None], boxes[:, axis, None] + boxes[:, axis + 2, None]
        lengths.append(np.maximum(np.minimum(end, edges[1:]) - np.maximum(start, edges[:-1]), 0))
    cells = inside[0].T.astype(np.float64) @ inside[1] > 0
    return np.asarray((lengths[0] @ cells * lengths[1]).sum(axis=1))
