"""Conditions on objects, detections and images, such as `height < 20 or occluded`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from detmap.errors import InputError, show

MAX_LENGTH = 4000
MAX_SUBSETS = 32
IMAGE = "image."  # before the name of an image's field
_OUTSIDE_QUOTES = r'(?=(?:[^"]*"[^"]*")*[^"]*$)'
_TERM = re.compile(
    r"(not\s+)?([^\W\d][\w.-]*)(\??)\s*(?:(<=|>=|==|!=|<|>|=)\s*([^\s<>=!].*))?", re.I
)


class Term(NamedTuple):
    field: str
    optional: bool  # it is no error if nothing has the field
    negated: bool
    operator: str  # empty to ask if the field is set
    value: str

    @property
    def number(self) -> float:
        try:
            return float(self.value)
        except ValueError:
            return math.nan


class Subset(NamedTuple):
    """A named part of the data. What does not meet its conditions is ignored."""

    name: str
    objects: str | None = None
    detections: str | None = None
    images: str | None = None


@lru_cache
def parse(text: str) -> tuple[tuple[Term, ...], ...]:
    """The alternatives, each with the terms that must all hold."""

    def split(part: str, word: str) -> list[str]:
        return re.split(rf"\s+{word}\s+{_OUTSIDE_QUOTES}", part.strip(), flags=re.I)

    if len(text) > MAX_LENGTH:
        raise InputError(
            f"a condition is longer than {MAX_LENGTH:,} characters, the limit. Shorten it."
        )
    return tuple(tuple(map(_term, split(part, "and"))) for part in split(text, "or"))


def _term(text: str) -> Term:
    found = _TERM.fullmatch(text)
    if found is None:
        raise InputError(
            f"{show(text)} is not a condition.\n"
            "Give a field, or a field, a sign and a value, as in: occluded or height < 20."
        )
    negated, field, optional, operator, value = (part or "" for part in found.groups())
    if "<" in operator or ">" in operator:
        value = value.removesuffix("px").strip()
    term = Term(
        field, bool(optional), bool(negated), operator.replace("==", "="), value.strip("\"'")
    )
    if ("<" in operator or ">" in operator) and math.isnan(term.number):
        raise InputError(
            f"{show(text)} compares with {show(value)}.\nGive a number, as in height < 20."
        )
    return term


def checked(given: Any, rule: str) -> str | None:
    """One text for a condition, or for a list of which any may hold."""
    parts = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    parts = [part for part in parts if part is not None and part != ""]
    if not all(isinstance(part, str) for part in parts):
        raise InputError(
            f"{rule} is {show(given)}. Give a condition as text, such as 'height < 20'."
        )
    text = " or ".join(part.strip() for part in parts)
    return text if text and parse(text) else None


def fields_in(*conditions: str | None) -> set[str]:
    return {term.field for text in conditions if text for terms in parse(text) for term in terms}


def subsets_of(given: Any) -> tuple[Subset, ...]:
    subsets = tuple(map(_subset, [given] if isinstance(given, str | dict) else given))
    if len({subset.name for subset in subsets}) < len(subsets) or len(subsets) > MAX_SUBSETS:
        raise InputError(f"give up to {MAX_SUBSETS} subsets, each with its own name.")
    return subsets


def _subset(given: Any) -> Subset:
    """From its fields, or from `NAME: CONDITION`."""
    if isinstance(given, str) and ":" in given:
        name, _, text = map(str.strip, given.partition(":"))
        of_images = all(field.startswith(IMAGE) for field in fields_in(text))
        given = {"name": name, "images" if of_images else "objects": text}
    try:
        name, *conditions = Subset(**given) if isinstance(given, dict) else Subset(*given)
    except TypeError:
        name, conditions = "", []
    if isinstance(given, str) or not (isinstance(name, str) and re.fullmatch(r"[\w-]+", name)):
        raise InputError(
            f"subset {show(given)} is not usable.\n"
            "Give a name of one word and a condition, as in 'tall: height >= 50'."
        )
    subset = Subset(name, *(checked(text, f"subset {name}") for text in conditions))
    if not all(field.startswith(IMAGE) for field in fields_in(subset.images)):
        raise InputError(
            f"subset {name} chooses images by {show(subset.images)}.\nStart each field with {IMAGE}"
        )
    return subset
