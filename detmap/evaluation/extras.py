"""What an evaluation gains on request: intervals and slices. Their code is imported only then."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from detmap.data import Images
from detmap.errors import InputError
from detmap.evaluation.evaluation import Evaluation

if TYPE_CHECKING:
    from detmap.uncertainty.bootstrap import Draws, Replicates
    from detmap.uncertainty.groups import Groups


class Extras(NamedTuple):
    draws: Draws | None = None
    slice_by: Any = None
    attributes: Any = None
    group_by: Any = None

    @classmethod
    def of(cls, bootstrap: Any, seed: Any, slice_by: Any, attributes: Any, group_by: Any) -> Extras:
        """Check what can be checked before any slow work."""
        if not bootstrap:
            if group_by is not None:
                raise InputError("--group-by is for the intervals. Add --bootstrap 1000.")
            return cls(None, slice_by, attributes)
        from detmap.uncertainty.bootstrap import Draws

        return cls(Draws(bootstrap, seed), slice_by, attributes, group_by)

    def grouped(self, evaluation: Evaluation, images: Images) -> Extras:
        """Look up each image's group, once."""
        if (
            self.draws is None
            or self.draws.groups
            or not (self.group_by or evaluation.basis.group_by)
        ):
            return self
        groups = groups_of(self.group_by, self.attributes, evaluation, images)
        return self._replace(draws=replace(self.draws, groups=groups))

    def added_to(self, evaluation: Evaluation, resampled: Replicates | None = None) -> Evaluation:
        basis = evaluation.basis
        images = basis.matches.images
        draws = self.grouped(evaluation, images).draws
        table = basis.attributes if self.attributes is None else self.attributes
        slice_by = basis.slice_by if self.slice_by is None else self.slice_by
        if slice_by is not None or table is not None:
            from detmap.uncertainty.attributes import from_table
            from detmap.uncertainty.slices import with_slices

            warnings = list(evaluation.warnings)
            columns = {} if table is None else from_table(table, images, warnings)
            table = {"image_id": images.ids} | columns if columns else None
            evaluation = replace(evaluation, warnings=warnings)
            evaluation = with_slices(evaluation, basis.point.by_image, slice_by, columns, draws)
        if evaluation.slices is not None or self.group_by:
            group_by = self.group_by or basis.group_by
            basis = basis.changed(attributes=table, slice_by=slice_by, group_by=group_by)
            evaluation = replace(evaluation, basis=basis)
        if draws:
            from detmap.uncertainty.intervals import with_intervals

            evaluation = with_intervals(evaluation, draws, resampled)
        return evaluation


def groups_of(name: Any, table: Any, evaluation: Evaluation, images: Images) -> Groups | None:
    from detmap.uncertainty.groups import Groups

    basis = evaluation.basis
    return Groups.of(name or basis.group_by, basis.attributes if table is None else table, images)


def check_grouping(group_by: Any, attributes: Any) -> None:
    """For the functions that use a table of attributes only to find groups."""
    if attributes is not None and group_by is None:
        raise InputError(
            "here, the table of attributes only gives groups.\nName its column with --group-by."
        )
