"""A `Stream` as plain data, so that a pickled Evaluator names no class but its own.

A value of one of `_KINDS` becomes its fields under the kind's name. Those names and the fields'
names are the format: to change one, raise the version and migrate in `restored`.
"""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Any

from detmap.data import Classes, Images, Notice, Remarks, Truths
from detmap.errors import InputError
from detmap.geometry.shapes import Shapes
from detmap.io.options import InputOptions
from detmap.io.records import Header
from detmap.io.shapes.measure import Measured
from detmap.matching.matches import Matches
from detmap.protocols.rules import Protocol, with_later_rules
from detmap.streaming.batches import Side
from detmap.streaming.chunks import Batch
from detmap.streaming.kept import Kept
from detmap.streaming.known_truth import KnownTruth
from detmap.streaming.running import RunningRemarks
from detmap.streaming.sample import Doubts
from detmap.streaming.shards import Shard
from detmap.streaming.stream import Stream

FORMAT_VERSION = 1
_KINDS = (
    Batch,
    Kept,
    Measured,
    Side,
    Classes,
    Doubts,
    Header,
    Images,
    KnownTruth,
    Matches,
    Notice,
    Protocol,
    Remarks,
    Shard,
    Truths,
)
# Those that outlast reading the ground truth.
_OPTIONS = "box_format", "gt_box_format", "gt_normalized", "class_map", "skip_invalid"


def stored(stream: Stream) -> dict[str, Any]:
    options = {name: getattr(stream.options, name) for name in _OPTIONS}
    options["names"] = {entry["id"]: entry["name"] for entry in stream.options.categories or []}
    parts = {"protocol": stream.options.protocol, "gt": stream.known, "fed": stream.contents()}
    parts = plain(parts | {"doubts": stream.sample.doubts()})
    parts["offered"] = sorted(stream.options.offered or ())
    return {"format_version": FORMAT_VERSION, "options": options, **parts}


def restored(state: dict[str, Any]) -> Stream:
    if state["format_version"] > FORMAT_VERSION:
        raise InputError("this Evaluator was pickled by a later detmap.\nUpgrade detmap.")
    protocol, options = rebuilt(state["protocol"]), state["options"]
    protocol._spec  # noqa: B018  (this imports its class of shapes)
    options = InputOptions.of(
        protocol, options | {"names": options["names"] or None}, frozenset(state["offered"])
    )
    shard, remarks, *kept = rebuilt(state["fed"])
    stream = Stream(options, rebuilt(state["gt"]), keep=any(kept))
    stream.sample.inherit(rebuilt(state["doubts"]))
    stream.absorb(shard, remarks, *kept)
    return stream


def from_unversioned(state: dict[str, Any]) -> Stream:
    """Take the attributes that the first release pickled out of `state`. See migrations/moved.py."""
    keywords = {"box_format": state.pop("_box_format"), "names": state.pop("_names") or None}
    if known := state.pop("_known"):
        header = Header("the ground truth", "columns", True, True)
        known, keywords["names"] = KnownTruth(header, known.truths, known.remarks), None
    stream = Stream(InputOptions.of(state.pop("_protocol"), keywords, frozenset()), known)
    for old in state.pop("_shards"):
        hashes = old.truth_prints, old.detection_prints
        shard = Shard(old.matches, *hashes, old.fed, old.identified, old.remarks)
        stream.absorb(shard, RunningRemarks(counts={"detection": {None: len(old.matches.score)}}))
    for name in "_pending", "_pending_boxes", "_seen", "_identified":
        del state[name]
    return stream


def plain(value: Any) -> Any:
    if isinstance(value, Protocol):
        return {"__kind__": "Protocol", "name": value.name} | value._settings()
    if isinstance(value, (*_KINDS, Shapes)):
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {"__kind__": type(value).__name__} | {n: plain(getattr(value, n)) for n in names}
    if type(value) is dict:
        return {key: plain(inner) for key, inner in value.items()}
    return tuple(map(plain, value)) if type(value) is tuple else value


def rebuilt(value: Any) -> Any:
    if type(value) is not dict:
        return tuple(map(rebuilt, value)) if type(value) is tuple else value
    parts = {key: rebuilt(inner) for key, inner in value.items()}
    kinds = {kind.__name__: kind for kind in (*_KINDS, RunningRemarks, *Shapes.__subclasses__())}
    if (kind := parts.pop("__kind__", None)) is None:
        return parts
    return kinds[kind](**(with_later_rules(parts) if kind == "Protocol" else parts))
