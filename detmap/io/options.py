"""What a user may say about the input. docs/formats.md explains each option."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from detmap.errors import InputError, show
from detmap.geometry.boxes import BOX_FORMATS, BoxFormat
from detmap.io import formats
from detmap.protocols import Protocol
from detmap.protocols.standard import COCO
from detmap.support.advice import keywords_in, with_keywords
from detmap.support.checks import check_choice
from detmap.support.scalars import plain

if TYPE_CHECKING:
    from detmap.io.postprocessing import Postprocessing

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack

PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = PathLike | Sequence[str] | Mapping[int, str]
ClassMap: TypeAlias = PathLike | int | Mapping[Any, Any]
_TEXT = str, os.PathLike
_KINDS: dict[str, Any] = {"images": _TEXT, "split": _TEXT, "hierarchy": (*_TEXT, Mapping)}


class LabelKeywords(TypedDict, total=False):
    """For the functions that read only ground truth."""

    gt_format: str | None
    gt_box_format: BoxFormat | None
    gt_normalized: bool
    images: PathLike | None
    split: str | None
    names: Names | None
    skip_invalid: bool


class EvaluatorKeywords(TypedDict, total=False):
    gt_format: str | None
    gt_box_format: BoxFormat | None
    gt_normalized: bool
    images: PathLike | None
    split: str | None
    image_labels: Any
    hierarchy: PathLike | Mapping[str, Any] | None
    class_map: ClassMap | None
    merge_classes: str | Sequence[str] | Mapping[str, Any] | None
    count_unknown_classes: bool
    skip_invalid: bool


class InputKeywords(EvaluatorKeywords, total=False):
    dt_format: str | None
    box_format: BoxFormat | None
    normalized: bool
    names: Names | None
    only_detected_images: bool
    classes: Iterable[int | str] | int | str | None
    image_ids: Iterable[int | str] | int | PathLike | None
    settings: Any


@dataclass(kw_only=True, eq=False, repr=False)
class InputOptions:
    """The keywords above, checked."""

    gt_format: str | None = None
    dt_format: str | None = None
    box_format: BoxFormat | None = None
    gt_box_format: BoxFormat | None = None
    normalized: bool = False
    gt_normalized: bool = False
    names: Names | None = None
    images: PathLike | None = None
    split: str | None = None
    class_map: ClassMap | None = None
    merge_classes: dict[str, list[Any]] | None = None
    count_unknown_classes: bool = False
    skip_invalid: bool = False
    only_detected_images: bool = False
    classes: list[Any] | None = None
    image_ids: list[Any] | None = None
    settings: Postprocessing | None = None
    image_labels: Any = None
    hierarchy: PathLike | Mapping[str, Any] | None = None

    protocol: Protocol = COCO  # its geometry and a few of its rules decide what is read
    offered: frozenset[str] | None = None  # the caller's own keywords, if it lacks some of these

    @classmethod
    def of(
        cls, protocol: Protocol, keywords: Mapping[str, Any], offered: frozenset[str] | None = None
    ) -> InputOptions:
        return cls(offered=offered).changed(protocol, keywords)

    def changed(self, protocol: Protocol, keywords: Mapping[str, Any]) -> InputOptions:
        given = {
            name: _checked(name, value, no_scores=protocol.no_scores)
            for name, value in keywords.items()
            if value is not None
        }
        return replace(self, protocol=protocol, **given)

    def advice(self, flags: str, otherwise: str = "") -> str:
        """Some flags as the caller would write them, or `otherwise` if it has no such option."""
        if self.offered is None:
            return flags
        return with_keywords(flags) if keywords_in(flags) <= self.offered else otherwise

    @cached_property
    def categories(self) -> list[dict[str, Any]] | None:
        """`names` as COCO lists its classes."""
        if self.names is None:
            return None
        from detmap.io.names import read_categories

        return read_categories(self.names)


def _checked(name: str, value: Any, *, no_scores: bool) -> Any:
    if name in ("gt_format", "dt_format"):
        value = formats.ALIASES.get(str(value).lower(), str(value).lower())
        roles = (
            ["annotation"] if name == "gt_format" else ["detection", *["annotation"] * no_scores]
        )
        check_choice(value, dict.fromkeys(own for r in roles for own in formats.names_for(r)), name)
    elif name in ("box_format", "gt_box_format"):
        check_choice(value, BOX_FORMATS, name)
    elif name == "merge_classes":
        from detmap.io.join import merging

        return merging.parsed(value) or None
    elif name == "settings":
        from detmap.io.postprocessing import Postprocessing

        return Postprocessing.read(value)
    elif name in ("classes", "image_ids"):
        value = plain(value)
        keys = (
            list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        )
        if name == "classes":
            return keys
        from detmap.io.join.image_lists import with_files_read

        return with_files_read(keys)
    elif InputOptions.__annotations__[name] == "bool":
        if plain(value) not in (True, False):
            raise InputError(f"{name} is {show(value)}. Give True or False.")
        return bool(value)
    elif not isinstance(value, _KINDS.get(name, object)):
        raise InputError(f"{name} is {show(value)}. Give it as text.")
    return value
