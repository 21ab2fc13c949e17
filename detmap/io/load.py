"""From what the user gave to checked `Truths` and `Detections`: read, measure and join."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detmap.data import POSITION, Classes, Detections, Images, Remarks, Truths, frames_of
from detmap.errors import InputError, show
from detmap.io import catalogs, checks, image_sizes
from detmap.io.join import class_maps, subsets
from detmap.io.join.classes import ClassJoin, find_classes, without_strays
from detmap.io.join.images import join_images
from detmap.io.join.labels import Labels, is_name
from detmap.io.join.sizes import borrow_sizes
from detmap.io.options import InputOptions
from detmap.io.read import read
from detmap.io.records import Header, Records
from detmap.io.shapes.measure import Setting, measure
from detmap.io.sources import reading
from detmap.protocols import recognition
from detmap.support.dtypes import Floats2D, Indices
from detmap.support.spelling import NOT_FOUND, Lookup, canonical

_NO_FRAMES = np.empty((0, 2))


class Written(NamedTuple):
    """The input before any of it was left out, on which other readings can be tried."""

    truths: Truths
    detections: Detections  # a label is NOT_FOUND where the ground truth lacks the class
    classes: ClassJoin
    codes: Indices  # per record, its place in `labels`
    boxes: Floats2D  # per record, before any scaling
    normalized: bool
    truth: Header
    box_format: str  # of `boxes`
    images_by: str
    remarks: Remarks  # of the reading
    objects_read: int = 0
    # Only for drawing.
    photos: str | None = None
    categories: list[dict[str, Any]] | None = None

    @property
    def labels(self) -> Labels:
        return self.classes.labels

    @property
    def options(self) -> InputOptions:
        return self.classes.options


class Loaded(NamedTuple):
    truths: Truths
    detections: Detections
    remarks: Remarks
    written: Written
    every_class: tuple[Truths, Detections]  # before `classes` left some out
    unjudged: int = 0  # the detections left out for a class that is neither listed nor labelled

    @classmethod
    def of(
        cls,
        written: Written,
        options: InputOptions,
        *,
        keep_unlisted: bool = False,
    ) -> Loaded:
        """Leave out what is not to be scored."""
        remarks = written.remarks.followed_by()
        written = written._replace(classes=written.classes._replace(options=options))
        detections = without_strays(written.detections, options, written.truths)
        every_class = subsets.narrow_images(written.truths, detections, options, remarks)
        detected = len(every_class[1])
        if not keep_unlisted:
            every_class = subsets.judged_classes(*every_class, options)
        chosen = subsets.narrow_classes(*every_class, options, remarks)
        return cls(*chosen, remarks, written, every_class, detected - len(every_class[1]))


def load(gt: Any, dt: Any, options: InputOptions) -> Loaded:
    return next(load_each(gt, [dt], options))


def load_each(gt: Any, models: Iterable[Any], options: InputOptions) -> Iterator[Loaded]:
    """Read the ground truth once, and join each model's detections to it."""
    written, options = read_truth(gt, options)
    for dt in models:
        yield _joined_to(written.copy(), dt, options)


def _joined_to(truth: Records, dt: Any, options: InputOptions) -> Loaded:
    """The detections' records end with this call, so matching can use their memory."""
    try:
        found = read_second(dt, options, truth)
        checks.check_roles(truth, found, options)
        checks.check_split(options, truth, found)
        borrow_sizes(truth, found)
        return join(truth, found, _with_stated_map(found, options))
    except InputError as error:
        with suppress(AttributeError, TypeError, KeyError):  # the lists may be what is wrong
            names = [entry.get("name") for entry in truth.categories or ()]
            classes = [*truth.label.values, *names]
            if advice := recognition.advice(truth.images or (), classes, options.protocol):
                error.args = (f"{error} Also, {advice}",)
        raise


def read_second(dt: Any, options: InputOptions, truth: Records) -> Records:
    if not options.protocol.no_scores:
        return read(dt, options, truth)
    from detmap.io import unscored

    return unscored.read_either_way(dt, options, truth)


def _with_stated_map(found: Records, options: InputOptions) -> InputOptions:
    """`predict` notes its class map in the file. That is never a path, which would be read."""
    stated = found.info.get("class_map") if isinstance(found.info, dict) else None
    is_map = isinstance(stated, dict) or (stated is not None and class_maps.is_arithmetic(stated))
    return replace(options, class_map=stated) if is_map and options.class_map is None else options


def read_truth(gt: Any, options: InputOptions, name: str = "") -> tuple[Records, InputOptions]:
    """Also give the options, with the rules that depend on the ground truth settled."""
    names, truth, protocol = options.categories, read(gt, options, name=name), options.protocol
    if names and truth.categories is None and not any(map(is_name, truth.label.values)):
        listed = {canonical(entry["name"]) for entry in names}
        if truth.labels_are != "names" or listed.isdisjoint(map(canonical, truth.label.values)):
            truth.categories = names
    if protocol._spec.overlap == "OKS":
        from detmap.io.shapes.keypoints import describe_skeleton

        describe_skeleton(truth, protocol)
    options = replace(options, protocol=protocol._spec.settled(protocol, truth.header))
    if options.images is not None:
        from detmap.io.image_files import complete

        # Whether the boxes fit a photo depends on what their numbers mean.
        truth.box_format = checks.box_format_of(truth, options.gt_box_format)
        with reading(Path(options.images)):
            complete(truth, Path(options.images))
    return truth, options


