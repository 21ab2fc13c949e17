"""`audit`'s suspicion, for the viewer's images and boxes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.analysis.audit import flag_all
from detmap.analysis.audit.boxes import plain_boxes
from detmap.analysis.audit.review import image_suspicion
from detmap.evaluation.outcomes.vocabulary import FALSE_POSITIVES, NONE, among
from detmap.pages.viewer.changes import Places, class_codes, same_places
from detmap.pages.viewer.content import Content
from detmap.pages.viewer.query import Query
from detmap.support.dtypes import Array, Floats


class Suspicion(NamedTuple):
    of_images: Floats
    of_records: Floats  # of the ground truth
    missing: Places  # with their suspicion as scores

    @classmethod
    def of(cls, content: Content) -> Suspicion:
        content.free_memory()
        comparison = content.comparison
        truths, models, asked = plain_boxes(comparison)
        flagged = flag_all(truths, models, asked)
        records = comparison.evaluations[0].basis.loaded.every_class[0].every_record()
        labels = flagged.take(flagged.member >= 0)
        of_records = np.zeros(records.max(initial=0) + 1)
        np.maximum.at(of_records, records[labels.member], labels.suspicion)
        gaps = flagged.take(flagged.member < 0)
        label = class_codes(content, truths.classes)[gaps.label]
        missing = Places(gaps.image.astype(np.int32), label, gaps.box, gaps.suspicion)
        return cls(image_suspicion(truths, flagged), of_records, missing)

    def of_boxes(self, content: Content, model: int, query: Query, rows: Array) -> Floats:
        """A detection has that of the label that it lies on, or that of the label that it suggests."""
        outcomes = content.outcomes(model, query)
        suspicion = np.zeros(len(rows))
        label = np.where(rows < outcomes.detections, outcomes.table.partner[rows], rows)
        records = outcomes.matches.object_record[label[label != NONE] - outcomes.detections]
        suspicion[label != NONE] = self.of_records[records]
        false = np.flatnonzero(among(outcomes.table.outcome[rows], FALSE_POSITIVES))
        gaps, same = same_places(
            content, self.missing, Places.of(content, model, query, rows[false])
        )
        suspicion[false[same]] = np.maximum(suspicion[false[same]], self.missing.score[gaps])
        return suspicion
