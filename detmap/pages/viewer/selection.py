"""The boxes and images that a view's filters leave, and their order."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from detmap.errors import InputError
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.confusion import rows_in_cell
from detmap.evaluation.outcomes.vocabulary import NONE, Outcome, among
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.pages.viewer.changes import Parts, changes
from detmap.pages.viewer.content import Content
from detmap.pages.viewer.query import OUTCOME_FILTERS, Query
from detmap.scoring.operating_point import Tally
from detmap.support.dtypes import Array, Bools, Floats


class Selection:
    def __init__(self, content: Content, query: Query) -> None:
        self.content = content
        self.query = query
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
    def tallies(self) -> dict[int, Tally]:
        return {model: self.content.by_image(model, self.query) for model in self.shown}

    @cached_property
    def growth(self) -> Array:
        """Per image, how many more errors the chosen model makes than the other."""
        before, after = (self.tallies[model].errors for model in self.shown)
        return np.asarray(after - before)

    def _allowed_images(self) -> Bools:
        content, query = self.content, self.query
        allowed = np.ones(len(content.comparison.images), bool)
        if (members := content.slice_in(query)) is not None:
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

    def _labelled_or_detected_as(self, model: int, outcomes: Outcomes) -> Array:
        """Both together, or either as background, are a part of the confusion matrix."""
        query = self.query
        true, predicted = (
            None if key is None else self.content.label_of(model, key)
            for key in (query.true, query.predicted)
        )
        partner = outcomes.table.partner
        if None not in (true, predicted) or NONE in (true, predicted):
            rows = rows_in_cell(outcomes, true, predicted)
            if query.outcome != "missed":
                return rows
            pairs = rows[outcomes.table.outcome[rows] == Outcome.CLASS]
            return np.union1d(rows, partner[pairs][partner[partner[pairs]] == pairs])
        # A box is labelled or detected as its own class, or as that of the one that it lies on.
        rows = outcomes.listed
        is_own_side = (rows >= outcomes.detections) == (predicted is None)
        lies_on = among(
            outcomes.table.reason[rows], [Outcome.HIT, Outcome.CLASS, Outcome.DUPLICATE]
        )
        label = np.where(lies_on, outcomes.label[partner[rows]], NONE)
        label = np.where(is_own_side, outcomes.label[rows], label)
        return np.asarray(rows[label == (true if predicted is None else predicted)])

    def _narrowed(self, model: int, outcomes: Outcomes, rows: Array) -> Array:
        query = self.query
        if query.true is not None or query.predicted is not None:
            cell = self._labelled_or_detected_as(model, outcomes)
            # With --classes, a mix-up is listed if either of its classes is asked about.
            rows = cell if rows is outcomes.listed else np.intersect1d(cell, rows)
        if query.label is not None:
            rows = rows[outcomes.label[rows] == self.content.label_of(model, query.label)]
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
        query = self.query
        # An image that got better may have no box of the class left.
        is_change = query.change in ("worse", "better") and not query.narrows_within_class
        return np.flatnonzero(
            self.boxes_per_image if query.narrows_boxes and not is_change else self._allowed
        )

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
        query = self.query
        if query.sort == "name":
            return np.asarray(-self._name_order()[self.image_of_box])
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
        if query.sort != "errors":
            np.maximum.at(highest := np.full(count, -np.inf), self.image_of_box, self._box_keys())
            return highest
        return self.ranked_by[0]

    @cached_property
    def ranked_by(self) -> tuple[Array, str]:
        """Per image, the count that "most errors" sorts by, and the words for one of it."""
        query = self.query
        if query.change in ("worse", "better"):
            return np.abs(self.growth), "more error" if query.change == "worse" else "fewer error"
        if query.narrows_within_class:
            return self.boxes_per_image, "selected box"
        return self.tallies[self.model].errors, "error"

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