def join(
    truth: Records, found: Records, options: InputOptions, *, keep_unlisted: bool = False
) -> Loaded:
    remarks, normalized = Remarks(), found.normalized or options.normalized
    truths = truths_of(truth, options, remarks, may_lack_sizes=normalized or not len(found))
    classes = ClassJoin.of(Labels.of(found, options), truth.header, truths, options, remarks)
    truths, coded, by = detections_of(found, truth.header, truths, options, remarks)
    if options.settings:
        coded = options.settings.applied(coded, len(truths.images), remarks)
    classes.note_strays(coded, len(found), remarks)
    sides = classes.applied(truths, coded)
    box_format = options.box_format or found.box_format or "xywh"
    written = Written(
        *sides,
        classes,
        found.label.codes,
        found.boxes,
        normalized,
        truth.header,
        box_format,
        by,
        remarks,
    )
    written = written._replace(
        objects_read=len(truth), photos=truth.photos, categories=truth.categories
    )
    return Loaded.of(written, options, keep_unlisted=keep_unlisted)


def truths_of(
    truth: Records,
    options: InputOptions,
    remarks: Remarks,
    *,
    may_lack_sizes: bool = False,
    lists: tuple[Images, Classes] | None = None,
) -> Truths:
    """`lists` are the whole ground truth's, if this is a part of it."""
    images, classes = lists or (catalogs.images_of(truth), catalogs.classes_of(truth))
    image = truth.image.spread(Lookup.of_ids(images.ids).each(truth.image.values))
    label = truth.label.spread(find_classes(truth.label.values, classes))
    truth.refuse(
        image == NOT_FOUND,
        lambda row: f"image_id {show(truth.image.at(row))} is not among the ground truth's images",
        "Add the image to that list",
    )
    truth.refuse(
        label == NOT_FOUND,
        lambda row: f"category_id {show(truth.label.at(row))} is not among the declared categories",
        "Add the class to that list",
    )
    protocol, sized, scale = options.protocol, True, None
    truth.box_format = box_format = checks.box_format_of(truth, options.gt_box_format)
    truth.normalized |= options.gt_normalized
    if truth.normalized:
        sized = not may_lack_sizes or any("width" in details for details in images.details)
        scale = image_sizes.scale_of(truth, image, images, sized=sized)
        truth.numbers.pop("area", None)
    checks.drop_placeholder_areas(truth, box_format)
    frames = frames_of(images) if protocol._spec.needs_image_sizes else _NO_FRAMES
    measured = measure(truth, Setting(options, box_format, image, frames, scale))
    checks.warn_of_annotations(truth, ignore_field=protocol.ignore_field)
    truths = measured.as_truths(image, label, truth.numbers, images, classes, sized=sized)
    truths = replace(truths, repeated=truth.repeated, fields=truth.fields)
    if POSITION in protocol._image_fields:
        numbered = [{POSITION: at} | own for at, own in enumerate(images.details, start=1)]
        truths.images = Images(images.ids, numbered)
    if (sound := checks.settle(truth, options, remarks)) is not None:
        truths = truths.take(sound)
    if options.image_labels is not None or options.hierarchy is not None:
        from detmap.io import open_images

        truths = open_images.completed(truths, truth, options, remarks)
    return truths


def detections_of(
    found: Records, truth: Header, truths: Truths, options: InputOptions, remarks: Remarks
) -> tuple[Truths, Detections, str]:
    """Join the images, which may grow, and measure. The labels stay codes, for a `ClassJoin`."""
    offsets = None
    if options.protocol.tile_nms is not None:
        from detmap.io.join import tiles

        offsets = tiles.untile(found, truths.images)
    image, images, by = join_images(found, truths.images, truth)
    truths = catalogs.renumbered(truths, images, truths.classes)
    truths = with_sizes_for(found, truth, truths, options, remarks)
    coded = placed(found, image, truths, options, remarks)
    if offsets is not None:
        return truths, tiles.merged(coded, offsets, options, remarks), f"{by} of tile"
    return truths, coded, by


def with_sizes_for(
    found: Records, truth: Header, truths: Truths, options: InputOptions, remarks: Remarks
) -> Truths:
    """Detections in fractions depend on the sizes that the ground truth states."""
    if (found.normalized or options.normalized) and not truth.normalized and options.images is None:
        from detmap.io.join.stated_sizes import with_sound_sizes

        return with_sound_sizes(truths, truth.source, remarks)
    return truths


def placed(
    found: Records, image: Indices, truths: Truths, options: InputOptions, remarks: Remarks
) -> Detections:
    """Check and measure detections whose images are known."""
    box_format = checks.box_format_of(found, options.box_format)
    scale = None
    if found.normalized or options.normalized:
        scale = image_sizes.scale_of(found, image, truths.images, sized=truths.sized)
    needs_sizes = options.protocol._spec.needs_image_sizes
    frames = image_sizes.known_frames(truths) if needs_sizes else _NO_FRAMES
    measured = measure(found, Setting(options, box_format, image, frames, scale))
    coded = measured.as_detections(image, found.label.codes, found.numbers["score"])
    sound = checks.settle(found, options, remarks)
    if "iscrowd" in found.numbers and options.protocol.no_scores:
        from detmap.io import unscored

        sound = unscored.without_regions(found, sound, remarks)
    return coded if sound is None else coded.take(sound)
