"""What earlier releases left out of the rules and the matches that they stored."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from detmap.errors import counted

if TYPE_CHECKING:
    from detmap.matching.matches import Matches

_OF_GEOMETRY: dict[str, dict[str, Any]] = {
    "segm": {"mask_overlap": "full"},
    "keypoints": {"oks_area": "stated", "default_sigmas": "coco", "without_keypoints": "ignored"},
}


def with_later_rules(stored: dict[str, Any]) -> dict[str, Any]:
    """Fill in the rules that 158ed8d did not store, as it worked."""
    bad_labels = "dropped" if stored.get("summary") == "ultralytics" else "counted"
    return {"bad_labels": bad_labels} | _OF_GEOMETRY.get(str(stored.get("geometry")), {}) | stored


def of_unmatched_past_limit(matches: Matches) -> list[str]:
    """Up to fe674c2, a detection past the limit was stored as ignored."""
    warning = (
        f"an earlier detmap stored {counted(len(matches.past_limit), 'detection')} past the "
        "protocol's limit without matching them. AP is right, but the counts at a confidence leave "
        "them out. To count them, score the detections again."
    )
    return [warning] if len(matches.past_limit) else []
