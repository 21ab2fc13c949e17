"""A `Stream` as plain data, which is what a pickled Evaluator holds. See detmap/stored.py."""

from __future__ import annotations

from typing import Any

from detmap.errors import InputError
from detmap.io.options import InputOptions
from detmap.stored import plain, rebuilt
from detmap.streaming.stream import Stream

FORMAT_VERSION = 2
# Those that outlast reading the ground truth.
_OPTIONS = "box_format", "gt_box_format", "gt_normalized", "class_map", "skip_invalid"


def of_stream(stream: Stream) -> dict[str, Any]:
    options = {name: getattr(stream.options, name) for name in _OPTIONS}
    options["names"] = {entry["id"]: entry["name"] for entry in stream.options.categories or []}
    parts = {"protocol": stream.options.protocol, "gt": stream.known, "fed": stream.contents()}
    parts = plain(parts | {"doubts": stream.sample.doubts()})
    parts["offered"] = sorted(stream.options.offered or ())
    return {"format_version": FORMAT_VERSION, "options": options, **parts}


def as_stream(state: dict[str, Any]) -> Stream:
    if state["format_version"] > FORMAT_VERSION:
        raise InputError("this Evaluator was pickled by a later detmap.\nUpgrade detmap.")
    keywords = state["options"] | {"names": state["options"]["names"] or None}
    options = InputOptions.of(rebuilt(state["protocol"]), keywords, frozenset(state["offered"]))
    shard, remarks, *kept = rebuilt(state["fed"])
    stream = Stream(options, rebuilt(state["gt"]), keep=any(kept))
    stream.sample.inherit(rebuilt(state["doubts"]))
    stream.absorb(shard, remarks, *kept)
    return stream
