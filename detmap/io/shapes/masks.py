"""The geometry `segm`: checking a source's masks, and packing those that it gives another way."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from detmap.errors import InputError, show
from detmap.geometry import rasters
from detmap.geometry.boxes import BoxFormat, as_xywh
from detmap.geometry.boxes import outlines as box_outlines
from detmap.geometry.masks import Masks
from detmap.geometry.spec import GeometrySpec
from detmap.io.image_sizes import learn_frames
from detmap.io.options import InputOptions
from detmap.io.records import Records
from detmap.io.shapes.measure import Measured, Setting, stated_or
from detmap.io.shapes.outlines import Outlines
from detmap.kernels import grouping
from detmap.kernels.json_shapes import END, HEIGHT, KIND, LENGTHS, LIST, PACKED, START, WIDTH
from detmap.kernels.raster import MAX_PARTS
from detmap.kernels.rle import MAX_PIXELS
from detmap.protocols import Protocol
from detmap.protocols.rules import GEOMETRY_RULES
from detmap.support.dtypes import Array, Bools, Floats2D
from detmap.support.spelling import NOT_FOUND


def read(records: Records, outlines: Outlines, setting: Setting) -> Measured:
    boxes = setting.stated_boxes(records)
    if records.role == "detection":
        outlines = _with_boxes_for_the_absent(records, outlines, setting.box_format)
    sizes = _sizes(records, outlines, setting)
    if setting.scale is not None:
        outlines = _scaled(outlines, setting.scale)
    masks = packed(records, outlines, sizes, setting.options)
    if records.role == "annotation":
        masks.vertices = outlines.numbers
        masks.polygons = outlines.table[:, :HEIGHT] * outlines.listed[:, None]
    return Measured.of(masks, stated_or(records, boxes, masks.area))


def packed(records: Records, outlines: Outlines, sizes: Array, options: InputOptions) -> Masks:
    """Pack and measure each mask, a polygon at the height and width given. A refused one is empty."""
    kind, table, text = outlines.kind, outlines.table, outlines.text
    records.refuse(
        ~(outlines.listed | outlines.is_rle),
        lambda row: "segmentation is " + ("missing" if outlines.absent[row] else "no mask"),
        "Give lists of x and y by turns, or an object with size and counts",
    )
    records.refuse(
        sizes[:, 0] * sizes[:, 1].astype(float) > MAX_PIXELS,
        lambda row: f"its mask is {_shown(sizes[row])}, past the limit of {MAX_PIXELS:,}",
        "Score the image in tiles",
    )
    is_polygon = outlines.listed
    if is_polygon.any():
        _check_polygons(records, outlines, is_polygon, options)
    sound = np.ones(len(records), bool)
    for fault in records.faults:
        sound[fault.rows] = False
    places = table[:, :KIND].copy()
    places[~sound] = 0
    places[is_polygon & sound, HEIGHT:] = sizes[is_polygon & sound]
    for rows, pack in (is_polygon, rasters.from_polygons), (kind == LENGTHS, rasters.from_lengths):
        if (rows := rows & sound).any():
            new = pack(outlines.numbers, places[rows])
            places[rows, :HEIGHT], text = new.spans + len(text), np.concatenate([text, new.text])
    masks = Masks.of(text, places)

    def counts(row: int) -> str:
        span = slice(table[row, START], table[row, END])
        if kind[row] == PACKED:
            return show(outlines.text[span].tobytes().decode(errors="replace"))
        return show([float(f"{length:.10g}") for length in outlines.numbers[span][:8]])

    records.refuse(
        masks.area < 0,
        lambda row: f"the RLE {counts(row)} does not describe a mask of {_shown(sizes[row])}",
        "Encode the mask again, and check that its size is [height, width]",
    )
    return masks


def _shown(size: Array) -> str:
    return f"{size[0]:.10g} by {size[1]:.10g} pixels"


def _sizes(records: Records, outlines: Outlines, setting: Setting) -> Floats2D:
    """The height and width of each record's image, which an RLE must share."""
    own, frames = outlines.table[:, HEIGHT : WIDTH + 1], setting.frames
    is_rle = outlines.is_rle
    if np.isnan(frames).any():
        learn_frames(frames, setting.image[is_rle], own[is_rle])
    sizes: Floats2D = np.vstack([np.floor(frames[:, ::-1]), [0, 0]]).take(setting.image, axis=0)
    known, flag = setting.image != NOT_FOUND, setting.options.advice("--images DIR")
    records.refuse(
        is_rle & known & ((own[:, 0] != sizes[:, 0]) | (own[:, 1] != sizes[:, 1])),
        lambda row: f"its mask is {_shown(own[row])}, but its image is {_shown(sizes[row])}",
        "Resize the masks to the original image, and give size as [height, width]",
    )
    records.refuse(
        outlines.listed & np.isnan(sizes[:, 0] + sizes[:, 1]),
        lambda row: "a polygon cannot be drawn, since its image's size is not known",
        "Give the image a width and a height" + (f", or pass {flag}" if flag else ""),
    )
    return sizes


