"""The largest matching of detections to objects, for detections with no order of their own.

Pairs come from the closest down. `chosen` has each detection's pair and `holder` each object's
detection, or -1.
"""

from __future__ import annotations

from detmap.kernels.jit import kernel
from detmap.support.dtypes import Bools, Indices, Ints


@kernel
def take_closest(
    found: Indices, targets: Indices, usable: Bools, chosen: Indices, holder: Indices
) -> None:
    for pair in range(len(found)):
        if usable[pair] and chosen[found[pair]] < 0 and holder[targets[pair]] < 0:
            chosen[found[pair]] = pair
            holder[targets[pair]] = found[pair]


def shift_along(
    target: int, found: Indices, targets: Indices, via: Indices, chosen: Indices, holder: Indices
) -> None:
    """Each detection on the way back to the root takes the object that was reached through it."""
    while target >= 0:
        detection = found[via[target]]
        earlier = chosen[detection]
        chosen[detection] = via[target]
        holder[target] = detection
        target = targets[earlier] if earlier >= 0 else -1


@kernel
def augment(
    roots: Indices,
    found: Indices,
    targets: Indices,
    usable: Bools,
    by_detection: Indices,
    starts: Ints,
    gives_way: Bools,
    chosen: Indices,
    holder: Indices,
    queue: Indices,
    root_of: Indices,
    via: Indices,
    seen: Indices,
) -> None:
    """Match as many of `roots` as can be. Objects stay matched, and so do detections that do not give way.

    Each round grows a breadth-first tree from every free root at once, so paths are short.
    `seen` is all 0.
    """
    rounds = 0
    grew = True
    while grew:
        rounds += 1
        grew = False
        waiting = 0
        for root in roots:
            if chosen[root] < 0:
                queue[waiting] = root_of[root] = root
                waiting += 1
        at = 0
        while at < waiting:
            detection = queue[at]
            at += 1
            if chosen[root_of[detection]] >= 0:
                continue
            for place in range(starts[detection], starts[detection + 1]):
                pair = by_detection[place]
                target = targets[pair]
                if not usable[pair] or seen[target] == rounds:
                    continue
                seen[target] = rounds
                via[target] = pair
                other = holder[target]
                if other >= 0 and not gives_way[other]:
                    root_of[other] = root_of[detection]
                    queue[waiting] = other
                    waiting += 1
                    continue
                if other >= 0:
                    chosen[other] = -1
                shift_along(target, found, targets, via, chosen, holder)
                grew = True
                break
