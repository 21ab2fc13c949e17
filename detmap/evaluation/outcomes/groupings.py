"""The counts of `Outcomes` by class, image, size, subset or attribute."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from detmap.ap.envelope import flag
from detmap.errors import InputError, show, show_some
from detmap.evaluation.sources import FedBatches, ReadInput
from detmap.scoring.operating_point import Tally
from detmap.scoring.rows import Counts, CountsRow
from detmap.support.spelling import NOT_FOUND, Lookup
from detmap.uncertainty.attributes import attribute, attribute_names, from_table, places_by_value

if TYPE_CHECKING:
    from detmap.evaluation.outcomes import Outcomes

SIZES = "small", "medium", "large"
SIZE_BOUNDS = 32, 96  # COCO's, on the square root of the area


def counts_by(outcomes: Outcomes, by: str, table: Any) -> list[CountsRow]:
    if not isinstance(by, str):
        raise InputError(f"by is {show(by)}. Give class, size, image, or an attribute's name.")
    matches = outcomes.matches
    if by == "class":
        rows = zip(outcomes.class_names, outcomes.by_class.each(), outcomes.asked, strict=True)
        return [CountsRow.named(name, counts) for name, counts, asked in rows if asked]
    if by == "image":
        return list(map(CountsRow.named, matches.images.ids, outcomes.by_image.each()))
    if by == "subset" and matches.protocol.subsets:
        return _by_subset(outcomes)
    if by == "size":
        if not outcomes.overlaps.objects.sized:
            raise InputError(
                "the boxes are fractions of images whose sizes are not known, so they have no size "
                "in pixels.\nEvaluate with --images and the folder of the images."
            )
        return list(map(CountsRow.named, SIZES, by_size(outcomes).each()))

    table = outcomes.attributes if table is None else table
    columns = {} if table is None else from_table(table, matches.images, [])
    of_images = attribute_names(columns, matches.images)
    if Lookup.of_names(of_images)(by) != NOT_FOUND or outcomes.shapes is None:
        slices = places_by_value(*attribute(by, columns, matches.images))
        return [CountsRow.named(key, outcomes.by_image.total(own)) for key, own in slices.items()]
    return _by_object_attribute(outcomes, by, of_images)


def _by_subset(outcomes: Outcomes) -> list[CountsRow]:
    """Subsets may overlap, and each has its own ignored objects, so each is counted from its own flags."""
    matches = outcomes.matches
    asked = outcomes.confident & outcomes.asked[matches.label]
    rows = []
    for area, subset in enumerate(matches.protocol.subsets, len(matches.protocol.area_ranges)):
        at = matches.layout.bit(outcomes.threshold, area)
        hits, kept = (
            own[asked].sum() for own in (flag(matches.hits, at), ~flag(matches.ignored, at))
        )
        counts = Counts.of(hits, kept, matches.objects[area, outcomes.asked].sum())
        rows.append(CountsRow.named(subset.name, counts))
    return rows


def by_size(outcomes: Outcomes) -> Tally:
    band = np.searchsorted(SIZE_BOUNDS, outcomes.overlaps.size, "right")
    return outcomes.tally(band, band[outcomes.detections :], len(SIZES))


def _by_object_attribute(outcomes: Outcomes, name: str, of_images: list[str]) -> list[CountsRow]:
    """A true positive has its object's value. A false positive has no object, and so no value."""
    overlaps = outcomes.overlaps
    assert isinstance(outcomes.source, ReadInput | FedBatches)
    columns = outcomes.source.object_fields(outcomes.matches.object_record)
    columns.setdefault("difficult", overlaps.objects.difficult * 1)
    if (place := Lookup.of_names(list(columns))(name)) == NOT_FOUND:
        known = show_some(["class", "size", "image", *of_images, *columns], 20)
        raise InputError(
            f"no image or object has the attribute {show(name)}.\n"
            f"Choose from {known}, or pass --attributes with a table that has it."
        )
    groups = places_by_value(name, list(columns.values())[place].tolist())
    values = [value for value in groups if value is not None]
    group = np.full(len(overlaps.objects) + 1, len(values))  # the last is for no object
    for number, value in enumerate(values):
        group[groups[value]] = number
    of_detections = group[np.where(overlaps.hit, overlaps.matched, -1)]
    tally = outcomes.tally(of_detections, group, len(values) + 1)
    rows = list(map(CountsRow.named, [*values, None], tally.each()))
    return rows if rows[-1].objects or rows[-1].fp else rows[:-1]
