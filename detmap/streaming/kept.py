"""Every batch that an `Evaluator` was fed, if it was asked to keep them, as input for the analyses."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from detmap.data import Id, Images, Remarks, in_id_order
from detmap.io.load import Loaded, Written
from detmap.io.options import InputOptions
from detmap.streaming.chunks import Batch, join_batches
from detmap.streaming.known_truth import KnownTruth, never_fed
from detmap.streaming.running import RunningRemarks


@dataclass(eq=False, repr=False)
class Kept:
    batches: tuple[Batch, ...] = ()
    remarks: RunningRemarks = field(default_factory=RunningRemarks)  # those made in reading them

    def add(self, batches: tuple[Batch, ...], remarks: RunningRemarks) -> None:
        self.batches += batches
        self.remarks.add(remarks)

    def copy(self) -> Kept:
        """Later batches do not reach it."""
        twin = Kept()
        twin.add(self.batches, self.remarks)
        return twin

    def loaded(self, options: InputOptions, known: KnownTruth | None) -> Loaded:
        batches = self._each_image_once()
        ids = [key for batch in batches for key in batch.ids]
        listed = known.truths.images.ids if known else []
        unfed = in_id_order({*listed} - {*ids})
        running = RunningRemarks(ids=ids + unfed)
        running.add(self.remarks)
        written = _in_id_order(join_batches(batches, options, known, running))
        remarks = (known.remarks if known else Remarks()).followed_by(running.summed())
        remarks.warnings += never_fed(len(unfed), len(listed))
        return Loaded.of(written._replace(remarks=remarks), options)

    def _each_image_once(self) -> list[Batch]:
        seen: set[Id] = set()
        batches = []
        for batch in self.batches:
            fresh = [key not in seen for key in batch.ids]
            batches.append(batch if all(fresh) else batch.keeping(np.array(fresh)))
            seen.update(batch.ids)
        return [batch for batch in batches if batch.details]


def _in_id_order(written: Written) -> Written:
    """That order settles tied scores. Images with no id are numbered as they came."""
    fed = written.truths.images
    ids = fed.ids if written.images_by == "id" else list(range(len(fed)))
    details = dict(zip(ids, fed.details, strict=True))
    place = {key: at for at, key in enumerate(in_id_order(ids))}
    images = Images(list(place), [details[key] for key in place])
    places = np.array([place[key] for key in ids], np.int32)
    truths, detections = written.truths, written.detections
    return written._replace(
        truths=replace(truths, image=places[truths.image], images=images),
        detections=replace(detections, image=places[detections.image]),
    )
