"""The suggested fixes: in words, and applied to a copy of the labels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from detmap.analysis.audit import flagged as kinds
from detmap.analysis.audit.flagged import Flagged
from detmap.data import Truths

IN_WORDS = (
    "change the class",
    "move the box",
    "remove the label",
    "add this label",
    "remove the label",
    "keep one of the two classes",
    "redraw or remove the box",
    "cut the box to the image, or remove it",
    "change the class",
    "check the class, or label more of it",
)


def fixed(truths: Truths, flagged: Flagged) -> Truths:
    """As if the models were right about each of these."""
    label, boxes = truths.label.copy(), truths.boxes.copy()
    own = flagged.take(flagged.kind == kinds.WRONG_CLASS)
    label[own.member] = own.new_label
    moved = flagged.take(flagged.kind == kinds.MISPLACED)
    boxes[moved.member] = moved.new_box
    truths = replace(truths, label=label, boxes=boxes)
    kept = np.delete(np.arange(len(truths)), flagged.member[flagged.kind == kinds.SPURIOUS])
    added = flagged.take(flagged.kind == kinds.MISSING)
    none = np.zeros(len(added.kind), bool)
    more = {
        "image": added.image,
        "label": added.label,
        "boxes": added.box,
        "crowd": none,
        "difficult": none,
    }
    more["area"] = added.box[:, 2:].prod(axis=1)
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(truths, name)[kept], new]) for name, new in more.items()
    }
    return Truths(
        **columns,
        box_format="xywh",
        images=truths.images,
        classes=truths.classes,
        sized=truths.sized,
    )
