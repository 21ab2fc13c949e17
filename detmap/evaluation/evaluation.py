"""`Evaluation`: a `Result` that keeps its input, and answers the next question."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import Any

import detmap  # its names are imported when first used, so an analysis costs nothing until then
from detmap.evaluation.basis import Basis
from detmap.evaluation.confidence import GivenConfidence
from detmap.evaluation.entry import delivered, entry_point
from detmap.evaluation.options import Options, ReadingOptions, ShapeOptions
from detmap.evaluation.outcomes import Outcomes
from detmap.io.options import Unpack
from detmap.protocols import Protocol
from detmap.scoring.result import Result


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """A `Result` that keeps its input. Each method takes the keywords of the function that it names.

    What is not given is as it was in the evaluation: the rules, the confidence, the IoU, and
    the images' attributes and groups.
    """

    _INTERNAL = (*Result._INTERNAL, "basis")

    basis: Basis = field(kw_only=True)

    @entry_point()
    def outcomes(self, confidence: Any = None, iou: float | None = None) -> Outcomes:
        """What became of each detection and each object.

        Parameters
        ----------
        confidence
            A number, or a choice from `threshold` or its file. By default it is the evaluation's
            own, or at another IoU the best F1's.
        iou
            The overlap that makes a true positive. By default it is the operating point's.
        """
        if confidence is None:
            return self.basis.outcomes(None, iou)
        self.basis.protocol._check_has_scores("a confidence")
        given = GivenConfidence.of(confidence)
        given.check_iou(iou)
        delivered(list(given.warnings(self.basis.matches)))
        return self.basis.outcomes(given.choice, iou)

    def errors(
        self,
        *,
        iou: float | None = None,
        confidence: Any = None,
        top: int = 10,
        **options: Unpack[Options],
    ) -> detmap.ErrorAnalysis:
        """What costs the most AP, and where to look: `find_errors`."""
        return detmap.find_errors(self, iou=iou, confidence=confidence, top=top, **options)

    def threshold(
        self,
        *,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fp_per_image: float | None = None,
        **options: Any,
    ) -> detmap.ThresholdChoice:
        """The confidence threshold to deploy at: `threshold`."""
        return detmap.threshold(
            self,
            min_precision=min_precision,
            min_recall=min_recall,
            max_fp_per_image=max_fp_per_image,
            **options,
        )

    def tune(self, *, metric: str | None = None, **options: Any) -> detmap.Tuning:
        """The NMS, the limit per image and the confidence to deploy with: `tune`."""
        return detmap.tune(self, metric=metric, **options)

    def audit(
        self, *, top: int = 10, seed: int = 0, **options: Unpack[ReadingOptions]
    ) -> detmap.Audit:
        """The labels that are most likely wrong: `audit`."""
        return detmap.audit(self, top=top, seed=seed, **options)

    def explain(
        self,
        *,
        from_protocol: str | Protocol | None = None,
        to_protocol: str | Protocol = "ultralytics",
        **options: Unpack[ShapeOptions],
    ) -> detmap.Explanation:
        """Why another protocol gives another AP: `explain`."""
        return detmap.explain(self, from_protocol=from_protocol, to_protocol=to_protocol, **options)

    def report(self, out: str | os.PathLike[str], **options: Any) -> list[str]:
        """Write one HTML file, and return its findings: `report`."""
        return detmap.report(self, out=out, **options)

    def view(self, *, port: int = 0, **options: Any) -> detmap.Viewer:
        """Start the viewer: `view`. Give the photos as `images`."""
        return detmap.view(self, port=port, **options)

    def _storable(self) -> Evaluation:
        return replace(self, basis=self.basis.storable())
