"""What a result gains on request: intervals and slices. Their code is imported only then."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from detmap.scoring.accumulate import Cutoff
from detmap.scoring.result import Result

if TYPE_CHECKING:
    from detmap.uncertainty.bootstrap import Draws, Replicates


class Extras(NamedTuple):
    draws: Draws | None = None
    slice_by: Any = None
    attributes: Any = None

    @classmethod
    def of(cls, bootstrap: Any, seed: Any, slice_by: Any = None, attributes: Any = None) -> Extras:
        """Check what can be checked before any slow work."""
        if not bootstrap:
            return cls(None, slice_by, attributes)
        from detmap.uncertainty.bootstrap import Draws

        return cls(Draws(bootstrap, seed), slice_by, attributes)

    def added_to(
        self, result: Result, cutoff: Cutoff, resampled: Replicates | None = None
    ) -> Result:
        if self.slice_by is not None or self.attributes is not None:
            from detmap.uncertainty.slices import with_slices

            result = with_slices(result, cutoff, self.slice_by, self.attributes, self.draws)
        if self.draws:
            from detmap.uncertainty.intervals import with_intervals

            result = with_intervals(result, self.draws, resampled)
        return result
