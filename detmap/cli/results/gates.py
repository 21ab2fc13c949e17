"""`--fail-under` and `--fail-over`: a bound on a figure of the whole, a class or a slice."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from detmap.errors import InputError, show, show_some
from detmap.protocols.kinds import kind_named, kind_of_metric, spelled
from detmap.support.spelling import folded

if TYPE_CHECKING:
    from detmap.scoring.result import Result
    from detmap.scoring.rows import ClassRow, SliceRow

Figures = dict[str, float | None]
_RATES = "precision", "recall", "f1"


class Gate(NamedTuple):
    side: str  # under or over
    metric: str  # empty for the usual one
    part: str  # a class, or attribute=value
    bound: float

    @classmethod
    def of(cls, side: str, text: str) -> Gate:
        named, _, number = text.rpartition("=")
        metric, _, part = map(str.strip, named.partition(":"))
        try:
            bound = float(number)
        except ValueError:
            bound = math.nan
        kind = kind_named(kind_of_metric(metric))
        if not (math.isfinite(bound) and kind.lowest <= bound <= kind.highest):
            wanted = "a number from 0 to 1" if kind.highest == 1 else "a number"
            raise InputError(
                f"--fail-{side} is {show(text)}. Give {wanted}, as in 0.4, AP50=0.6 or AP50:person=0.6."
            )
        return cls(side, metric, part, bound)

    def failure(self, result: Result) -> str | None:
        name, value = self._figure(result)
        name += f" of {self.part}" if self.part else ""
        if value is None:
            verb = "reach" if self.side == "under" else "stay within"
            return f"{name} is undefined, so it cannot {verb} {self.bound:g}."
        # pycocotools' epsilon leaves a perfect score one bit short of 1.
        shortfall = self.bound - value if self.side == "under" else value - self.bound
        return f"{name} is {value:.6f}, {self.side} {self.bound:g}." if shortfall > 1e-12 else None

    def _figure(self, result: Result) -> tuple[str, float | None]:
        figures = self._of_part(result) if self.part else _of_whole(result)
        usual = result.accumulated.protocol._usual_metric if self.side == "under" else "MR"
        wanted = spelled(self.metric) or usual
        for name in wanted, *(own for own in figures if own.lower() == wanted.lower()):
            if name in figures:
                return name, figures[name]
        raise InputError(
            f"--fail-{self.side} names {show(wanted)}. Choose from {', '.join(figures)}, or add it "
            "with --metrics. For a class, write as in AP:person=0.4."
        )

    def _of_part(self, result: Result) -> Figures:
        from detmap.scoring.measures import figures_of_class

        row = self._row_in(result)
        own = {key: row[key] for key in ("AP", "AP50", *_RATES) if key in row}
        if "id" in row:
            own |= figures_of_class(result.accumulated, result.per_class.index(row))  # type: ignore[arg-type]
        return dict(row.get("metrics", {})) | own

    def _row_in(self, result: Result) -> ClassRow | SliceRow:
        parts: list[tuple[str, ClassRow | SliceRow]] = [(own.name, own) for own in result.per_class]
        parts += [(f"{own.attribute}={own.value}", own) for own in result.slices or []]
        by_id = [(str(own.id), own) for own in result.per_class]
        for is_same in str.__eq__, lambda one, other: folded(one) == folded(other):
            for named in parts, by_id:
                if len(rows := [row for name, row in named if is_same(name, self.part)]) == 1:
                    return rows[0]
        raise InputError(
            f"--fail-{self.side} names {show(self.part)}, which is not one class or slice.\n"
            f"Choose from {show_some([name for name, _ in parts], 12)}. For a slice, write "
            "attribute=value, and pass --slice-by."
        )


def _of_whole(result: Result) -> Figures:
    point = result.operating_point
    figures = {name: point[name] for name in _RATES if name not in result.metrics}
    figures |= {f"pooled_{name}": point.pooled[name] for name in ("precision", "recall")}
    return result.metrics | figures
