"""The one way from options to an answer: read, join, match, score, warn.

Every entry point opens a pipeline, takes the steps that it needs, and delivers through it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from detmap.data import Remarks
from detmap.diagnostics import protocol_signs, truth_signs
from detmap.diagnostics.signs import detected_part, of_operating_point, suspicions, without_boxes
from detmap.errors import InputError, announce
from detmap.evaluation.confidence import Confidence
from detmap.evaluation.inputs import Inputs, Matched
from detmap.io.load import Loaded, load_each
from detmap.io.options import InputOptions
from detmap.matching import ignore_rules
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches, operating_threshold
from detmap.protocols import Protocol
from detmap.scoring.accumulate import Accumulated, Cutoff
from detmap.scoring.answer import Answer
from detmap.scoring.reading import Method, SideReading
from detmap.scoring.result import Result
from detmap.scoring.summarize import summarise
from detmap.support.parallel import using_threads

if TYPE_CHECKING:
    from detmap.scoring.steady_f1 import SteadyF1
    from detmap.streaming.shards import Shard
    from detmap.streaming.stream import Stream

_NARROWING = "classes", "image_ids", "only_detected_images", "images"
Delivered = TypeVar("Delivered", bound=Answer)


class Evaluation(NamedTuple):
    """One model's result, with the input behind it."""

    shapes: Loaded | None  # None if only its matches were given
    result: Result
    cutoff: Cutoff  # the operating point
    remarks: Remarks

    @property
    def loaded(self) -> Loaded:
        assert self.shapes is not None
        return self.shapes


