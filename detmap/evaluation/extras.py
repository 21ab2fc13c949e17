"""What an evaluation gains on request: intervals, slices and counts. Their code is imported only then."""

from __future__ import annotations

from collections.abc import Sequence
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
    counts_by: Any = None
    is_grouped: bool = False

    @classmethod
    def of(
        cls,
        bootstrap: Any,
        seed: Any,
        slice_by: Any,
        attributes: Any,
        group_by: Any,
        counts_by: Any = None,
    ) -> Extras:
        """Check what can be checked before any slow work."""
        if not bootstrap:
            if group_by is not None:
                raise InputError("--group-by is for the intervals. Add --bootstrap 1000.")
            return cls(None, slice_by, attributes, None, counts_by)
        from detmap.uncertainty.bootstrap import Draws

        return cls(Draws(bootstrap, seed), slice_by, attributes, group_by, counts_by)

    def grouped(self, evaluations: Sequence[Evaluation], images: Images) -> Extras:
        """Look up each image's group, once."""
        if self.draws is None or self.is_grouped:
            return self
        groups = groups_of(self.group_by, self.attributes, evaluations, images)
        return self._replace(draws=replace(self.draws, groups=groups), is_grouped=True)

    def added_to(self, evaluation: Evaluation, resampled: Replicates | None = None) -> Evaluation:
        basis = evaluation.basis
        images = basis.matches.images
        draws = self.grouped([evaluation], images).draws
        table = basis.attributes if self.attributes is None else self.attributes
        slice_by = basis.slice_by if self.slice_by is None else self.slice_by
        if slice_by is not None or table is not None:
            from detmap.uncertainty.attributes import from_table
            from detmap.uncertainty.slices import slices_of, with_slices

            warnings = list(evaluation.warnings)
            columns = {} if table is None else from_table(table, images, warnings)
            table = {"image_id": images.ids} | columns if columns else None
            evaluation = replace(evaluation, warnings=warnings)
            slices = slices_of(images, slice_by, columns, draws)
            point = basis.point
            evaluation = with_slices(evaluation, point.by_image, point.choice, slices, draws)
        if evaluation.slices is not None or self.group_by:
            group_by = self.group_by or basis.group_by
            basis = basis.changed(attributes=table, slice_by=slice_by, group_by=group_by)
            evaluation = replace(evaluation, basis=basis)
        if draws:
            from detmap.uncertainty.intervals import with_intervals

            evaluation = with_intervals(evaluation, basis.point.choice, draws, resampled)
        if self.counts_by is not None:
            names = [self.counts_by] if isinstance(self.counts_by, str) else self.counts_by
            outcomes = evaluation.basis.outcomes()
            evaluation = replace(evaluation, counts={by: outcomes.counts(by) for by in names})
        return evaluation


def groups_of(
    name: Any, table: Any, evaluations: Sequence[Evaluation], images: Images
) -> Groups | None:
    """Those that are named, or else any videos."""
    from detmap.uncertainty import videos
    from detmap.uncertainty.groups import Groups

    basis = evaluations[0].basis
    if (name or basis.group_by) is None:
        return videos.found_in(images, [own.matches for own in evaluations])
    return Groups.of(name or basis.group_by, basis.attributes if table is None else table, images)


def check_grouping(group_by: Any, attributes: Any) -> None:
    """For the functions that use a table of attributes only to find groups."""
    if attributes is not None and group_by is None:
        raise InputError(
            "here, the table of attributes only gives groups.\nName its column with --group-by."
        )
