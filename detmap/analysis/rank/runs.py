"""Scoring many runs against one ground truth, and keeping little of each."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from detmap.analysis.diff.changes import comparable
from detmap.analysis.rank.result import Leaderboard
from detmap.analysis.rank.standings import Scored, standings
from detmap.data import Id
from detmap.errors import InputError, show
from detmap.evaluation.comparison import Comparison, attributed, model_names
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.extras import groups_of
from detmap.evaluation.inputs import is_matched
from detmap.evaluation.pipeline import Pipeline
from detmap.evaluation.sources import NoShapes
from detmap.protocols.metrics import Metric
from detmap.scoring.measures import resampled_scopes
from detmap.support import parallel
from detmap.support.run_files import note_read
from detmap.support.spelling import natural_key
from detmap.uncertainty.bootstrap import Draws, Series, replicate
from detmap.uncertainty.intervals import Support


class Settings(NamedTuple):
    metric: str | None
    draws: Draws
    group_by: str | None
    attributes: Any
    confidence: Any
    options: Mapping[str, Any]


class Runs:
    """Each run's figure and resamples, on one data set."""

    def __init__(self, first: Evaluation, name: str, draws: Draws) -> None:
        self.protocol = first.protocol
        self.metric: Metric = comparable(name, first.matches)
        self.draws = draws
        self.support = Support.of(first.matches, self.metric.area, draws.groups)
        self.names: list[str] = []
        self.scored: list[Scored] = []
        self._warnings: list[Sequence[str]] = []
        self._deviations: list[Sequence[str]] = []

    def add(self, name: str, evaluation: Evaluation, among: list[Id] | None) -> None:
        scopes = {"": resampled_scopes(evaluation.matches)[self.metric]}
        own = replicate(
            evaluation.matches, scopes, self.draws, among, evaluation.basis.point.choice
        )
        self.note(name, evaluation, own.metrics[""])

    def note(self, name: str, evaluation: Evaluation, resampled: Series) -> None:
        if (value := evaluation.metrics[self.metric.name]) is None:
            raise InputError(
                f"{self.metric.name} is undefined for {name}, as when no object counts towards it.\n"
                "Choose another metric or split."
            )
        self.names.append(name)
        self.scored.append(Scored(value, resampled))
        self._warnings.append(evaluation.basis.warnings)
        self._deviations.append(evaluation.deviations)

    @property
    def warnings(self) -> list[str]:
        of_groups = self.draws.groups.warnings if self.draws.groups else []
        return [*attributed(self.names, self._warnings), *of_groups, *self.support.warnings()]

    @property
    def deviations(self) -> list[str]:
        return attributed(self.names, self._deviations)

    def leaderboard(self) -> Leaderboard:
        kind = self.metric.kind
        rows = standings(self.names, self.scored, kind, self.support.behind(kind))
        remarks = self.deviations, self.warnings
        return Leaderboard(self.protocol, self.metric.name, rows, self.draws.described(), *remarks)


def of_comparison(comparison: Comparison, metric: str, draws: Draws) -> Runs:
    comparison.check_same_objects()
    runs = Runs(comparison.evaluations[0], metric, draws)
    for name, evaluation in _reported(comparison.names, iter(comparison.evaluations)):
        runs.add(name, evaluation, comparison.images.ids)
    return runs


def scored_runs(
    gt: Any, models: Sequence[Any], labels: Sequence[str] | None, settings: Settings
) -> Runs:
    """If every run must have the same images, each is resampled and dropped. Otherwise their matches wait."""
    pipeline = Pipeline(gt, models, settings.options, confidence=settings.confidence)
    [metric] = pipeline.score_for([settings.metric])
    names = model_names([gt, *models] if is_matched(gt) else models, labels)
    are_files = not (any(map(is_matched, [gt, *models])) or pipeline.options.only_detected_images)
    runs = None
    waiting: dict[str, Evaluation] = {}
    for name, evaluation in _reported(names, pipeline.each()):
        if not (are_files and evaluation.basis.loaded.written.truth.lists_every_image):
            source = NoShapes(name, "Evaluate it alone")
            waiting[name] = replace(evaluation, basis=replace(evaluation.basis, source=source))
            continue
        if runs is None:
            groups = groups_of(
                settings.group_by, settings.attributes, [evaluation], evaluation.matches.images
            )
            runs = Runs(evaluation, metric, replace(settings.draws, groups=groups))
        runs.add(name, evaluation, None)
        del evaluation  # before the next is read
    if runs is not None:
        return runs
    comparison = Comparison(waiting)
    first = comparison.evaluations[:1]
    groups = groups_of(settings.group_by, settings.attributes, first, comparison.images)
    return of_comparison(comparison, metric, replace(settings.draws, groups=groups))


def _reported(
    names: Sequence[str], evaluations: Iterator[Evaluation]
) -> Iterator[tuple[str, Evaluation]]:
    report = parallel.progress.get()
    for number, name in enumerate(names, start=1):
        token = parallel.progress.set(None)  # one bar for all the runs
        try:
            yield name, next(evaluations)
        finally:
            parallel.progress.reset(token)
        if report:
            report("ranking", number / len(names))


def listed(given: Sequence[Any]) -> tuple[list[Any], list[str] | None]:
    """Open any list, dict or pattern of runs. A dict gives their names too."""
    sources: list[Any] = []
    names = None
    for own in given:
        members = list(own.values()) if isinstance(own, Mapping) else own
        is_several = isinstance(members, list | tuple) and members and all(map(_is_run, members))
        if is_several and isinstance(own, Mapping):
            names = list(map(str, own))
        sources += [
            path for member in (members if is_several else [own]) for path in _matching(member)
        ]
    note_read(*(own for own in sources if isinstance(own, str | os.PathLike)))
    return sources, names


def _is_run(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or is_matched(source)


def _matching(source: Any) -> list[Any]:
    """In the order that people count in, so that epoch 10 follows epoch 9."""
    is_path = isinstance(source, str | os.PathLike)
    if not is_path or os.path.lexists(source) or not glob.has_magic(pattern := os.fspath(source)):
        return [source]
    if not (paths := sorted(glob.glob(pattern, recursive=True), key=natural_key)):
        raise InputError(f"no file matches {show(pattern)}.\nCheck the pattern.")
    return paths
