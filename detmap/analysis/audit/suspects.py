"""The labels that models doubt, and those that they find missing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detmap.analysis.audit import planting
from detmap.analysis.audit.classifier import Classifier
from detmap.analysis.audit.evidence import SAME, Evidence, Witness
from detmap.analysis.audit.flagged import MISPLACED, MISSING, SPURIOUS, WRONG_CLASS, Flagged
from detmap.analysis.audit.label_checks import frames_around
from detmap.analysis.audit.overlaps import Overlaps, highest
from detmap.data import Detections, Truths
from detmap.io.postprocessing import Postprocessing
from detmap.support.dtypes import Array, Floats, Floats2D, Ints

_LABELS_LEARNT_FROM, _MOST_COPIES = 60_000, 20
_FOLDS = 3
_HALF_TRUSTED = 100  # with this many labels, what is learnt weighs as much as the plain rule
_PRIOR = 0.5  # errors are taken to be this common, beside those planted
_CLEAR_SHARE = 0.75
_CLEAR_ODDS = 1


class Doubts(NamedTuple):
    """One model's."""

    odds: Floats2D  # per label: of a wrong class, a misplaced box and a spurious one
    new_label: Ints
    new_box: Floats2D
    missing: Detections  # with their odds as scores


class Lesson(NamedTuple):
    features: Floats2D
    answers: Ints  # 0 for sound
    image: Array


def suspects(truths: Truths, models: Sequence[Detections], seed: int) -> list[Flagged]:
    frames = _frames(truths, models)
    doubts = [_doubts(truths, Witness.of(truths, found, frames), seed) for found in models]
    return [_of_labels(truths, doubts), _of_missing(truths, doubts)]


def _frames(truths: Truths, models: Sequence[Detections]) -> Floats2D:
    """Where an image's size is not known, it is as far as its boxes reach."""
    reach = np.ones((len(truths.images), 2))
    for side in truths, *models:
        for axis in range(2):
            np.maximum.at(reach[:, axis], side.image, side.boxes[:, axis] + side.boxes[:, axis + 2])
    frames = frames_around(truths)
    return np.where(np.isnan(frames), reach, frames)


def _doubts(truths: Truths, witness: Witness, seed: int) -> Doubts:
    evidence, rng = Evidence(truths, witness), np.random.default_rng(seed)
    of_labels, of_missing = evidence.rule_for_labels(), evidence.rule_for_unlabelled()[:, None]
    lessons = _lessons(truths, witness, rng)
    trust = len(truths) / (len(truths) + _HALF_TRUSTED)
    tasks = (
        (of_labels, evidence.of_labels(), truths.image),
        (of_missing, evidence.of_unlabelled(), witness.found.image[evidence.unlabelled]),
    )
    priors = _prior_of_labels, _prior_of_missing
    # A real error is "sound" in every copy. So no image is judged by a network that has seen it.
    fold = rng.permutation(len(truths.images)) % _FOLDS
    for (odds, features, image), lesson, prior in zip(tasks, lessons, priors, strict=True):
        for left_out in range(_FOLDS):
            taught, judged = fold[lesson.image] != left_out, fold[image] == left_out
            answers = lesson.answers[taught]
            if judged.any() and answers.any() and not answers.all():
                network = Classifier.fit(lesson.features[taught], answers, rng)
                learnt = network.log_odds(features[judged])
                learnt += np.log(prior(network, lesson.features[taught & (lesson.answers > 0)]))
                cells = judged, slice(learnt.shape[1])
                odds[cells] = np.exp(trust * learnt) * odds[cells] ** (1 - trust)
    of_labels[:, SPURIOUS] *= evidence.unexplained
    found = witness.found
    new_label = np.append(found.label, -1)[evidence.detection_in(evidence.rival)]
    new_box = np.vstack([found.boxes, np.full(4, np.nan)])[evidence.detection_in(evidence.nearby)]
    missing = replace(found.take(evidence.unlabelled), score=of_missing[:, 0], origin=None)
    return Doubts(of_labels, new_label, new_box, missing)


def _prior_of_labels(network: Classifier, planted: Floats2D) -> float:
    return _PRIOR


