"""`tune`: the NMS, the limit per image and the confidence to deploy with."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from detmap.analysis.thresholds.goals import Goal
from detmap.analysis.tuning.calibration import calibration_of
from detmap.analysis.tuning.objectives import AtConfidence, ByAp, Objective, Trial
from detmap.analysis.tuning.result import GAIN, NOTHING, Settings, SurfacePoint, Tuning
from detmap.analysis.tuning.search import FOLDS, UNCHANGED, Search, best, folds_of, of_earlier_nms
from detmap.diagnostics.signs import of_high_cut
from detmap.errors import InputError, counted
from detmap.evaluation.entry import entry_point
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.extras import check_grouping, groups_of
from detmap.evaluation.options import (
    ScoringOptions,
    check_figures_are_used,
)
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.pipeline import Pipeline
from detmap.io.options import Unpack
from detmap.io.postprocessing import Postprocessing
from detmap.matching.matches import Matches, operating_threshold
from detmap.scoring.measures import resampled_scopes
from detmap.scoring.operating_point import Choice
from detmap.scoring.targets import Targets
from detmap.support.checks import check_choice
from detmap.uncertainty.bootstrap import Draws
from detmap.uncertainty.groups import units_of
from detmap.uncertainty.intervals import Estimate, Support

__all__ = ["Tuning", "tune"]

LEAST_GAIN = 0.002  # a smaller one is not worth changing a deployment for, however sure it is


@entry_point(ScoringOptions)
def tune(
    gt: Any,
    dt: Any = None,
    *,
    metric: str | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_fp_per_image: float | None = None,
    beta: float | None = None,
    calibrate: bool = False,
    bootstrap: int = 1000,
    seed: int = 0,
    group_by: str | None = None,
    attributes: Any = None,
    **options: Unpack[ScoringOptions],
) -> Tuning:
    """Search the NMS, the limit per image and the confidence, and check the gain on unseen images.

    Parameters
    ----------
    gt, dt
        As for `evaluate`. The detections should have had loose NMS, or none.
    metric
        What to raise: "F1", or any of the result's APs. By default it is what the targets leave
        free, or with no targets AP.
    min_precision, min_recall, max_fp_per_image, beta
        As for `threshold`.
    calibrate
        Put the calibration of the scores in the settings. It is fitted and measured in any case.
    bootstrap, seed
        How often the images are resampled, and the seed for that and for the folds.
    group_by, attributes
        Keep images together in groups, such as videos: an image attribute, or "folder".
        `attributes` is a table of them.
    **options
        As for `evaluate`.

    Returns
    -------
    Tuning
        Pass it, or the file that it saves, to any function as `settings`.

    Examples
    --------
    >>> gt = [{"image_id": n, "category_id": 1, "bbox": [10, 10, 50, 50]} for n in range(20)]
    >>> twice = [box | {"score": 0.04 * box["image_id"] + n / 100} for box in gt for n in (0, 1)]
    >>> tuning = tune(gt, twice)
    >>> tuning.verdict, tuning.settings.max_per_image
    ('gain', 1)
    """
    goal = Goal(Targets(min_precision, min_recall, max_fp_per_image), beta, None)
    check_grouping(group_by, attributes)
    draws = Draws(bootstrap, seed)
    pipeline = Pipeline(gt, [dt], options, count=1)
    pipeline.protocol._check_has_scores("tune")
    pipeline.protocol._check_has_boxes("tune")
    check_figures_are_used(options, pipeline.protocol, str(metric or "AP"))
    evaluation = pipeline.evaluation()
    groups = groups_of(group_by, attributes, [evaluation], evaluation.basis.matches.images)
    return _tuned(evaluation, metric, goal, replace(draws, groups=groups), calibrate=calibrate)


def _tuned(
    evaluation: Evaluation, metric: str | None, goal: Goal, draws: Draws, *, calibrate: bool
) -> Tuning:
    basis = evaluation.basis
    if basis.loaded.written.options.settings:
        raise InputError("tune starts from the model's own output.\nLeave out --settings.")
    matches = basis.matches
    support = _checked_support(matches, draws)
    objective = _objective(metric, goal, matches)
    goal = objective.goal if isinstance(objective, AtConfidence) else goal
    fold = folds_of(*units_of(matches.images.ids, draws.groups), draws.seed)
    search = Search(basis.loaded, matches.protocol, objective, fold)
    trials, removed = search.run()

    baseline, tuned, interval = _held_out(search, trials, draws, support)
    chosen, _ = best(trials, FOLDS)
    holds = interval is not None and interval[0] > 0 and tuned - baseline >= LEAST_GAIN
    chosen = chosen if holds else UNCHANGED
    return Tuning(
        protocol=evaluation.protocol,
        metric=objective.name,
        baseline=baseline,
        tuned=tuned,
        gain=tuned - baseline,
        interval=interval,
        verdict=NOTHING if chosen == UNCHANGED else GAIN,
        **_deployed(search, chosen, goal, calibrate),
        surface=[_surface_point(settings, own[FOLDS]) for settings, own in trials.items()],
        bootstrap=draws.described(),
        deviations=evaluation.deviations,
        warnings=[
            *basis.warnings,
            *(draws.groups.warnings if draws.groups else []),
            *of_high_cut(matches.score),
            *of_earlier_nms(removed),
        ],
    )


def _checked_support(matches: Matches, draws: Draws) -> Support:
    support = Support.of(matches, groups=draws.groups)
    if support.images < FOLDS:
        raise InputError(
            f"the objects are in only {counted(support.images, support.unit)}, which is too few "
            f"to leave some out of the search.\nGive at least {FOLDS}"
            + (", or pass --group-by none." if draws.groups else ".")
        )
    if not len(matches.score):
        raise InputError("there are no detections, so there is nothing to tune.\nCheck that file.")
    return support


def _objective(name: str | None, goal: Goal, matches: Matches) -> Objective:
    if name is None and (goal.targets.given() or goal.beta is not None):
        return AtConfidence(goal)
    known: dict[str, Objective] = {
        metric.name: ByAp(metric, scope)
        for metric, scope in resampled_scopes(matches).items()
        if metric.kind == "AP" and matches.objects[metric.area].any()
    }
    known["F1"] = AtConfidence(replace(goal, beta=goal.beta or 1) if goal.targets.given() else goal)
    name = {own.lower(): own for own in known}.get(str(name or "AP").lower(), str(name))
    check_choice(name, known, "metric")
    return known[name]


def _held_out(
    search: Search, trials: dict[Postprocessing, list[Trial]], draws: Draws, support: Support
) -> tuple[float, float, list[float] | None]:
    """The figure before and after, and the interval of the gain, with no image choosing for itself."""
    unchanged = [(UNCHANGED, trial) for trial in trials[UNCHANGED][:FOLDS]]
    chosen = [best(trials, fold) for fold in range(FOLDS)]
    objective = search.objective
    before = search.held_out(unchanged)
    baseline = objective.value(*before)
    if chosen == unchanged:
        return baseline, baseline, [0.0, 0.0]
    after = search.held_out(chosen)
    tuned = objective.value(*after)
    gains = objective.resampled(*after, draws) - objective.resampled(*before, draws)
    estimate = Estimate.of(tuned - baseline, gains, support.images)
    return baseline, tuned, estimate.interval(-1) if estimate else None


def _deployed(
    search: Search, chosen: Postprocessing, goal: Goal, calibrate: bool
) -> dict[str, Any]:
    """The confidence and the calibration that go with these settings."""
    matches = search.matches(chosen)
    images, detections = np.ones(len(matches.images), bool), np.ones(len(matches.score), bool)
    [[trial]] = AtConfidence(goal).trials(matches, [detections], [images])
    if not math.isfinite(trial.confidence):
        raise InputError(
            "no detection found an object, so there is nothing to tune.\nRun detmap eval to see why."
        )
    choice = Choice(trial.confidence, str(goal))
    point = Outcomes(matches, operating_threshold(matches.protocol), choice).operating_point()
    calibration = calibration_of(matches, search.fold, trial.confidence)
    settings = Settings(chosen._asdict(), confidence=trial.confidence)
    if calibrate and calibration:
        settings["calibration"] = calibration.points
    return {
        "settings": settings,
        "targets": goal.targets.given(),
        "met": not trial.shortfall,
        "operating_point": point,
        "calibration": calibration,
    }


def _surface_point(settings: Postprocessing, trial: Trial) -> SurfacePoint:
    return SurfacePoint(
        nms_iou=settings.nms_iou,
        agnostic_nms=settings.agnostic_nms,
        max_per_image=settings.max_per_image,
        value=None if trial.shortfall else trial.value,
    )
