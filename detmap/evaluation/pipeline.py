"""The one way from input and options to an `Evaluation`: read, join, match, score and warn."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from detmap.data import Detections, Remarks, Truths
from detmap.diagnostics import protocol_signs, truth_signs
from detmap.diagnostics.signs import suspicions
from detmap.evaluation.basis import Basis
from detmap.evaluation.confidence import GivenConfidence
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.inputs import Inputs, protocol_in
from detmap.evaluation.options import check_figures_are_used, protocol_of
from detmap.evaluation.scored import finished
from detmap.evaluation.sources import NoShapes, ReadInput, Source, reading_keywords
from detmap.io.join.classes import unjudged_line
from detmap.io.load import Loaded, load_each
from detmap.io.options import InputOptions
from detmap.matching import ignore_rules
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.protocols.kinds import spelled, split_name
from detmap.protocols.metrics import summary_of
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.operating_point import Choice
from detmap.scoring.reading import Method


class Pipeline:
    """Making one checks the options, before any slow work."""

    def __init__(
        self,
        gt: Any,
        models: Sequence[Any],
        options: Mapping[str, Any],
        *,
        count: int | None = None,
        confidence: Any = None,
        shows_metrics: bool = True,
        draws_photos: bool = False,
        otherwise: Protocol | None = None,
    ) -> None:
        """A caller that does not show every metric says so by `shows_metrics`, or calls `score_for`.

        `otherwise` takes COCO's place, if no input brings its own protocol.
        """
        self.inputs = Inputs.of(gt, models, count)
        self.protocol = protocol_of(options, self.inputs.own_protocol or otherwise)
        if not shows_metrics:
            check_figures_are_used(options, self.protocol)
        self._given = options
        self.draws_photos = draws_photos
        self.confidence = None if confidence is None else GivenConfidence.of(confidence)
        if self.confidence:
            self.protocol._check_has_scores("a confidence")
        self.keywords = reading_keywords(options)
        self.options = InputOptions.of(self.protocol, self.keywords)
        settings = self.options.settings
        if settings:
            self.protocol._check_has_scores("a settings file")
        if self.confidence is None and settings and settings.confidence is not None:
            self.confidence = GivenConfidence(
                Choice(float(settings.calibrated(settings.confidence)))
            )
        if options.get("protocol") is None:
            self.inputs.check_protocols_agree()

    def score_for(self, metrics: str | Sequence[str | None] | None) -> list[str]:
        """Add to the rules whatever these figures need. By default that is the protocol's headline."""
        listed = metrics if isinstance(metrics, list | tuple) else [metrics]
        typed = [str(name) for name in listed if name is not None] or [self.protocol.headline]
        check_figures_are_used(self._given, self.protocol, *typed)
        known = {metric.name.lower() for metric in summary_of(self.protocol).metrics}
        names = list(map(spelled, typed))
        for name in names:
            kind, _ = split_name(name)
            if kind and name.lower() not in known:
                self.protocol = self.protocol.replace(metrics=[*self.protocol.metrics, kind])
        summary_of(self.protocol)  # which refuses those that the rules cannot give
        self.options = replace(self.options, protocol=self.protocol)
        return list(dict.fromkeys(names))

    def evaluations(self, reading: Protocol | None = None) -> list[Evaluation]:
        """The ground truth is read once, and only if a model needs it. `reading` may ask for more of it."""
        inputs = self.inputs
        files = [model for model in inputs.models if protocol_in(model) is None]
        options = replace(self.options, protocol=reading) if reading else self.options
        loads = load_each(inputs.gt, files, options)
        read = iter(list(loads) if files else [])
        return [self._evaluation(model, read, reading) for model in inputs.models]

    def each(self) -> Iterator[Evaluation]:
        """The same, but a model is read only when its turn comes."""
        inputs = self.inputs
        files = [model for model in inputs.models if protocol_in(model) is None]
        read = load_each(inputs.gt, files, self.options)
        for model in inputs.models:
            yield self._evaluation(model, read, None)

    def evaluation(self) -> Evaluation:
        [only] = self.evaluations()
        return only

    def _evaluation(
        self, model: Any, read: Iterator[Loaded], reading: Protocol | None
    ) -> Evaluation:
        if protocol_in(model) is None:
            loaded = next(read)
            return self._of_shapes(loaded, ReadInput.of(loaded, self.inputs.gt, model))
        if not isinstance(model, Evaluation):
            model = model.evaluated()
        basis = model.basis
        keywords = dict(self.keywords)
        if self.draws_photos:  # then it only says where they are
            keywords.pop("images", None)
        if basis.has_shapes and (keywords or self.protocol != basis.protocol or reading):
            loaded = basis.source.loaded(reading or self.protocol, keywords)
            source = ReadInput(loaded.written, getattr(basis.source, "given", None))
            return self._of_shapes(loaded, source, basis)
        if keywords or self.protocol != basis.protocol:
            return self._of_fewer_flags(model)
        return finished(basis, model.accumulated, model.reading, self.confidence)

    def _of_shapes(
        self, loaded: Loaded, source: Source, earlier: Basis | None = None
    ) -> Evaluation:
        """Match and score, and warn of whatever makes the input look like a mistake."""
        written = loaded.written
        protocol = self.protocol._spec.settled(self.protocol, written.truth)
        matches = find_matches(loaded.truths, loaded.detections, protocol)
        accumulated = Accumulated.of(matches)
        remarks = remarks_on(loaded, matches).followed_by(
            Remarks([], unjudged_line(loaded.unjudged)),
            Remarks(
                [*protocol_signs.of_matches(matches), *suspicions(loaded, matches, accumulated)]
            ),
        )
        basis = Basis(source, protocol, matches, remarks)
        vars(basis)["loaded"] = loaded
        if earlier:
            basis.given = earlier.given
            basis.attributes = earlier.attributes
            basis.slice_by = earlier.slice_by
            basis.group_by = earlier.group_by
        return finished(basis, accumulated, Method.of(written).counted(matches), self.confidence)

    def _of_fewer_flags(self, model: Evaluation) -> Evaluation:
        """Without shapes, the rules can only leave out thresholds or add a metric that needs no more."""
        basis = model.basis
        assert isinstance(basis.source, NoShapes)
        own = basis.protocol._settings()
        asked = self.protocol._settings()
        if all(basis.protocol._position(iou) is not None for iou in self.protocol.iou_thresholds):
            asked["iou_thresholds"] = own["iou_thresholds"]
        if basis.protocol._keeps_overlaps or not self.protocol._keeps_overlaps:
            asked["metrics"] = own["metrics"]
        own["area_ranges"] = own["area_ranges"][: len(asked["area_ranges"])]
        if differing := [*self.keywords, *(rule for rule in own if own[rule] != asked[rule])]:
            raise basis.source.refusal(f"its {differing[0]} cannot be changed")
        matches = basis.matches.narrowed(self.protocol)
        basis = replace(basis, protocol=self.protocol, matches=matches)
        return finished(basis, Accumulated.of(matches), model.reading, self.confidence)


def remarks_on(loaded: Loaded, matches: Matches) -> Remarks:
    """Those that saved matches keep."""
    remarks = loaded.remarks.followed_by()
    note_signs(loaded.truths, loaded.detections, loaded.written.options, matches.protocol, remarks)
    return remarks


def note_signs(
    truths: Truths,
    detections: Detections,
    options: InputOptions,
    protocol: Protocol,
    remarks: Remarks,
) -> None:
    """Those that need no score."""
    for side in truths, detections:
        ignore_rules.note_empty(side, protocol, remarks)
    remarks.warnings += ignore_rules.warnings_on_lists(truths.images, protocol)
    truth_signs.note_all(truths, options, remarks)
    truth_signs.note_padding(detections, truths.classes, remarks)
    remarks.warnings += protocol_signs.warnings(truths, detections, protocol)
    protocol_signs.note_detections(truths, detections, protocol, remarks)
