"""`audit`'s suspicion, for the viewer's images and boxes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.analysis.audit import flag_all
from detmap.analysis.audit.review import image_suspicion
from detmap.analysis.audit.sides import Sides
from detmap.pages.shared.marks import FALSE, NONE, among
from detmap.pages.viewer.changes import Places, same_places
from detmap.pages.viewer.query import Query
from detmap.pages.viewer.study import Study
from detmap.support.dtypes import Array, Floats


class Suspicion(NamedTuple):
    of_images: Floats
    of_records: Floats  # of the ground truth
    missing: Places  # with their suspicion as scores

    @classmethod
    def of(cls, study: Study) -> Suspicion:
        for detector in study.detectors:
            detector.free_memory()
        sides = Sides.of([detector.run.loaded for detector in study.detectors])
        flagged, place_of = flag_all(sides), {key: at for at, key in enumerate(study.images.ids)}
        shared = np.array([place_of[key] for key in sides.truths.images.ids], np.int32)
        of_images, of_records = np.zeros(len(shared)), np.zeros(sides.records.max(initial=0) + 1)
        of_images[shared] = image_suspicion(sides.truths, flagged)
        labels, gaps = flagged.take(flagged.member >= 0), flagged.take(flagged.member < 0)
        np.maximum.at(of_records, sides.records[labels.member], labels.suspicion)
        names = study.class_codes(sides.truths.classes.names)[gaps.label]
        return cls(
            of_images, of_records, Places(shared[gaps.image], names, gaps.box, gaps.suspicion)
        )

    def of_boxes(self, study: Study, model: int, query: Query, rows: Array) -> Floats:
        """A detection has that of the label that it lies on, or that of the label that it suggests."""
        marks, suspicion = study.marks(model, query), np.zeros(len(rows))
        label = np.where(rows < marks.detections, marks.partners(rows)[0], rows)
        records = marks.outcomes.truths.records(label[label != NONE] - marks.detections)
        suspicion[label != NONE] = self.of_records[records]
        false = np.flatnonzero(among(marks.outcome[rows], FALSE))
        gaps, same = same_places(study, self.missing, Places.of(study, model, query, rows[false]))
        suspicion[false[same]] = np.maximum(suspicion[false[same]], self.missing.score[gaps])
        return suspicion
