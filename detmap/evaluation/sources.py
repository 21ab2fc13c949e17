"""Where an evaluation's shapes come from, if it has any."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap.errors import InputError
from detmap.io.load import Loaded, Written, load, read_truth
from detmap.io.options import InputKeywords, InputOptions
from detmap.protocols import Protocol
from detmap.support.dtypes import Array, Indices

if TYPE_CHECKING:
    from detmap.streaming.kept import Kept
    from detmap.streaming.known_truth import KnownTruth

# These choose among what was read.
NARROWING = "classes", "image_ids", "only_detected_images"
# Each of these changes what is read, or what is refused in reading.
_READING_RULES = (
    "geometry",
    "sigmas",
    "radius",
    "no_scores",
    "oks_area",
    "default_sigmas",
    "tile_nms",
    "regions",
    "ignore_field",
)


@dataclass(eq=False, repr=False)
class NoShapes:
    """Flags alone, and what to tell a user who asks for more."""

    name: str
    remedy: str

    def refusal(self, wish: str) -> InputError:
        return InputError(
            f"{self.name} holds only matches and no shapes, so {wish}.\n{self.remedy}."
        )

    def loaded(self, protocol: Protocol, keywords: Mapping[str, Any]) -> Loaded:
        raise self.refusal("it can be given only to threshold and diff")


@dataclass(eq=False, repr=False)
class ReadInput:
    """Files or Python objects, as they were read."""

    written: Written
    given: tuple[Any, Any] | None  # to read again, for a rule that needs more of them

    @classmethod
    def of(cls, loaded: Loaded, gt: Any, dt: Any) -> ReadInput:
        paths = [own for own in (gt, dt) if isinstance(own, str | os.PathLike)]
        is_spent = any(isinstance(own, Iterator) for own in (gt, dt))
        if is_spent or not all(
            os.path.isfile(own) or os.path.isdir(own) for own in paths
        ):  # a pipe
            return cls(loaded.written, None)
        gt, dt = (
            os.path.abspath(own) if isinstance(own, str | os.PathLike) else own for own in (gt, dt)
        )
        return cls(loaded.written, (gt, dt))

    def loaded(self, protocol: Protocol, keywords: Mapping[str, Any]) -> Loaded:
        options = self.written.options.changed(protocol, keywords)
        changed = [name for name in keywords if name not in NARROWING]
        if not (causes := changed or self._rules_that_need_more(protocol)):
            return Loaded.of(self.written, options)
        if self.given is None:
            raise InputError(
                f"{causes[0]} changes what is read, and this evaluation no longer has its files.\n"
                "Evaluate them again with it."
            )
        loaded = load(*self.given, options)
        if not changed:
            self._check_unchanged(np.array_equal(loaded.written.boxes, self.written.boxes, True))
        return loaded

    def object_fields(self, records: Indices) -> dict[str, Array]:
        """A plain run does not read these, so the ground truth is read again."""
        truths = self.written.truths
        fields = truths.fields
        if fields is None and self.given:
            options = self.written.options
            asking = options.protocol.replace(ignore="iscrowd")
            truth, _ = read_truth(self.given[0], replace(options, protocol=asking))
            self._check_unchanged(len(truth) == self.written.objects_read)
            fields = truths.fields = truth.fields
        return _by_record(fields, records)

    def storable(self) -> ReadInput:
        """With only the options that outlast the reading."""
        old = self.written.options
        kept = {name: getattr(old, name) for name in (*NARROWING, "images", "settings")}
        options = InputOptions(protocol=old.protocol, offered=old.offered, **kept)
        classes = self.written.classes._replace(meant=[], options=options)
        return ReadInput(self.written._replace(classes=classes), None)

    def _rules_that_need_more(self, protocol: Protocol) -> list[str]:
        written = self.written
        old = written.options.protocol
        protocol = protocol._spec.settled(protocol, written.truth)
        rules = [rule for rule in _READING_RULES if getattr(protocol, rule) != getattr(old, rule)]
        if protocol.malformed_shapes == "refused" != old.malformed_shapes:
            rules.append("malformed_shapes")
        if not set(protocol._fields) <= set(old._fields) and self.given:
            rules.append("a condition")
        if protocol.bad_labels != old.bad_labels and written.truths.repeated is not None:
            rules.append("bad_labels")
        counts_pixels = {own.iou_arithmetic == "pixels" for own in (protocol, old)}
        if len(counts_pixels) > 1 and written.truth.format == "voc" and self.given:
            rules.append("iou_arithmetic")
        return rules

    def _check_unchanged(self, is_same: bool) -> None:
        if not is_same:
            raise InputError("the input has changed since it was evaluated.\nEvaluate it again.")


@dataclass(eq=False, repr=False)
class FedBatches:
    """What an `Evaluator` that keeps its shapes had been fed."""

    kept: Kept
    known: KnownTruth | None
    options: InputOptions

    def loaded(self, protocol: Protocol, keywords: Mapping[str, Any]) -> Loaded:
        if protocol.geometry != (geometry := self.options.protocol.geometry):
            raise InputError(f"the Evaluator holds shapes for {geometry}.\nLeave out geometry.")
        if others := keywords.keys() - set(NARROWING):
            raise InputError(f"the Evaluator has read its input already.\nLeave out {min(others)}.")
        return self.kept.loaded(self.options.changed(protocol, keywords), self.known)

    def object_fields(self, records: Indices) -> dict[str, Array]:
        return _by_record(self.loaded(self.options.protocol, {}).truths.fields, records)


Source = NoShapes | ReadInput | FedBatches


def reading_keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given, of the options that say how to read or narrow the input."""
    given = {name: options.get(name) for name in InputKeywords.__annotations__}
    return {
        name: value for name, value in given.items() if value is not None and value is not False
    }


def _by_record(fields: dict[str, Array] | None, records: Indices) -> dict[str, Array]:
    """An object that a hierarchy added has no record, and so no value."""
    return {
        name: np.append(column.astype(object), np.array(None)).take(records, mode="clip")
        for name, column in (fields or {}).items()
    }
