"""What the viewer shows: the models, their photos and the slices of their images."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from detmap import data
from detmap.data import Images
from detmap.diagnostics.signs import of_high_cut
from detmap.errors import InputError, counted, show
from detmap.evaluation.comparison import Comparison
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.confusion import BACKGROUND
from detmap.evaluation.outcomes.vocabulary import NONE
from detmap.io.image_sizes import PHOTO_SIZE
from detmap.pages.shared.photos import Photos
from detmap.pages.viewer.query import Query
from detmap.protocols.values import UNLABELLED
from detmap.scoring.operating_point import Choice, Tally
from detmap.scoring.result import NO_VALUE
from detmap.support.dtypes import Array
from detmap.uncertainty.attributes import attribute, from_table, own_fields, places_by_value

_ABSENT = -2  # a class that only another model has
_MOST_VALUES_UNASKED = 50
_NOT_ATTRIBUTES = {
    *("id", "file_name", "im_name", "width", "height", "license", "date_captured"),
    *(data.ABSENT, data.PRESENT, data.PARTIAL, data.FRAME),
    *(data.CORRUPT, data.POSITION, data.PHOTO_BOX, PHOTO_SIZE, UNLABELLED),
}


@dataclass(eq=False, repr=False)
class Content:
    comparison: Comparison
    truth: str | None  # the name of its file
    photos: Photos
    attributes: Any
    slices: dict[str, dict[str, Array]]  # the images with each value of each attribute
    warnings: list[str]
    # Per model, the last confidence and IoU that were asked for, with their outcomes.
    _latest: dict[int, tuple[Any, Outcomes]] = field(default_factory=dict)
    # Per model, the last figure of the top bar, with the IoU and slice that it is for.
    last_figures: dict[int, tuple[Any, ...]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, comparison: Comparison, truth: str | None, folder: Any, slice_by: Any, table: Any
    ) -> Content:
        basis = comparison.evaluations[0].basis
        written = basis.loaded.written
        folder = folder or written.options.images or written.photos
        photos = Photos.of(comparison.images, folder, sized=written.truths.sized)
        warnings = comparison.attributed(
            [
                [*own.basis.warnings, *of_high_cut(own.matches.score)]
                for own in comparison.evaluations
            ]
        )
        if photos.sought and (lacking := photos.paths.count(None)):
            name = photos.names[photos.paths.index(None)]
            warnings.append(
                f"no photo was found for {counted(lacking, 'image')}, such as {show(name)}. Add "
                "them to the folder of images, or they are drawn on a blank frame."
            )
        table = basis.attributes if table is None else table
        slices = _slices(comparison.images, slice_by or basis.slice_by, table, warnings)
        return cls(comparison, truth, photos, table, slices, warnings)

    @cached_property
    def folded_names(self) -> list[str]:
        return [name.casefold() for name in self.photos.names]

    @cached_property
    def class_keys(self) -> list[list[str]]:
        """Per model, names that tell all its classes apart."""
        keys = []
        for evaluation in self.comparison.evaluations:
            classes = evaluation.basis.outcomes().matches.classes
            uses = Counter([*classes.names, BACKGROUND, ""])
            pairs = zip(classes.names, classes.ids, strict=True)
            keys.append([name if uses[name] == 1 else f"{name} ({key})" for name, key in pairs])
        return keys

    def shown(self, query: Query) -> list[int]:
        """The model to compare with, if any, and then the chosen one."""
        count = len(self.comparison)
        model = count - 1 if query.model is None else query.model
        against = (0 if model else count - 1) if query.against is None else query.against
        if max(model, against) >= count:
            raise InputError(f"there is no model {max(model, against)}. They count from 0.")
        return [model] if against in (NONE, model) else [against, model]

    def outcomes(self, model: int, query: Query) -> Outcomes:
        is_chosen = model == self.shown(query)[-1]
        confidence = query.confidence if is_chosen else query.against_confidence
        asked = confidence, query.iou
        basis = self.comparison.evaluations[model].basis
        if asked == (None, None):
            return basis.outcomes()
        if model not in self._latest or self._latest[model][0] != asked:
            self._latest.pop(model, None)  # so that both are never in memory
            choice = None if confidence is None else Choice(confidence)
            self._latest[model] = asked, basis.outcomes(choice, query.iou)
        return self._latest[model][1]

    def label_of(self, model: int, key: str) -> int:
        """NONE for the background."""
        keys = self.class_keys[model]
        if key == BACKGROUND:
            return NONE
        if key in keys:
            return keys.index(key)
        if key in (names := self.comparison.evaluations[model].basis.outcomes().class_names):
            return names.index(key)
        if not any(key in own for own in self.class_keys):
            raise InputError(f"there is no class {show(key)}.")
        return _ABSENT

    def by_image(self, model: int, query: Query) -> Tally:
        """For each of the comparison's images, in the chosen class if there is one."""
        outcomes = self.outcomes(model, query)
        if query.label is not None:
            chosen = np.arange(len(outcomes.asked)) == self.label_of(model, query.label)
            narrowed = replace(outcomes, chosen=chosen & outcomes.asked)
            vars(narrowed)["kept"] = outcomes.kept
            outcomes = narrowed
        return Tally(*(self.comparison.on_all_images(model, own) for own in outcomes.by_image))

    def slice_in(self, query: Query) -> Array | None:
        """Its images, if one is chosen."""
        if query.attribute is None:
            return None
        members = self.slices.get(query.attribute, {}).get(query.value or "")
        if members is None:
            raise InputError(f"no image has {show(query.attribute)} = {show(query.value)}.")
        return members

    def free_memory(self) -> None:
        self._latest.clear()
        for evaluation in self.comparison.evaluations:
            evaluation.basis.forget()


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
        groups = places_by_value(spelled, values).items()
        slices[spelled] = {
            value or NO_VALUE: np.array(members, np.intp) for value, members in groups
        }
    return slices