def _check_polygons(
    records: Records, outlines: Outlines, is_polygon: Bools, options: InputOptions
) -> None:
    rows, numbers = np.flatnonzero(is_polygon), outlines.numbers
    rows = rows[np.argsort(outlines.table[rows, START], kind="stable")]
    starts, ends = outlines.table[rows, START], outlines.table[rows, END]

    def holding(places: Array) -> Array:
        """How many of some sorted places lie in each record."""
        counts = np.zeros(len(records), np.int64)
        counts[rows] = np.searchsorted(places, ends) - np.searchsorted(places, starts)
        return counts

    breaks = np.flatnonzero(np.isnan(numbers))
    breaks = breaks[
        np.searchsorted(starts, breaks, "right") > np.searchsorted(ends, breaks, "right")
    ]
    firsts = np.sort(np.concatenate([starts, breaks + 1]))
    lengths = np.sort(np.concatenate([ends, breaks])) - firsts
    records.refuse(
        holding(firsts[lengths % 2 == 1]) > 0,
        lambda row: "a polygon has an odd count of numbers",
        "Give an x and a y for each point",
    )
    records.refuse(
        (holding(np.flatnonzero(np.abs(numbers) > rasters.MAX_COORDINATE)) > 0)
        | (holding(breaks) >= MAX_PARTS),
        lambda row: (
            f"its polygons pass the limit of {rasters.MAX_COORDINATE:g} pixels from the origin, or "
            f"of {MAX_PARTS:,} to a mask"
        ),
        "Fix the step that made them",
    )
    if len(numbers) and np.fmax.reduce(numbers) <= 1 and (lengths >= 6).any():
        flag = options.advice(records.flag("normalized"))
        records.warnings.append(
            f"{records.source}: every polygon lies within the first pixel. For fractions of the "
            f"image, {f'pass {flag}' if flag else 'scale them'}; give a dense mask as an array."
        )
    records.warn(
        np.flatnonzero(is_polygon & (holding(firsts[lengths >= 6]) == 0)),
        "{first}: no polygon has three points, so the mask is empty ({count} mask{s} in all). Write "
        "each polygon as one list of x and y by turns; four numbers are two points, not a box.",
    )


def _with_boxes_for_the_absent(
    records: Records, outlines: Outlines, box_format: BoxFormat
) -> Outlines:
    """As in pycocotools, a result with no mask is scored as its whole box."""
    rows = np.flatnonzero((outlines.absent) & ~np.isnan(records.boxes[:, 0]))
    if not len(rows):
        return outlines
    records.warn(
        rows,
        "{first} has no mask, so its whole box is taken as one ({count} detection{s} in all). Give "
        "each detection its segmentation.",
    )
    boxes = as_xywh(records.boxes[rows], box_format)
    table, first = outlines.table.copy(), len(outlines.numbers) + 8 * np.arange(len(rows))
    table[rows, START], table[rows, END], table[rows, KIND] = first, first + 8, LIST
    return Outlines(table, outlines.text, np.append(outlines.numbers, box_outlines(boxes)))


