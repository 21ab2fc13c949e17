"""The options that the functions and the commands share. Each keyword is a flag, with `_` for `-`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from detmap.errors import InputError, show
from detmap.io.options import InputKeywords, PathLike
from detmap.protocols import Protocol
from detmap.protocols.kinds import split_name
from detmap.protocols.metrics import summary_of
from detmap.protocols.standard import UNRANKED, choose_protocol


class ReadingOptions(InputKeywords, total=False):
    threads: int | None


class ShapeOptions(ReadingOptions, total=False):
    geometry: str | None
    sigmas: Sequence[float] | None


class Options(ShapeOptions, total=False):
    protocol: PathLike | Protocol | None
    rule: str | Sequence[str] | Mapping[str, Any] | None
    no_scores: bool | None
    radius: float | None
    max_detections: int | Sequence[int] | None
    class_agnostic: bool | None
    metrics: str | Sequence[str] | None
    ignore: str | Sequence[str] | None
    subset: str | Sequence[str] | None


class ScoringOptions(Options, total=False):
    """For the functions that score at all of a protocol's IoU thresholds."""

    iou: float | Sequence[float] | None


RULE_OPTIONS = [
    name for name in ScoringOptions.__annotations__ if name not in ReadingOptions.__annotations__
]
_RULE_OF = {"iou": "iou_thresholds"}


def protocol_of(options: Mapping[str, Any], own: Protocol | None = None) -> Protocol:
    """The rules that some options ask for. What they leave open is as in `own`, or else as in COCO."""
    given = {name: options[name] for name in RULE_OPTIONS if options.get(name) is not None}
    geometry = given.get("geometry")
    sigmas = given.get("sigmas")
    if own is not None:
        if not given:
            return own
        geometry = geometry or own.geometry
        sigmas = own.sigmas if sigmas is None and geometry == own.geometry else sigmas
    protocol = choose_protocol(given.get("protocol", own or "coco"), geometry=geometry)

    rules = _rules_in(given.get("rule", {}))
    for name in given.keys() - {"metrics", "ignore"}:
        if _RULE_OF.get(name, name) in rules:
            raise InputError(f"{name} is given twice, once as a rule.\nLeave one out.")
    rules |= {
        name: given[name] for name in ("no_scores", "radius") if given.get(name, False) is not False
    }
    if subsets := given.get("subset"):
        added = [subsets] if isinstance(subsets, str | Mapping) else list(subsets)
        earlier = protocol.replace(subsets=rules.get("subsets", protocol.subsets)).subsets
        rules["subsets"] = [*earlier, *added]
    protocol = choose_protocol(
        protocol.replace(**rules),
        given.get("iou"),
        given.get("max_detections"),
        given.get("class_agnostic"),
        sigmas=sigmas,
        metrics=given.get("metrics"),
        ignore=given.get("ignore"),
    )
    for name in UNRANKED.keys() & {*given, *rules}:
        protocol._check_has_scores(name)
    if "metrics" in given:
        summary_of(protocol)  # which refuses those that the rules cannot give
    return protocol


def check_figures_are_used(options: Mapping[str, Any], protocol: Protocol, *figures: str) -> None:
    """`metrics` and `subset` add figures. Refuse them where only these are given, or none."""
    kinds = {split_name(figure)[0] for figure in figures}
    parts = {split_name(figure)[1].lower() for figure in figures}
    if options.get("metrics"):
        added = protocol.replace(metrics=options["metrics"]).metrics
        if unused := [name for name in added if name not in kinds]:
            raise InputError(
                f"{unused[0]} would not be shown here.\nLeave out --metrics, or get it from detmap eval."
            )
    if subsets := options.get("subset"):
        count = 1 if isinstance(subsets, str | Mapping) else len(subsets)
        names = [subset.name for subset in protocol.subsets[-count:]]
        if unused := [
            own for own in names if own != protocol.main_subset and own.lower() not in parts
        ]:
            raise InputError(
                f"the subset {unused[0]} would not be shown here.\nTo score it alone, add "
                f"--rule main_subset={unused[0]}."
            )


def _rules_in(given: Any) -> dict[str, Any]:
    """From a dict, or from texts such as `crowds=dropped`, whose value is JSON or else text."""
    if isinstance(given, Mapping):
        return dict(given)
    rules: dict[str, Any] = {}
    for text in given if isinstance(given, list | tuple) else [given]:
        if not (isinstance(text, str) and "=" in text):
            raise InputError(f"rule is {show(text)}. Give a rule and its value: crowds=dropped.")
        name, _, written = text.partition("=")
        name = name.strip().replace("-", "_")
        try:
            value = json.loads(written)
        except (ValueError, RecursionError):
            value = written
        if rules.setdefault(name, value) != value:
            raise InputError(f"the rule {name} is given two values.\nLeave one out.")
    return rules
