"""The areas that are read from a class's raw curve, and not from its envelope at every detection."""

from __future__ import annotations

import numpy as np

from detmap.support.dtypes import Bools, Floats

CUTS = 1000
Span = tuple[float, float]


def raw_trapezoids(hit: Bools, score: Floats, span: Span) -> float:
    """From the first detection on. Like the next, it is AP times the number of objects."""
    precision = np.cumsum(hit) / np.arange(1, len(hit) + 1)
    return float((precision[:-1] + precision[1:])[hit[1:]].sum() / 2)


def at_cuts(hit: Bools, score: Floats, span: Span) -> float:
    """The scores are rescaled from `span` to 0 and 1, and the curve is taken at even steps of that."""
    low, high = span
    scaled = (score - low) / (high - low) if high > low else np.ones(len(score))
    kept = np.searchsorted(-scaled, np.arange(1, CUTS + 1) / CUTS - 1, side="right")
    hits = np.append(0, np.cumsum(hit))[kept]
    envelope = np.maximum.accumulate((hits / np.maximum(kept, 1))[::-1])[::-1]
    return float((np.diff(hits, prepend=0) * envelope).sum())


AREAS = {"raw-trapezoid": raw_trapezoids, "1000-cuts": at_cuts}