def _prior_of_missing(network: Classifier, planted: Floats2D) -> float:
    """The more labels really are missing, the less a planted gap stands out among them.

    So the odds are raised until the clearer of the planted gaps have `_CLEAR_ODDS`.
    """
    clear = np.exp(np.quantile(network.log_odds(planted), _CLEAR_SHARE))
    return max(_PRIOR, float(_CLEAR_ODDS / clear))


def _lessons(truths: Truths, witness: Witness, rng: np.random.Generator) -> list[Lesson]:
    """From copies with planted errors: one for labels, and one for detections with none."""
    if len(truths) > _LABELS_LEARNT_FROM:
        wanted = rng.random(len(truths.images)) < _LABELS_LEARNT_FROM / len(truths)
        wanted[rng.choice(truths.image[~truths.crowd])] = True
        truths, witness = truths.take(wanted[truths.image]), witness.of_images(wanted)
    labels, gaps = [], []
    for _ in range(np.clip(_LABELS_LEARNT_FROM // len(truths), 1, _MOST_COPIES)):
        planted = planting.plant(truths, witness.frames, rng)
        evidence, single = Evidence(planted.truths, witness), ~planted.truths.crowd
        columns = evidence.of_labels(), planted.kind + 1, planted.truths.image
        labels.append([column[single] for column in columns])
        found = witness.found.take(evidence.unlabelled)
        pairs = Overlaps.of(planted.removed, found, SAME, most=4)
        alike = planted.removed.label[pairs.member] == found.label[pairs.found]
        was_removed = highest(pairs.found, alike, len(found)).astype(np.int64)
        gaps.append([evidence.of_unlabelled(), was_removed, found.image])
    return [Lesson(*map(np.concatenate, zip(*own, strict=True))) for own in (labels, gaps)]


def _share(odds: Array) -> Floats:
    return np.asarray(odds / (1 + odds))


def _of_labels(truths: Truths, doubts: list[Doubts]) -> Flagged:
    """The models' mean. The fix comes from the one that is surest of that kind of error."""
    odds, rows = np.array([own.odds for own in doubts]), np.flatnonzero(~truths.crowd)
    shares = (odds / (1 + odds.sum(axis=2, keepdims=True)))[:, rows]
    labels, boxes = np.array([d.new_label for d in doubts]), np.array([d.new_box for d in doubts])
    suspicion = shares.sum(axis=2).mean(axis=0)
    shares[..., WRONG_CLASS] *= labels[:, rows] >= 0  # name only a kind whose fix is known
    shares[..., MISPLACED] *= ~np.isnan(boxes[:, rows, 0])
    kind = shares.mean(axis=0).argmax(axis=1)
    model = shares[:, np.arange(len(rows)), kind].argmax(axis=0)
    new_label = np.where(kind == WRONG_CLASS, labels[model, rows], -1)
    new_box = np.where(kind[:, None] == MISPLACED, boxes[model, rows], np.nan)
    return Flagged.of(truths, rows, kind, suspicion, new_label=new_label, new_box=new_box)


def _of_missing(truths: Truths, doubts: list[Doubts]) -> Flagged:
    """Each place once, with the mean over the models. One that sees nothing there gives 0."""
    columns = (
        [getattr(own.missing, name) for own in doubts]
        for name in ("image", "label", "boxes", "score")
    )
    image, label, boxes, odds = map(np.concatenate, columns)
    every = Detections(image, label, boxes, "xywh", odds)
    best = Postprocessing(SAME, agnostic_nms=True).survivors(every, label, len(truths.images))
    count, none = len(best), np.zeros(len(best), bool)
    places = Truths(
        best.image,
        best.label,
        best.boxes,
        "xywh",
        np.ones(count),
        none,
        none,
        truths.images,
        truths.classes,
    )
    shares = []
    for own in doubts:
        pairs = Overlaps.of(places, own.missing, SAME, most=4)
        shares.append(highest(pairs.member, _share(own.missing.score[pairs.found]), count))
    flagged = Flagged.of(places, np.arange(count), MISSING, np.mean(shares, axis=0))
    return flagged._replace(member=np.full(count, -1))
