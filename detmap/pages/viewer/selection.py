"""The boxes and images that a view's filters leave, and their order."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from detmap.errors import InputError, show
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.confusion import BACKGROUND, rows_in_cell
from detmap.evaluation.outcomes.vocabulary import NONE, Outcome, among
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.pages.viewer.changes import Parts, changes
from detmap.pages.viewer.content import Content
from detmap.pages.viewer.query import OUTCOME_FILTERS, Query
from detmap.pages.viewer.suspicion import Suspicion
from detmap.support.dtypes import Array, Bools, Floats

_ABSENT = -2  # a class that only another model has


class Selection:
    def __init__(self, content: Content, query: Query, suspicion: Callable[[], Suspicion]) -> None:
        self.content, self.query, self._suspicion = content, query, suspicion
        self.shown = content.shown(query)
        self.model = self.shown[-1]
        if query.change and len(self.shown) < 2:
            raise InputError("that filter compares two models. Choose one to compare with.")
        self._allowed = self._allowed_images()
        self.parts: Parts = {}
        per_outcome = np.zeros(len(Outcome), np.int64)
        for model, rows in self._candidates().items():
            outcomes = content.outcomes(model, query)
            rows = self._narrowed(model, outcomes, rows)
            outcome = outcomes.table.outcome[rows]
            outcome[outcomes.table.reason[rows] == Outcome.UNSEEN] = Outcome.UNSEEN
            per_outcome += np.bincount(outcome, minlength=len(Outcome))
            wanted = OUTCOME_FILTERS.get(query.outcome or "")
            self.parts[model] = rows if wanted is None else rows[among(outcome, wanted)]
        # What each choice of outcome would leave.
        self.facets = {name: int(per_outcome[own].sum()) for name, own in OUTCOME_FILTERS.items()}

    @cached_property
    def growth(self) -> Array:
        """Per image, how many more errors the chosen model makes than the other."""
        before, after = (self.content.errors(model, self.query) for model in self.shown)
        return np.asarray(after - before)

    def _allowed_images(self) -> Bools:
        content, query = self.content, self.query
        allowed = np.ones(len(content.comparison.images), bool)
        if query.attribute is not None:
            members = content.slices.get(query.attribute, {}).get(query.value or "")
            if members is None:
                raise InputError(f"no image has {show(query.attribute)} = {show(query.value)}.")
            allowed = np.bincount(members, minlength=len(allowed)) > 0
        if query.name:
            part = query.name.strip().casefold()
            allowed &= np.array([part in name for name in content.folded_names], bool)
        if query.change in ("worse", "better"):
            allowed &= self.growth > 0 if query.change == "worse" else self.growth < 0
        return allowed

    def _candidates(self) -> Parts:
        if self.query.change in ("broken", "fixed"):
            return changes(self.content, self.query, *self.shown)[self.query.change]
        return {self.model: self.content.outcomes(self.model, self.query).listed}

    def _label(self, model: int, key: str | None) -> int | None:
        keys = self.content.class_keys[model]
        if key is None or key == BACKGROUND:
            return None if key is None else NONE
        if key in keys:
            return keys.index(key)
        if key in (names := self.content.outcomes(model, self.query).class_names):
            return names.index(key)
        if not any(key in own for own in self.content.class_keys):
            raise InputError(f"there is no class {show(key)}.")
        return _ABSENT

    def _narrowed(self, model: int, outcomes: Outcomes, rows: Array) -> Array:
        query = self.query
        if query.true is not None or query.predicted is not None:
            cell = rows_in_cell(
                outcomes, self._label(model, query.true), self._label(model, query.predicted)
            )
            # With --classes, a mix-up is listed if either of its classes is asked about.
            rows = cell if rows is outcomes.listed else np.intersect1d(cell, rows)
        if query.label is not None:
            rows = rows[outcomes.label[rows] == self._label(model, query.label)]
        if not self._allowed.all():
            rows = rows[
                self._allowed[self.content.comparison.image_places[model]][outcomes.image[rows]]
            ]
        if query.min_score is not None:
            rows = rows[outcomes.scores(rows) >= query.min_score]
        if query.max_score is not None:
            rows = rows[outcomes.scores(rows) <= query.max_score]
        unit = 1 if self.content.photos.sized else NOMINAL_SIDE
        if query.min_size is not None:
            rows = rows[outcomes.overlaps.size[rows] >= query.min_size * unit]
        if query.max_size is not None:
            rows = rows[outcomes.overlaps.size[rows] < query.max_size * unit]
        return rows

    def column(self, read: Callable[[Outcomes, Array], Array]) -> Array:
        """A value for each box."""
        parts = self.parts.items()
        return np.concatenate(
            [read(self.content.outcomes(m, self.query), rows) for m, rows in parts]
        )

    @cached_property
    def image_of_box(self) -> Array:
        content, query, parts = self.content, self.query, self.parts.items()
        return np.concatenate(
            [
                content.comparison.image_places[m][content.outcomes(m, query).image[rows]]
                for m, rows in parts
            ]
        )

    @cached_property
    def boxes_per_image(self) -> Array:
        return np.bincount(self.image_of_box, minlength=len(self.content.comparison.images))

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
        content, query = self.content, self.query
        if query.sort == "name":
            return np.asarray(-self._name_order()[self.image_of_box])
        if query.sort == "suspicion":
            of_boxes = self._suspicion().of_boxes
            return np.concatenate(
                [of_boxes(content, m, query, rows) for m, rows in self.parts.items()]
            )
        scores = self.column(Outcomes.scores) * (-1 if query.sort == "lowest" else 1)
        if query.sort != "errors":
            return np.where(np.isnan(scores), -np.inf, scores)
        # Confident false positives, then large misses, then all the rest.
        sizes = self.column(lambda outcomes, rows: outcomes.overlaps.size[rows])
        within = np.where(np.isnan(scores), np.arctan(sizes), 4 + np.arctan(scores))
        return np.asarray(within + 8 * self.column(Outcomes.is_error))

    def _image_keys(self) -> Array:
        query, count = self.query, len(self.content.comparison.images)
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
            return self.content.errors(self.model, query)
        errors = np.bincount(self.image_of_box[self.column(Outcomes.is_error)], minlength=count)
        return np.asarray(errors + self.boxes_per_image / (self.boxes_per_image.max(initial=0) + 1))

    def _name_order(self) -> Array:
        names = self.content.folded_names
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