def _scaled(outlines: Outlines, scale: Floats2D) -> Outlines:
    rows = np.flatnonzero(outlines.listed)
    starts, numbers = outlines.table[rows, START], outlines.numbers.copy()
    counts = outlines.table[rows, END] - starts
    places, before = grouping.ranges(starts, counts), np.cumsum(~np.isnan(numbers))
    axis = (
        before[places] - before[starts].repeat(counts) + np.isnan(numbers[starts]).repeat(counts)
    ) % 2
    numbers[places] *= scale[rows.repeat(counts), axis]
    return Outlines(outlines.table, outlines.text, numbers)


def pixel_counts(given: Any) -> Array:
    """Of dense masks or RLEs. NaN for any other."""
    outlines = Outlines.parsed(given, "segm")
    text, places = outlines.text, outlines.table[:, :KIND] * outlines.is_rle[:, None]
    if (listed := outlines.kind == LENGTHS).any():
        new = rasters.from_lengths(outlines.numbers, places[listed])
        places[listed, :HEIGHT], text = new.spans + len(text), np.concatenate([text, new.text])
    area = Masks.of(text, places).area
    return np.where(outlines.is_rle & (area >= 0), area, np.nan)


def check_probabilities(masks: Array) -> None:
    if masks.size and not (masks.min() >= 0 and masks.max() <= 1):
        raise InputError(
            f"a mask holds values from {masks.min():g} to {masks.max():g}, so they are not "
            "probabilities.\n"
            "Threshold the masks first, as in logits > 0."
        )


def _of_dense(masks: Array) -> Outlines | Array:
    if masks.shape[-1] == 2 and masks.dtype != bool:  # points, since no mask is two pixels wide
        return masks
    masks = masks[:, 0] if masks.ndim == 4 and masks.shape[1] == 1 else masks
    if masks.ndim != 3:
        raise InputError(f"the masks have shape {masks.shape}.\nGive (n, height, width).")
    if masks.dtype.kind == "f":
        check_probabilities(masks)
        masks = masks > 0.5
    packed = rasters.from_dense(masks)
    rest = np.broadcast_to([*masks.shape[1:], PACKED], (len(masks), 3))
    return Outlines(np.hstack([packed.spans, rest]), packed.text, np.empty(0))


def _defaults(protocol: Protocol) -> dict[str, Any]:
    is_reduced = protocol.summary == "ultralytics"
    return {"mask_overlap": "reduced-labels"} if is_reduced else GEOMETRY_RULES["segm"]


def _compared_as(protocol: Protocol, truths: Any, detections: Any) -> tuple[Any, Any]:
    if protocol.mask_overlap == "boundary":
        from detmap.geometry.boundaries import Boundaries

        return truths, replace(detections, shapes=Boundaries(**vars(detections.shapes)))
    if protocol.mask_overlap in (None, "full") or truths.images.matched_by:
        return truths, detections
    from detmap.geometry import reduced_masks

    size, labels_only = protocol.input_size, protocol.mask_overlap == "reduced-labels"
    layers = np.where(
        truths.crowd, -1 - np.arange(len(truths)), truths.image
    )  # crowds hide nothing
    objects = reduced_masks.of_objects(truths.shapes, layers, size, enlarged=labels_only)
    found = reduced_masks.on_grid(detections.shapes, size, reduced=not labels_only)
    return replace(truths, shapes=objects), replace(detections, shapes=found)


SPEC = GeometrySpec(
    read,
    fields=("segmentation",),
    batch_keys=("masks", "segmentation"),
    sources="COCO JSON with segmentation, or YOLO polygons",
    boxes_stand_in=True,  # as in pycocotools
    needs_image_sizes=True,
    from_array=_of_dense,
    defaults=_defaults,
    compared_as=_compared_as,
)
