"""The kinds of metric: which way each is better, its range, and what it needs."""

from __future__ import annotations

import math
import re
from typing import NamedTuple


class Kind(NamedTuple):
    family: str  # the module of scoring/ that works it out
    higher_is_better: bool | None = True  # None if 0 is best
    lowest: float = 0.0
    highest: float = 1.0
    needs_scores: bool = True
    needs_overlaps: bool = False
    counts_images: bool = False  # those without boxes too
    brings: tuple[str, ...] = ()  # the metrics that are shown with it


_COUNT = Kind("tallied", False, highest=math.inf, needs_scores=False, counts_images=True)
_FIT = Kind("tallied", needs_scores=False, needs_overlaps=True)
_PER_IMAGE = Kind("presence", needs_scores=False, counts_images=True)
_CURVE = Kind("")
_AT_TARGET = Kind("steps")

# Those that `metrics` can add, in the order shown.
EXTRA_METRICS = {
    "MR": Kind("pooled", False, counts_images=True),
    "FROC": Kind("pooled", counts_images=True),
    "oLRP": Kind("pooled", False, needs_overlaps=True),
    "MAE": _COUNT._replace(brings=("bias",)),
    "RMSE": _COUNT._replace(brings=("bias",)),
    "NAE": _COUNT,
    "bias": _COUNT._replace(higher_is_better=None, lowest=-math.inf),
    "AUROC": _PER_IMAGE._replace(
        needs_scores=True, brings=("AUPR", "sensitivity", "specificity", "false_alarms")
    ),
    "AUPR": _PER_IMAGE._replace(needs_scores=True),
    "sensitivity": _PER_IMAGE,
    "specificity": _PER_IMAGE,
    "false_alarms": _PER_IMAGE._replace(higher_is_better=False),
    "mIoU": _FIT,
    "Dice": _FIT,
}
_OF_SUMMARIES = {
    "AP": _CURVE,
    "AR": _CURVE,
    **dict.fromkeys(["precision", "recall", "F1"], Kind("tallied", needs_scores=False)),
}
_RATE_AT = (
    r"(?:(r)(?:ecall)?@(?:p(?:recision)?)?|p(?:recision)?@(?:r(?:ecall)?)?)=?(0?\.\d+|1(?:\.0*)?)"
)


def kind_named(name: str) -> Kind:
    return _AT_TARGET if "@" in name else _OF_SUMMARIES.get(name) or EXTRA_METRICS[name]


def as_extra(typed: str) -> str | None:
    """Its one spelling, if `metrics` can add it."""
    typed = typed.lower()
    if "@" in typed and (at := re.fullmatch(_RATE_AT, typed)):
        return f"{'recall@P' if at[1] else 'precision@R'}{float(at[2]):g}"
    return next((name for name in EXTRA_METRICS if name.lower() == typed.replace("-", "_")), None)


def split_name(typed: str) -> tuple[str | None, str]:
    """The kind that `metrics` must add for a metric such as MR_night, if any, and the subset's name."""
    words = typed.split("_")
    for count in 2, 1:
        if kind := as_extra("_".join(words[:count])):
            return kind, "_".join(words[count:])
    return None, "_".join(words[1:])


def spelled(typed: str) -> str:
    """A metric's name, with any kind that `metrics` can add in its one spelling."""
    kind, subset = split_name(typed)
    return "_".join(filter(None, [kind, subset])) if kind else typed


def kind_of_metric(name: str) -> str:
    """Enough to tell its range and which way is better. The rest are rates, as AP is."""
    return split_name(name)[0] or "AP"
