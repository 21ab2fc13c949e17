"""All that the viewer holds: the models, on one list of images and of classes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from detmap import data
from detmap.analysis.diff import attributed
from detmap.analysis.errors.kinds import Kinds
from detmap.data import Id, Images, Remarks
from detmap.diagnostics.signs import of_high_cut
from detmap.errors import InputError, counted, show
from detmap.evaluation.confidence import Confidence
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.pipeline import Evaluation, Pipeline
from detmap.pages.shared.marks import NONE, Marks
from detmap.pages.shared.photos import Photos
from detmap.pages.viewer.query import BACKGROUND, Query
from detmap.scoring.result import NO_VALUE
from detmap.support.dtypes import Array
from detmap.uncertainty.attributes import attribute, from_table, own_fields
from detmap.uncertainty.slices import images_by_value

_MOST_VALUES_UNASKED = 50
_NOT_ATTRIBUTES = {
    *("id", "file_name", "im_name", "width", "height", "license", "date_captured"),
    *(
        data.ABSENT,
        data.PRESENT,
        data.PARTIAL,
        data.FRAME,
        data.CORRUPT,
        data.POSITION,
        data.PHOTO_BOX,
    ),
}


class Detector:
    """One model. It keeps its marks at the first IoU, and at the last one asked for."""

    def __init__(
        self, name: str, run: Evaluation, steps: Pipeline, place_of: dict[Id, int]
    ) -> None:
        self.name, self.run, self.steps = name, run, steps
        self.first = self._at_iou = self._last = _marks_of(run, steps)
        self.shared_image = np.array(
            [place_of[key] for key in run.loaded.truths.images.ids], np.int32
        )
        self.own_image = np.full(len(place_of), NONE, np.int32)
        self.own_image[self.shared_image] = np.arange(len(self.shared_image))
        classes = self.first.outcomes.matches.classes
        uses = Counter([*classes.names, BACKGROUND, ""])
        self.class_keys = [  # names that tell all classes apart
            own if uses[own] == 1 else f"{own} ({key})"
            for own, key in zip(classes.names, classes.ids, strict=True)
        ]

    def marks(self, iou: float | None, confidence: float | None) -> Marks:
        if iou is None or iou == self.first.outcomes.iou:
            marks = self.first
        elif iou == self._at_iou.outcomes.iou:
            marks = self._at_iou
        else:
            self.free_memory()
            marks = self._at_iou = self._matched_at(iou)
        if confidence is None:
            return marks
        last = self._last.outcomes
        if last.iou != marks.outcomes.iou or not np.array_equal(last.confidence, confidence):
            self._last = marks.at(confidence)
        return self._last

    def free_memory(self) -> None:
        self._at_iou = self._last = self.first

    def _matched_at(self, iou: float) -> Marks:
        steps, rules = self.steps, self.run.cutoff.matches.protocol
        if isinstance(given := steps.confidence, Confidence) and given.saved:
            moved = given.saved.model_copy(update={"iou": iou})
            steps = steps._replace(confidence=replace(given, saved=moved))
        rules = rules.replace(iou_thresholds=iou, area_ranges=rules.area_ranges[:1])
        return _marks_of(steps.evaluate(self.run.loaded._replace(remarks=Remarks()), rules), steps)


def _marks_of(run: Evaluation, steps: Pipeline) -> Marks:
    outcomes = Outcomes.of(run, steps)
    return Marks.of(outcomes, Kinds.of(outcomes))


class Study:
    def __init__(
        self,
        truth: str | None,
        runs: dict[str, Evaluation],
        steps: Pipeline,
        slice_by: Any,
        table: Any,
    ) -> None:
        loads = [run.loaded for run in runs.values()]
        details: dict[Id, dict[str, Any]] = {}
        for loaded in loads:  # a model may bring images that hold no objects
            details |= zip(loaded.truths.images.ids, loaded.truths.images.details, strict=True)
        place_of = {key: place for place, key in enumerate(details)}
        self.truth, self.table = truth, table
        self.images = Images(list(details), list(details.values()))
        folder = steps.options.images or loads[0].written.photos
        self.photos = Photos.of(self.images, folder, sized=loads[0].truths.sized)
        self.warnings = attributed(
            {
                name: [*run.result.warnings, *of_high_cut(run.cutoff.matches.score)]
                for name, run in runs.items()
            }
        )
        if self.photos.sought and (lacking := self.photos.paths.count(None)):
            name = self.photos.names[self.photos.paths.index(None)]
            self.warnings.append(
                f"no photo was found for {counted(lacking, 'image')}, such as {show(name)}. Add "
                "them to the folder of images, or they are drawn on a blank frame."
            )
        self._class_codes: dict[str, int] = {}
        self.slices = _slices(self.images, slice_by, table, self.warnings)
        self.detectors = [Detector(name, run, steps, place_of) for name, run in runs.items()]

    @cached_property
    def folded_names(self) -> list[str]:
        return [name.casefold() for name in self.photos.names]

    def class_codes(self, names: list[str]) -> Array:
        """A number for each name, the same for every model."""
        codes = self._class_codes
        return np.array([codes.setdefault(name, len(codes)) for name in names], np.int32)

    def shown(self, query: Query) -> list[int]:
        """The model to compare with, if any, and then the chosen one."""
        count = len(self.detectors)
        model = count - 1 if query.model is None else query.model
        against = (0 if model else count - 1) if query.against is None else query.against
        if max(model, against) >= count:
            raise InputError(f"there is no model {max(model, against)}. They count from 0.")
        return [model] if against in (NONE, model) else [against, model]

    def marks(self, model: int, query: Query) -> Marks:
        return self.detectors[model].marks(query.iou, query.confidence)

    def on_all_images(self, model: int, per_image: Array) -> Array:
        spread = np.zeros((len(self.images), *per_image.shape[1:]), per_image.dtype)
        spread[self.detectors[model].shared_image] = per_image
        return spread

    def errors(self, model: int, query: Query) -> Array:
        """Per image, as `errors` and `diff` count them."""
        _, fp, fn, unlabelled = self.marks(model, query).per_image.T
        return self.on_all_images(model, fp - unlabelled + fn)


def _slices(
    images: Images, names: str | Sequence[str] | None, table: Any, warnings: list[str]
) -> dict[str, dict[str, Array]]:
    """The images of each value of each attribute."""
    columns = {} if table is None else from_table(table, images, warnings)
    if names is None:
        fields, names = own_fields(images), list(columns)
        most = min(_MOST_VALUES_UNASKED, len(images) / 2)
        for name in dict.fromkeys(chain.from_iterable(fields)):
            if (
                name not in _NOT_ATTRIBUTES
                and 1 < len({str(own.get(name)) for own in fields}) <= most
            ):
                names.append(name)
    slices = {}
    for name in [names] if isinstance(names, str) else names:
        spelled, values = attribute(name, columns, images)
        groups = images_by_value(spelled, values).items()
        slices[spelled] = {
            value or NO_VALUE: np.array(members, np.intp) for value, members in groups
        }
    return slices
