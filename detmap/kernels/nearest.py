"""Each detection's nearest objects, of its own class and of others."""

from __future__ import annotations

from detmap.kernels.jit import kernel
from detmap.support.dtypes import Bools, Floats, Floats2D, Indices, Indices2D

OWN_CLASS, OTHER_CLASS, ALREADY_FOUND, PARTNER = range(4)


@kernel
def note_nearest(
    rows: Indices,
    members: Indices,
    overlaps: Floats,
    labels: Indices,
    partners: Indices,
    object_labels: Indices,
    found: Bools,
    nearest: Indices2D,
    highest: Floats2D,
) -> None:
    """Keep, per detection and kind, the object with the highest overlap, the earlier of equals."""
    for pair in range(len(rows)):
        row, member, value = rows[pair], members[pair], overlaps[pair]
        own = labels[row] == object_labels[member]
        applies = 1 << (OWN_CLASS if own else OTHER_CLASS)
        applies |= (
            int(own and found[member]) << ALREADY_FOUND | int(member == partners[row]) << PARTNER
        )
        for kind in range(4):
            best = highest[row, kind]
            wins = value > best or (value == best and member < nearest[row, kind])
            if applies >> kind & 1 and wins:
                nearest[row, kind], highest[row, kind] = member, value
