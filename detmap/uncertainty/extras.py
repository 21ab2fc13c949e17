"""What a result gains on request: intervals and slices. Their code is imported only then."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from detmap.errors import InputError
from detmap.scoring.accumulate import Cutoff
from detmap.scoring.result import Result

if TYPE_CHECKING:
    from detmap.uncertainty.bootstrap import Draws, Replicates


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

    def grouped(self, *results: Result) -> Extras:
        """Look up each image's group, once."""
        if self.draws is None or self.group_by is None:
            return self
        from detmap.uncertainty.groups import Groups

        groups = Groups.of(
            self.group_by, self.attributes, *(own._matches.images for own in results)
        )
        return self._replace(draws=replace(self.draws, groups=groups), group_by=None)

    def added_to(
        self, result: Result, cutoff: Cutoff, resampled: Replicates | None = None
    ) -> Result:
        draws = self.grouped(result).draws
        if self.slice_by is not None or self.attributes is not None:
            from detmap.uncertainty.slices import with_slices

            result = with_slices(result, cutoff, self.slice_by, self.attributes, draws)
        if draws:
            from detmap.uncertainty.intervals import with_intervals

            result = with_intervals(result, draws, resampled)
        return result
