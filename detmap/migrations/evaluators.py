"""Pickled Evaluators: 158ed8d's, which have no version, and those of state 1."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from detmap.io.join.labels import supplied_classes
from detmap.io.options import InputOptions
from detmap.io.records import Header
from detmap.migrations.rules import of_unmatched_past_limit
from detmap.streaming import state
from detmap.streaming.known_truth import KnownTruth
from detmap.streaming.running import RunningRemarks
from detmap.streaming.shards import Shard
from detmap.streaming.stream import Stream


def upgraded(attributes: dict[str, Any]) -> dict[str, Any]:
    attributes = dict(attributes)
    if "_stream" not in attributes:
        stream = _taken_out_of(attributes)
    elif attributes["_stream"]["format_version"] == 1:
        stream = state.as_stream(attributes["_stream"])
    else:
        return attributes
    _add_what_state_2_knows(stream)
    return attributes | {"_stream": state.of_stream(stream)}


def _taken_out_of(attributes: dict[str, Any]) -> Stream:
    keywords = {
        "box_format": attributes.pop("_box_format"),
        "names": attributes.pop("_names") or None,
    }
    if known := attributes.pop("_known"):
        header = Header("the ground truth", "columns", True, True)
        known = KnownTruth(header, known.truths, known.remarks)
        keywords["names"] = None
    stream = Stream(InputOptions.of(attributes.pop("_protocol"), keywords, frozenset()), known)
    for old in attributes.pop("_shards"):
        hashes = old.truth_prints, old.detection_prints
        shard = Shard(old.matches, *hashes, old.fed, old.identified, old.remarks)
        stream.absorb(shard, RunningRemarks(counts={"detection": {None: len(old.matches.score)}}))
    for name in "_pending", "_pending_boxes", "_seen", "_identified":
        del attributes[name]
    return stream


def _add_what_state_2_knows(stream: Stream) -> None:
    shard, remarks, _ = stream.contents()
    matches = shard.matches
    remarks.warnings += of_unmatched_past_limit(matches)
    if not matches.protocol.class_agnostic:
        listed = stream.known.truths.classes if stream.known else supplied_classes(stream.options)
        judged = {matches.classes.ids[label] for label in set(matches.object_label.tolist())}
        judged.update(listed.ids if listed else [])
        unlisted = tuple(key for key in matches.classes.ids if key not in judged)
        matches.classes = replace(matches.classes, unlisted=unlisted)