class Pipeline(NamedTuple):
    options: InputOptions
    confidence: Confidence | SteadyF1 | None  # with None, the operating point is ultralytics'

    def load_each(self, inputs: Inputs) -> Iterator[Loaded]:
        """The ground truth is read once, and only if a model needs it."""
        files = [model for model in inputs.models if not isinstance(model, Matched)]
        from_files = load_each(inputs.gt, files, self.options)
        for model in inputs.models:
            loaded = self._kept_by(model) if isinstance(model, Matched) else next(from_files)
            loaded.remarks.warnings += inputs.warnings
            yield loaded

    def evaluate_each(
        self, inputs: Inputs, protocol: Protocol | None = None, *, flags_suffice: bool = False
    ) -> list[Evaluation]:
        bare = [
            flags_suffice and isinstance(m, Matched) and not m.has_shapes for m in inputs.models
        ]
        whole = [model for model, is_bare in zip(inputs.models, bare, strict=True) if not is_bare]
        loads = iter(list(self.load_each(inputs._replace(models=whole))))
        return [
            self._score_matched(model, protocol or self.options.protocol, inputs.warnings)
            if is_bare
            else self.evaluate(next(loads), protocol)
            for model, is_bare in zip(inputs.models, bare, strict=True)
        ]

    def _kept_by(self, model: Matched) -> Loaded:
        stream, protocol = model.stream, self.options.protocol
        if not (stream and stream.kept):
            raise model.refusal("it can be given only to threshold and diff")
        if protocol.geometry != model.protocol.geometry:
            raise InputError(
                f"the Evaluator holds shapes for {model.protocol.geometry}.\nLeave out geometry."
            )
        if others := set(self.options.given()) - set(_NARROWING):
            raise InputError(f"the Evaluator has read its input already.\nLeave out {min(others)}.")
        narrowing = {name: getattr(self.options, name) for name in _NARROWING}
        return stream.kept.loaded(
            replace(stream.options, protocol=protocol, **narrowing), stream.known
        )

    def _score_matched(self, model: Matched, protocol: Protocol, warnings: list[str]) -> Evaluation:
        own, asked = model.protocol._settings(), protocol._settings()
        if all(model.protocol._position(iou) is not None for iou in protocol.iou_thresholds):
            asked["iou_thresholds"] = own["iou_thresholds"]
        if "oLRP" in own["metrics"] or "oLRP" not in asked["metrics"]:  # the others need only flags
            asked["metrics"] = own["metrics"]
        own["area_ranges"] = own["area_ranges"][: len(asked["area_ranges"])]
        if differing := [*self.options.given(), *(r for r in own if own[r] != asked[r])]:
            raise model.refusal(f"its {differing[0]} cannot be changed")
        if model.stream:
            run = self.score_stream(model.stream, protocol)
        else:
            assert model.shard is not None
            run = self.score_shard(model.shard, protocol)
        run.result.warnings.extend(warnings)
        return run

    def score_stream(self, stream: Stream, protocol: Protocol | None = None) -> Evaluation:
        from detmap.streaming.known_truth import never_fed

        whole = stream.whole()
        whole.remarks.warnings += never_fed(int((~whole.fed).sum()), len(whole.fed))
        run = self._score_flags(whole, stream.method(identified=whole.identified), protocol)
        run.result.warnings.extend(stream.sample.warnings(run.result))
        return run

    def score_shard(self, shard: Shard, protocol: Protocol | None = None) -> Evaluation:
        side = SideReading.of("matches", None)
        method = Method(side, side, "id" if shard.identified else "place", "id")
        run = self._score_flags(shard, method, protocol)
        run.result.warnings.extend(without_boxes(run.result))
        if not shard.fed.all() and (detected := detected_part(run.result._matches)) is not None:
            run.result.warnings.append(
                f"only {detected.sum():,} of {len(detected):,} images have detections, and the "
                "objects in the rest count as missed. Check that no shard is missing."
            )
        return run

    def _score_flags(self, shard: Shard, method: Method, protocol: Protocol | None) -> Evaluation:
        matches = replace(shard.matches).within_class_limit()  # the copy takes the caches
        if protocol and protocol != matches.protocol:
            matches = matches.narrowed(protocol)
        return Evaluation(None, *self.score(matches, shard.remarks, method), shard.remarks)

    def evaluate(self, loaded: Loaded, protocol: Protocol | None = None) -> Evaluation:
        """Match and score, and warn of whatever makes the input look like a mistake."""
        written, sides = loaded.written, (loaded.truths, loaded.detections)
        protocol = protocol or written.options.protocol
        protocol = protocol._spec.settled(protocol, written.truth)
        matches = at_iou = find_matches(*sides, protocol)
        iou = self.confidence.iou if self.confidence else None
        if iou is not None and protocol._position(iou) is None:
            at_iou = find_matches(*sides, protocol.replace(iou_thresholds=iou))
        for side in sides:
            ignore_rules.note_empty(side, protocol, loaded.remarks)
        loaded.remarks.warnings += ignore_rules.warnings_on_lists(matches.images, protocol)
        truth_signs.note_all(loaded.truths, written.options, loaded.remarks)
        truth_signs.note_padding(loaded.detections, loaded.truths.classes, loaded.remarks)
        loaded.remarks.warnings += protocol_signs.warnings(*sides, protocol)
        protocol_signs.note_detections(*sides, protocol, loaded.remarks)
        dt = SideReading.of(
            written.labels.format, written.box_format, normalized=written.normalized
        )
        method = Method(
            SideReading.of(*written.truth.read_as), dt, written.images_by, written.classes.by
        )
        result, cutoff = self.score(matches, loaded.remarks, method, at_iou)
        result.warnings.extend(suspicions(loaded, result))
        return Evaluation(loaded, result, cutoff, loaded.remarks)

    def score(
        self, matches: Matches, remarks: Remarks, method: Method, at_iou: Matches | None = None
    ) -> tuple[Result, Cutoff]:
        """`at_iou` is for a saved threshold whose IoU the protocol lacks."""
        remarks = remarks.followed_by(Remarks(list(protocol_signs.of_matches(matches))))
        given = self.confidence.cutoff(at_iou or matches, remarks) if self.confidence else None
        result = summarise(
            Accumulated.of(matches, given), remarks, matches, method.counted(matches)
        )
        if given:
            return result, given
        best = result.operating_point["confidence"]
        cutoff = Cutoff(matches, operating_threshold(matches.protocol), best)
        result.warnings.extend(of_operating_point(cutoff))
        return result, cutoff

    def advising(self) -> Pipeline:
        """Take the operating point where `threshold` would advise it."""
        from detmap.scoring.steady_f1 import SteadyF1

        return self._replace(confidence=SteadyF1())

    def with_other_classes(self, run: Evaluation) -> Cutoff:
        """The same operating point, on the input as it was before `classes` left some out."""
        matches = find_matches(*run.loaded.every_class, run.cutoff.matches.protocol)
        if isinstance(run.cutoff.confidence, float) or self.confidence is None:
            return run.cutoff._replace(matches=matches)
        return self.confidence.cutoff(matches, Remarks())

    @staticmethod
    def deliver(answer: Delivered) -> Delivered:
        announce(answer.warnings, stacklevel=3)
        return answer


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
        options = InputOptions.of(protocol, input_options)
        if given is None and options.settings and options.settings.confidence is not None:
            given = Confidence(float(options.settings.calibrated(options.settings.confidence)))
        yield Pipeline(options, given)
