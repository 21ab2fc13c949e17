"""Inputs that bring their own ground truth: an `Evaluator`, or a file of saved matches."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from detmap.errors import InputError
from detmap.io.sources import is_saved_matches
from detmap.protocols import Protocol
from detmap.protocols.standard import choose_protocol

if TYPE_CHECKING:
    from detmap.streaming.shards import Shard
    from detmap.streaming.stream import Stream


class Unchosen(str):
    """A default that can be told from the same name given on purpose."""


BY_DEFAULT: str = Unchosen("coco")


class Matched(NamedTuple):
    name: str
    protocol: Protocol
    stream: Stream | None = None
    shard: Shard | None = None

    @property
    def has_shapes(self) -> bool:
        return bool(self.stream and self.stream.kept)

    def refusal(self, wish: str) -> InputError:
        remedy = (
            "Make it with keep_shapes=True"
            if self.stream
            else "Give the files that it was made from"
        )
        return InputError(f"{self.name} holds only matches and no shapes, so {wish}.\n{remedy}.")


class Inputs(NamedTuple):
    """The ground truth, which is None if no model needs it, and each model."""

    gt: Any
    models: list[Any]
    warnings: list[str]

    @classmethod
    def of(cls, gt: Any, models: Sequence[Any], count: int | None = None) -> Inputs:
        """If `gt` is itself matched, it is the first model. `count` is how many there must be."""
        first, *others = (_opened(source) for source in (gt, *models))
        given = [model for model in others if model is not None]
        gt, given = (None, [first, *given]) if isinstance(first, Matched) else (first, given)
        all_matched = all(isinstance(model, Matched) for model in given)
        if len(given) != (count or len(given)) or (gt is None and not all_matched):
            wanted = {1: "the detections", 2: "two models' detections"}.get(
                count or 0, "detections"
            )
            raise InputError(
                f"give the ground truth and {wanted}.\n"
                "An Evaluator or a file of saved matches stands for both."
            )
        unread = (
            "matches bring their own ground truth, so the one given was not read. Leave it out."
        )
        return cls(gt, given, [unread] if given and all_matched and gt is not None else [])

    def rules(
        self,
        protocol: str | Protocol | None,
        iou: Any = None,
        max_detections: Any = None,
        class_agnostic: bool | None = None,
        geometry: str | None = None,
        sigmas: Any = None,
        **additions: Any,
    ) -> Protocol:
        """What is not given is as the first matched input has it, or else as COCO has it."""
        own = next((model.protocol for model in self.models if isinstance(model, Matched)), None)
        if own is not None:
            geometry, sigmas = geometry or own.geometry, own.sigmas if sigmas is None else sigmas
        chosen = (own or "coco") if protocol is None or protocol is BY_DEFAULT else protocol
        return choose_protocol(
            chosen, iou, max_detections, class_agnostic, geometry, sigmas, **additions
        )


def _opened(source: Any) -> Any:
    if (stream := getattr(source, "__dict__", {}).get("_stream")) is not None and hasattr(
        source, "compute"
    ):
        return Matched("the Evaluator", stream.options.protocol, stream)
    if isinstance(source, str | os.PathLike) and is_saved_matches(source):
        from detmap.streaming import shard_file

        shard = shard_file.load(source)
        return Matched(os.fspath(source), shard.matches.protocol, shard=shard)
    return source
