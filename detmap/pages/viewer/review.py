"""The Labels page: `audit`'s issues, what the reviewer decides of each, and how the score moves."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from detmap.analysis.audit import flag_all, review_list, worth_a_look
from detmap.analysis.audit.boxes import plain_boxes
from detmap.analysis.audit.fixes import Edits
from detmap.analysis.audit.result import Issue
from detmap.analysis.audit.review import issue_rows
from detmap.analysis.audit.review_list import ACCEPT, REJECT, Entry
from detmap.errors import InputError
from detmap.evaluation.evaluation import Evaluation
from detmap.io.load import Loaded
from detmap.io.options import LabelKeywords
from detmap.matching.matcher import find_matches
from detmap.pages.shared import scenes
from detmap.pages.shared.scenes import Source
from detmap.pages.viewer.content import Content
from detmap.pages.viewer.decisions import COLUMNS, Decisions, Key, key_of, usual_file
from detmap.pages.viewer.query import LabelsQuery
from detmap.pages.viewer.suspects import Suspects
from detmap.protocols.metrics import metric_named
from detmap.protocols.standard import COCO
from detmap.scoring.measures import Scope, value_of
from detmap.support import export
from detmap.support.advice import command_line
from detmap.support.run_files import refuse_inputs

_PER_PAGE = 24


class Review:
    def __init__(
        self,
        content: Content,
        truth: Path | None,
        models: Sequence[Path | None],
        options: Mapping[str, Any],
        file: str | os.PathLike[str] | None,
    ) -> None:
        refuse_inputs(file)
        self._content = content
        self._truth = truth
        self._models = models
        self._options = options
        self._file = file and os.path.abspath(file)
        self._written = content.comparison.evaluations[0].basis.loaded.written

    @cached_property
    def _decisions(self) -> Decisions:
        decisions = Decisions(self._file or usual_file(self._written.truths))
        review_list.accepted(decisions.entries(), self._written.truths)  # or it is of other labels
        return decisions

    @cached_property
    def _suspects(self) -> Suspects:
        protocol = self._content.comparison.evaluations[0].basis.protocol
        protocol._check_has_scores("the audit")
        protocol._check_has_boxes("the audit")
        self._content.free_memory()
        truths, models, asked = plain_boxes(self._content.comparison)
        return Suspects(truths, models, worth_a_look(flag_all(truths, models, asked)))

    @cached_property
    def _issues(self) -> list[Issue]:
        records = self._content.comparison.evaluations[0].basis.loaded.every_class[0].every_record()
        return issue_rows(self._suspects.truths, records, self._suspects.listed)

    @cached_property
    def _keys(self) -> list[Key]:
        return list(map(key_of, self._issues))

    def _decided(self) -> list[str | None]:
        rows = self._decisions.by_issue()
        return [(rows[key]["decision"] or None) if key in rows else None for key in self._keys]

    def page(self, query: LabelsQuery, source: Source) -> dict[str, Any]:
        decided = self._decided()
        chosen = [
            at
            for at, issue in enumerate(self._issues)
            if query.kind in (None, issue.kind)
            and query.label in (None, issue["class"], issue.new_class)
            and query.decided in (None, decided[at] or "open")
        ]
        pages = max(-(-len(chosen) // _PER_PAGE), 1)
        number = min(query.page, pages)
        shown = chosen[(number - 1) * _PER_PAGE : number * _PER_PAGE]
        return {
            "tiles": [self._tile(at, source) | {"decision": decided[at]} for at in shown],
            "issues": len(chosen),
            "page": number,
            "pages": pages,
            "kinds": Counter(issue.kind for issue in self._issues),
            "classes": sorted({issue["class"] for issue in self._issues}),
            "progress": _progress(decided),
            "commands": self._commands(),
        }

    def _tile(self, at: int, source: Source) -> dict[str, Any]:
        issue = self._issues[at]
        reason, marks, foremost = self._suspects.drawn(at)
        boxes = np.array([mark["box"] for mark in marks[:foremost]])
        image = int(self._suspects.listed.image[at])
        scene = scenes.backdrop(self._content.photos, image, boxes, source, crop=True)
        fix = issue.fix + (f" to {issue.new_class}" if issue.fix == "change the class" else "")
        words = {"kind": issue.kind, "class": issue["class"], "fix": fix, "reason": reason}
        return (
            scene
            | words
            | {"issue": at, "image": image, "suspicion": issue.suspicion, "marks": marks}
        )

    def decide(self, issue: int, decision: str | None) -> dict[str, int]:
        if issue >= len(self._issues):
            raise InputError(f"there is no issue {issue}.")
        self._decisions.set(self._issues[issue], decision)
        return _progress(self._decided())

    def table(self) -> export.Columns:
        """Every issue, and then any that were decided under other models."""
        earlier = self._decisions.by_issue()
        rows = [
            issue | {"decision": earlier.pop(key, {}).get("decision")}
            for issue, key in zip(self._issues, self._keys, strict=True)
        ]
        return export.of_rows([*rows, *earlier.values()], COLUMNS)

    def effect(self) -> list[dict[str, Any]]:
        """Each model's figure, as the labels are and with the accepted fixes."""
        entries = [entry for entry in self._decisions.entries() if entry.decision == ACCEPT]
        comparison = self._content.comparison
        rows = []
        for name, evaluation in zip(comparison.names, comparison.evaluations, strict=True):
            has_shapes = bool(evaluation.basis.protocol._spec.fields)
            now = _figure(evaluation, []) if has_shapes else evaluation.metrics[evaluation.headline]
            fixed = _figure(evaluation, entries) if entries else now
            metric = "AP of the boxes" if has_shapes else evaluation.headline
            rows.append({"name": name, "metric": metric, "now": now, "fixed": fixed})
        return rows

    def _commands(self) -> list[str]:
        """To write the corrected labels, and to score against them."""
        format = self._written.truth.format
        if self._truth is None or format not in ("coco", "voc", "yolo"):
            return []
        out = "fixed.json" if format == "coco" else "fixed"
        reading = {k: v for k, v in self._options.items() if k in LabelKeywords.__annotations__}
        commands = [command_line(["fix", self._truth, self._decisions.path, "--out", out], reading)]
        copy = f"{out}/{self._truth.name}" if format == "yolo" and self._truth.is_file() else out
        scoring = (command_line(["eval", copy, dt], self._options) for dt in self._models if dt)
        return [*commands, *scoring]


def _progress(decided: list[str | None]) -> dict[str, int]:
    return {
        "accept": decided.count(ACCEPT),
        "reject": decided.count(REJECT),
        "open": decided.count(None),
    }


def _figure(evaluation: Evaluation, accepted: list[Entry]) -> float | None:
    """A fix is a box, so other shapes are scored by their boxes."""
    protocol = COCO if evaluation.basis.protocol._spec.fields else evaluation.basis.protocol
    written = evaluation.basis.loaded.written
    edits = Edits.of(review_list.accepted(accepted, written.truths), len(written.truths))
    detections = replace(written.detections, shapes=None)
    fixed = written._replace(
        truths=replace(edits.applied(written.truths), unlabelled=None), detections=detections
    )
    loaded = Loaded.of(fixed, written.options)
    matches = find_matches(loaded.truths, loaded.detections, protocol)
    scope = Scope.of(metric_named(protocol.headline, protocol), matches)
    return scope and value_of(matches, scope, evaluation.basis.point.choice)
