"""Inputs that bring their own ground truth: an `Evaluation`, an `Evaluator`, or saved matches."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from detmap.errors import InputError
from detmap.evaluation import scored
from detmap.evaluation.evaluation import Evaluation
from detmap.io.sources import is_saved_matches
from detmap.protocols import Protocol


class Matched(NamedTuple):
    """Matches that are yet to be scored."""

    protocol: Protocol
    evaluated: Callable[[], Evaluation]


class Inputs(NamedTuple):
    """The ground truth, which is None if no model needs it, and each model."""

    gt: Any
    models: list[Any]

    @classmethod
    def of(cls, gt: Any, models: Sequence[Any], count: int | None = None) -> Inputs:
        """If `gt` is itself matched, it is the first model. `count` is how many there must be."""
        gt = _opened(gt)
        given = [_opened(model) for model in models if model is not None]
        if protocol_in(gt):
            given.insert(0, gt)
            gt = None
        all_matched = all(map(protocol_in, given))
        if len(given) != (count or len(given)) or (gt is None and not all_matched):
            wanted = {1: "the detections", 2: "two models' detections"}.get(
                count or 0, "detections"
            )
            raise InputError(
                f"give the ground truth and {wanted}.\n"
                "An evaluation, an Evaluator or a file of saved matches stands for both."
            )
        if given and all_matched and gt is not None:
            raise InputError(
                "an evaluation, an Evaluator or a file of saved matches brings its own ground truth, "
                "and cannot be scored against another.\nGive the detections' own file, or for threshold "
                "and diff leave out the ground truth."
            )
        return cls(gt, given)

    @property
    def own_protocol(self) -> Protocol | None:
        """That of the first model that has been matched."""
        return next(filter(None, map(protocol_in, self.models)), None)

    def check_protocols_agree(self) -> None:
        """Scoring an evaluation under another's rules would change figures that its owner has seen."""
        own = [model.basis.protocol for model in self.models if isinstance(model, Evaluation)]
        rules = [protocol.replace(metrics=())._settings() for protocol in own]
        if differing := [
            rule for other in rules[1:] for rule in other if other[rule] != rules[0][rule]
        ]:
            raise InputError(
                f"the evaluations were scored under different rules, such as {differing[0]}.\n"
                "Evaluate them alike, or pass --protocol to score them all under one."
            )


def protocol_in(model: Any) -> Protocol | None:
    """None for detections that are yet to be read."""
    if isinstance(model, Evaluation):
        return model.basis.protocol
    return model.protocol if isinstance(model, Matched) else None


def is_matched(source: Any) -> bool:
    is_saved = isinstance(source, str | os.PathLike) and is_saved_matches(source)
    return is_saved or isinstance(source, Evaluation) or _stream_of(source) is not None


def _stream_of(source: Any) -> Any:
    """An Evaluator's, without importing that class."""
    return getattr(source, "__dict__", {}).get("_stream") if hasattr(source, "compute") else None


def _opened(source: Any) -> Any:
    if (stream := _stream_of(source)) is not None:
        source._frames.check()
        return Matched(stream.options.protocol, partial(scored.of_stream, stream))
    if isinstance(source, str | os.PathLike) and is_saved_matches(source):
        from detmap.streaming import shard_file

        shard = shard_file.load(source)
        return Matched(shard.matches.protocol, partial(scored.of_shard, shard, os.fspath(source)))
    return source
