"""Remarks whose counts run on over batches and parts, so that each is made once."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from detmap.data import Id, Notice, Remarks, in_id_order
from detmap.support.dtypes import Array


@dataclass(eq=False, repr=False)
class RunningRemarks(Remarks):
    """Counts are kept by image, so one that comes twice counts once. With no id, the key is None."""

    notices: dict[str, Notice] = field(default_factory=dict)  # the first of each template
    counts: dict[str, dict[Id | None, int]] = field(default_factory=dict)  # by template, or by role
    ids: list[Id] | None = None  # of the images that new notices refer to
    classes_by: str = "id"
    targets_are: tuple[str, bool] | None = None  # their box format, and whether they are fractions

    def note(self, notice: Notice, total: int) -> None:
        self._keep(notice._replace(image=None))
        self.count(notice.template, notice.rows, notice.image)

    def count(self, topic: str, rows: int, image: Array | None = None) -> None:
        counts = self.counts.setdefault(topic, {})
        if not self.ids or image is None:
            counts[None] = counts.get(None, 0) + rows
        else:
            per_image = zip(self.ids, np.bincount(image).tolist(), strict=False)
            counts.update((key, count) for key, count in per_image if count)

    def add(self, other: RunningRemarks) -> None:
        self.warnings = list(dict.fromkeys(self.warnings + other.warnings))
        self.classes_by = max(self.classes_by, other.classes_by)  # a name, if any batch had one
        self.targets_are = self.targets_are or other.targets_are
        for notice in other.notices.values():
            self._keep(notice)
        for topic, theirs in other.counts.items():
            ours = self.counts.setdefault(topic, {})
            ours |= theirs | {None: ours.get(None, 0) + theirs.get(None, 0)}

    def summed(self) -> Remarks:
        remarks, totals = (
            Remarks([*self.warnings]),
            {k: sum(c.values()) for k, c in self.counts.items()},
        )
        for template, notice in self.notices.items():
            remarks.note(notice._replace(rows=totals[template]), totals.get(notice.role, 0))
        return remarks

    def _keep(self, notice: Notice) -> None:
        first = self.notices.get(notice.template, notice)
        examples = tuple(in_id_order({*first.examples, *notice.examples}))
        self.notices[notice.template] = first._replace(examples=examples)
