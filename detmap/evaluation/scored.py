"""From matches to an `Evaluation`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from detmap.data import Remarks
from detmap.diagnostics import protocol_signs
from detmap.diagnostics.signs import of_missing_shards, without_boxes
from detmap.evaluation.basis import Basis
from detmap.evaluation.confidence import GivenConfidence
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.sources import FedBatches, NoShapes, Source
from detmap.io.join.classes import unjudged_line
from detmap.matching.matches import Matches
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.measures import with_figures
from detmap.scoring.reading import Method, Reading, SideReading
from detmap.scoring.summarize import summarise
from detmap.support.parallel import thread_count

if TYPE_CHECKING:
    from detmap.streaming.shards import Shard
    from detmap.streaming.stream import Stream

Warnings = Callable[[Matches, Accumulated], Iterable[str]]


def finished(
    basis: Basis,
    accumulated: Accumulated,
    reading: Reading | None,
    confidence: GivenConfidence | None,
) -> Evaluation:
    """Add the operating point."""
    if confidence:
        basis.protocol._check_has_scores("a confidence")
        doubts = tuple(confidence.warnings(basis.matches))
        basis = basis.changed(given=confidence.choice, doubts_of_given=doubts)
    remarks = basis.remarks.followed_by(Remarks(list(basis.doubts_of_given)))
    point = basis.point
    accumulated = with_figures(accumulated, basis.matches, point.choice)
    result = summarise(
        accumulated, point.operating_point(), point.class_rates, remarks, basis.matches, reading
    )
    basis.warnings = tuple(result.warnings)
    basis.threads = basis.threads or thread_count()
    return Evaluation(**vars(result), basis=basis)


def of_stream(stream: Stream, confidence: GivenConfidence | None = None) -> Evaluation:
    from detmap.streaming.known_truth import never_fed

    whole = stream.whole()
    whole.remarks.warnings += never_fed(int((~whole.fed).sum()), len(whole.fed))
    source: Source = NoShapes("the Evaluator", "Make it with keep_shapes=True")
    if stream.kept and whole.fed.any() and stream.kept.batches:
        source = FedBatches(stream.kept.copy(), stream.known, stream.options)
    elif stream.kept:
        source = NoShapes("an Evaluator that has not been fed", "Call update() first")
    method = stream.method(identified=whole.identified)
    return _of_flags(whole, source, method, confidence, stream.sample.warnings)


def of_shard(shard: Shard, name: str, confidence: GivenConfidence | None = None) -> Evaluation:
    def warnings(matches: Matches, accumulated: Accumulated) -> list[str]:
        return without_boxes(accumulated) + ([] if shard.fed.all() else of_missing_shards(matches))

    side = SideReading.of("matches", None)
    method = Method(side, side, "id" if shard.identified else "place", "id")
    source = NoShapes(name, "Give the files that it was made from")
    return _of_flags(shard, source, method, confidence, warnings)


def of_cluster(shard: Shard, method: Method, confidence: GivenConfidence | None) -> Evaluation:
    source = NoShapes("a result from a cluster", "Score in one process")
    return _of_flags(shard, source, method, confidence, lambda _, totals: without_boxes(totals))


def _of_flags(
    shard: Shard,
    source: Source,
    method: Method,
    confidence: GivenConfidence | None,
    warnings: Warnings,
) -> Evaluation:
    every = replace(shard.matches).within_class_limit()  # the copy takes the caches
    matches = every.of_classes(every.classes.judged) if every.classes.unlisted else every
    accumulated = Accumulated.of(matches)
    later = Remarks(
        [*protocol_signs.of_matches(matches), *warnings(matches, accumulated)],
        unjudged_line(len(every.score) - len(matches.score)),
    )
    basis = Basis(
        source, matches.protocol, matches, shard.remarks.followed_by(later), is_aligned=False
    )
    return finished(basis, accumulated, method.counted(matches), confidence)
