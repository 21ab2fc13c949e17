"""The boxes and images that a view's filters leave, and their order."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from detmap.errors import InputError, show
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.pages.shared.marks import NONE, OUTCOMES, Marks, among
from detmap.pages.viewer.changes import Parts, changes
from detmap.pages.viewer.query import BACKGROUND, OUTCOME_FILTERS, Query
from detmap.pages.viewer.study import Study
from detmap.pages.viewer.suspicion import Suspicion
from detmap.support.dtypes import Array, Bools, Floats

_ABSENT = -2  # a class that only another model has


class Selection:
    def __init__(self, study: Study, query: Query, suspicion: Callable[[], Suspicion]) -> None:
        self.study, self.query, self._suspicion = study, query, suspicion
        self.shown = study.shown(query)
        self.model = self.shown[-1]
        if query.change and len(self.shown) < 2:
            raise InputError("that filter compares two models. Choose one to compare with.")
        self._allowed = self._allowed_images()
        self.parts: Parts = {}
        per_outcome = np.zeros(len(OUTCOMES), np.int64)
        for model, rows in self._candidates().items():
            marks = study.marks(model, query)
            rows = self._narrowed(model, marks, rows)
            outcome = marks.outcome[rows]
            per_outcome += np.bincount(outcome, minlength=len(OUTCOMES))
            wanted = OUTCOME_FILTERS.get(query.outcome or "")
            self.parts[model] = rows if wanted is None else rows[among(outcome, wanted)]
        # What each choice of outcome would leave.
        self.facets = {name: int(per_outcome[own].sum()) for name, own in OUTCOME_FILTERS.items()}

    @cached_property
    def growth(self) -> Array:
        """Per image, how many more errors the chosen model makes than the other."""
        before, after = (self.study.errors(model, self.query) for model in self.shown)
        return np.asarray(after - before)

    def _allowed_images(self) -> Bools:
        study, query = self.study, self.query
        allowed = np.ones(len(study.images), bool)
        if query.attribute is not None:
            members = study.slices.get(query.attribute, {}).get(query.value or "")
            if members is None:
                raise InputError(f"no image has {show(query.attribute)} = {show(query.value)}.")
            allowed = np.bincount(members, minlength=len(allowed)) > 0
        if query.name:
            part = query.name.strip().casefold()
            allowed &= np.array([part in name for name in study.folded_names], bool)
        if query.change in ("worse", "better"):
            allowed &= self.growth > 0 if query.change == "worse" else self.growth < 0
        return allowed

    def _candidates(self) -> Parts:
        if self.query.change in ("broken", "fixed"):
            return changes(self.study, self.query, *self.shown)[self.query.change]
        return {self.model: self.study.marks(self.model, self.query).listed}

    def _label(self, model: int, key: str | None) -> int | None:
        keys = self.study.detectors[model].class_keys
        if key is None or key == BACKGROUND:
            return None if key is None else NONE
        if key in keys:
            return keys.index(key)
        if key in (names := self.study.detectors[model].first.outcomes.matches.classes.names):
            return names.index(key)
        if not any(key in own.class_keys for own in self.study.detectors):
            raise InputError(f"there is no class {show(key)}.")
        return _ABSENT

    def _narrowed(self, model: int, marks: Marks, rows: Array) -> Array:
        query = self.query
        if query.true is not None or query.predicted is not None:
            cell = marks.in_cell(
                self._label(model, query.true), self._label(model, query.predicted)
            )
            # With --classes, a mix-up is listed if either of its classes is asked about.
            rows = cell if rows is marks.listed else np.intersect1d(cell, rows)
        if query.label is not None:
            rows = rows[marks.label[rows] == self._label(model, query.label)]
        if not self._allowed.all():
            rows = rows[self._allowed[self.study.detectors[model].shared_image][marks.image[rows]]]
        if query.labelled is not None:
            rows = rows[marks.is_labelled(rows) == query.labelled]
        if query.min_score is not None:
            rows = rows[marks.scores(rows) >= query.min_score]
        if query.max_score is not None:
            rows = rows[marks.scores(rows) <= query.max_score]
        unit = 1 if marks.outcomes.truths.sized else NOMINAL_SIDE
        if query.min_size is not None:
            rows = rows[marks.size[rows] >= query.min_size * unit]
        if query.max_size is not None:
            rows = rows[marks.size[rows] < query.max_size * unit]
        return rows

    def column(self, read: Callable[[Marks, Array], Array]) -> Array:
        """A value for each box."""
        parts = self.parts.items()
        return np.concatenate([read(self.study.marks(m, self.query), rows) for m, rows in parts])

    @cached_property
    def image_of_box(self) -> Array:
        study, query, parts = self.study, self.query, self.parts.items()
        return np.concatenate(
            [
                study.detectors[m].shared_image[study.marks(m, query).image[rows]]
                for m, rows in parts
            ]
        )

    @cached_property
    def boxes_per_image(self) -> Array:
        return np.bincount(self.image_of_box, minlength=len(self.study.images))

    @cached_property
    def images(self) -> Array:
        return np.flatnonzero(self.boxes_per_image if self.query.narrows_boxes else self._allowed)

    def box(self, place: int) -> tuple[int, int]:
        """Its model and its row."""
        for model, rows in self.parts.items():
            if place < len(rows):
                return model, int(rows[place])
            place -= len(rows)
        raise IndexError(place)

    @cached_property
    def keys(self) -> Floats:
        """For each of the boxes or images shown. The highest comes first."""
        keys = self._box_keys() if self.query.show == "boxes" else self._image_keys()[self.images]
        return np.asarray(keys, np.float64)

    def _box_keys(self) -> Array:
        study, query = self.study, self.query
        if query.sort == "name":
            return np.asarray(-self._name_order()[self.image_of_box])
        if query.sort == "suspicion":
            of_boxes = self._suspicion().of_boxes
            return np.concatenate(
                [of_boxes(study, m, query, rows) for m, rows in self.parts.items()]
            )
        scores = self.column(Marks.scores) * (-1 if query.sort == "lowest" else 1)
        if query.sort != "errors":
            return np.where(np.isnan(scores), -np.inf, scores)
        # Confident false positives, then large misses, then all the rest.
        sizes = self.column(lambda marks, rows: marks.size[rows])
        within = np.where(np.isnan(scores), np.arctan(sizes), 4 + np.arctan(scores))
        return np.asarray(within + 8 * self.column(Marks.is_error))

    def _image_keys(self) -> Array:
        query, count = self.query, len(self.study.images)
        if query.sort == "name":
            return -self._name_order()
        if query.sort == "suspicion":
            return self._suspicion().of_images
        if query.sort != "errors":
            np.maximum.at(highest := np.full(count, -np.inf), self.image_of_box, self._box_keys())
            return highest
        if query.change in ("worse", "better"):
            return np.asarray(np.abs(self.growth))
        if not query.narrows_boxes:
            return self.study.errors(self.model, query)
        errors = np.bincount(self.image_of_box[self.column(Marks.is_error)], minlength=count)
        return np.asarray(errors + self.boxes_per_image / (self.boxes_per_image.max(initial=0) + 1))

    def _name_order(self) -> Array:
        names = self.study.folded_names
        return np.argsort(sorted(range(len(names)), key=names.__getitem__))

    def first(self, count: int) -> Array:
        """The places of the first few, in order, without sorting the rest."""
        keys, places = self.keys, np.arange(min(count, len(self.keys)))
        if 0 < count < len(keys):
            edge = np.partition(keys, -count)[-count]
            above = np.flatnonzero(keys > edge)
            places = np.append(above, np.flatnonzero(keys == edge)[: count - len(above)])
        return np.asarray(places[np.argsort(-keys[places], kind="stable")])

    def rank(self, place: int) -> int:
        key = self.keys[place]
        return int((self.keys > key).sum() + (self.keys[:place] == key).sum())
