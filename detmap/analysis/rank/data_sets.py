"""Runs on several data sets, from a YAML file. docs/ranking.md gives its format."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from detmap.analysis.rank.result import DataSetRow, Leaderboard
from detmap.analysis.rank.runs import Runs, Settings, scored_runs
from detmap.analysis.rank.standings import Scored, standings
from detmap.errors import InputError, show
from detmap.evaluation.options import ScoringOptions
from detmap.protocols.files import parsed, place_of
from detmap.support.run_files import note_read
from detmap.uncertainty.bootstrap import Series

_OF_RANK = "metric", "group_by", "attributes", "confidence"
_PATHS = (
    "protocol",
    "names",
    "images",
    "class_map",
    "image_ids",
    "image_labels",
    "hierarchy",
    "settings",
    "attributes",
    "confidence",
)


class _Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _DataSet(_Checked):
    gt: str
    runs: dict[str, str | None] = Field(min_length=1)
    protocol: str | None = None
    options: dict[Literal[(*ScoringOptions.__annotations__, *_OF_RANK)], Any] = {}  # type: ignore[valid-type]


class _File(_Checked):
    data_sets: dict[str, _DataSet] = Field(min_length=1)


def ranked_on_all(path: Path, settings: Settings) -> Leaderboard:
    listing = _read(path).data_sets
    names = list(dict.fromkeys(name for own in listing.values() for name in own.runs))
    warnings = []
    by_set: dict[str, Runs] = {}
    for number, (set_name, own) in enumerate(listing.items()):
        paths = {name: path.parent / run for name, run in own.runs.items() if run is not None}
        present = {name: run for name, run in paths.items() if run.exists()}
        if not present:
            raise InputError(
                f"{path}: no run of the data set {show(set_name)} has a file.\n"
                "Give each path from the folder of that YAML file."
            )
        for name in (name for name in names if name not in present):
            cause = f"{paths[name]} does not exist" if name in paths else "none is listed"
            warnings.append(f"{name} has no run on {set_name} ({cause}), so it has no mean.")
        note_read(path.parent / own.gt, *present.values())
        try:
            chosen = _settings_for(own, path.parent, settings, number)
            by_set[set_name] = scored_runs(
                path.parent / own.gt, [*present.values()], [*present], chosen
            )
        except InputError as error:
            raise InputError(f"{path}, data set {show(set_name)}: {error}") from error
    return _leaderboard(names, by_set, settings, warnings)


def _read(path: Path) -> _File:
    try:
        return _File.model_validate(parsed(path, "the list of data sets"))
    except ValidationError as error:
        raise InputError(
            f"{path}: {place_of(error)} is not right. {error.errors()[0]['msg']}.\nGive data_sets, each "
            "with its gt and runs, as docs/ranking.md shows; or give the ground truth and then the runs."
        ) from error


def _settings_for(own: _DataSet, folder: Path, settings: Settings, number: int) -> Settings:
    """Each data set has its own seed, since their images are drawn apart."""
    given: dict[str, Any] = own.options | ({"protocol": own.protocol} if own.protocol else {})
    for name in given.keys() & _PATHS:
        is_path = isinstance(value := given[name], str) and ("." in value or name == "images")
        if is_path and (folder / value).exists():
            given[name] = folder / value
            note_read(given[name])
    of_rank = {name: given.pop(name) for name in _OF_RANK if name in given}
    draws = replace(settings.draws, seed=settings.draws.seed + number)
    return settings._replace(options={**settings.options, **given}, draws=draws, **of_rank)


def _leaderboard(
    names: list[str], by_set: dict[str, Runs], settings: Settings, warnings: list[str]
) -> Leaderboard:
    every = list(by_set.values())
    metrics = list(dict.fromkeys(runs.metric.name for runs in every))
    kind, *others = {runs.metric.kind for runs in every}
    if others:
        raise InputError(
            f"the data sets are scored by {' and '.join(metrics)}, which have no mean.\n"
            "Name one with --metric."
        )
    figures = [dict(zip(runs.names, runs.scored, strict=True)) for runs in every]
    means = [_mean([own.get(name) for own in figures]) for name in names]
    images = min(runs.support.behind(kind) for runs in every)
    rows = standings(names, means, kind, (images - 1) * len(every) + 1)
    for row in rows:
        values = (scored.value if (scored := own.get(row.name)) else None for own in figures)
        row["data_sets"] = dict(zip(by_set, values, strict=True))

    def on_each(remarks: str) -> list[str]:
        return [
            f"on {name}, {own}" for name, runs in by_set.items() for own in getattr(runs, remarks)
        ]

    described = [
        DataSetRow(
            name=name,
            protocol=own.protocol,
            metric=own.metric.name,
            bootstrap=own.draws.described(),
        )
        for name, own in by_set.items()
    ]
    protocols = ", ".join(dict.fromkeys(runs.protocol for runs in every))
    remarks = on_each("deviations"), [*warnings, *on_each("warnings")]
    return Leaderboard(
        protocols, ", ".join(metrics), rows, settings.draws.described(), *remarks, described
    )


def _mean(parts: Sequence[Scored | None]) -> Scored | None:
    if len(given := [part for part in parts if part]) < len(parts):
        return None
    return Scored(
        math.fsum(part.value for part in given) / len(given),
        Series.mean([p.resampled for p in given]),
    )
