"""The one way from options to an answer: read, join, match, score, warn.

Every entry point opens a pipeline, takes the steps that it needs, and delivers through it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from detmap.data import Remarks
from detmap.diagnostics import truth_signs
from detmap.diagnostics.signs import suspicions
from detmap.errors import announce
from detmap.io.load import Loaded, load_each
from detmap.io.options import InputOptions
from detmap.io.records import Header
from detmap.matching import ignore_rules
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches, operating_threshold
from detmap.protocols import Protocol
from detmap.scoring.accumulate import Accumulated, Cutoff
from detmap.scoring.answer import Answer
from detmap.scoring.confidence import Confidence
from detmap.scoring.reading import Method, SideReading
from detmap.scoring.result import Result
from detmap.scoring.summarize import summarise
from detmap.support.parallel import using_threads

Delivered = TypeVar("Delivered", bound=Answer)


class Evaluation(NamedTuple):
    """One model's result, with the input behind it."""

    loaded: Loaded
    result: Result
    cutoff: Cutoff  # the operating point


class Pipeline(NamedTuple):
    options: InputOptions
    confidence: Confidence | None

    def evaluate_each(self, gt: Any, *models: Any) -> list[Evaluation]:
        return list(map(self.evaluate, load_each(gt, models, self.options)))

    def evaluate(self, loaded: Loaded, protocol: Protocol | None = None) -> Evaluation:
        """Match and score, and warn of whatever makes the input look like a mistake."""
        written, sides = loaded.written, (loaded.truths, loaded.detections)
        protocol = protocol or written.options.protocol
        if protocol.sigmas != written.options.protocol.sigmas:  # the ground truth stated them
            protocol = protocol.replace(sigmas=written.options.protocol.sigmas)
        matches = at_iou = find_matches(*sides, protocol)
        iou = self.confidence.iou if self.confidence else None
        if iou is not None and protocol._position(iou) is None:
            at_iou = find_matches(*sides, protocol.replace(iou_thresholds=iou))
        for side in sides:
            ignore_rules.note_empty(side, protocol, loaded.remarks)
        loaded.remarks.warnings += ignore_rules.warnings_on_lists(matches.images, protocol)
        truth_signs.note_all(loaded.truths, written.options, loaded.remarks)
        truth_signs.note_padding(loaded.detections, loaded.truths.classes, loaded.remarks)
        dt = SideReading.of(
            written.labels.format, written.box_format, normalized=written.normalized
        )
        method = Method(truth_reading(written.truth), dt, written.images_by, written.classes.by)
        result, cutoff = self.score(matches, loaded.remarks, method, at_iou)
        result.warnings.extend(suspicions(loaded, result))
        return Evaluation(loaded, result, cutoff)

    def score(
        self, matches: Matches, remarks: Remarks, method: Method, at_iou: Matches | None = None
    ) -> tuple[Result, Cutoff]:
        """`at_iou` is for a saved threshold whose IoU the protocol lacks."""
        remarks = remarks.followed_by()  # a copy
        given = self.confidence.cutoff(at_iou or matches, remarks) if self.confidence else None
        result = summarise(
            Accumulated.of(matches, given), remarks, matches, method.counted(matches)
        )
        best = result.operating_point["confidence"]
        return result, given or Cutoff(matches, operating_threshold(matches.protocol), best)

    @staticmethod
    def deliver(answer: Delivered) -> Delivered:
        announce(answer.warnings, stacklevel=3)
        return answer


def truth_reading(truth: Header) -> SideReading:
    return SideReading.of(truth.format, truth.box_format, normalized=truth.normalized)


@contextmanager
def pipeline(
    protocol: Protocol,
    threads: int | None,
    input_options: Mapping[str, Any],
    confidence: Any = None,
) -> Iterator[Pipeline]:
    """Check the options before any slow work, and set the threads for the steps within."""
    given = None if confidence is None else Confidence.of(confidence)
    with using_threads(threads):
        yield Pipeline(InputOptions.of(protocol, input_options), given)
