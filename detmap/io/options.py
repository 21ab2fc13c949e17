"""What a user may say about the input."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from detmap.geometry.boxes import BOX_FORMATS, BoxFormat
from detmap.protocols import Protocol
from detmap.protocols.standard import COCO
from detmap.support.checks import check_choice

PathLike: TypeAlias = "str | os.PathLike[str]"

DT_FORMATS = "coco", "yolo", "voc", "text", "table", "dota"
GT_FORMATS = (*DT_FORMATS, "cvat", "labelme")
_ALIASES = {"json": "coco", "jsonl": "coco", "txt": "text"} | dict.fromkeys(
    ["csv", "tsv", "parquet"], "table"
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InputOptions:
    """docs/formats.md explains each."""

    gt_format: str | None = None
    dt_format: str | None = None
    box_format: BoxFormat | None = None
    gt_box_format: BoxFormat | None = None
    normalized: bool = False
    gt_normalized: bool = False
    names: PathLike | Sequence[str] | Mapping[int, str] | None = None
    images: PathLike | None = None
    split: str | None = None
    class_map: PathLike | int | Mapping[Any, Any] | None = None
    skip_invalid: bool = False
    only_detected_images: bool = False
    classes: Sequence[int | str] | None = None
    image_ids: Sequence[int | str] | None = None
    image_labels: Any = None
    hierarchy: PathLike | Mapping[str, Any] | None = None
    protocol: Protocol = COCO  # its geometry and a few of its rules decide what is read

    def __post_init__(self) -> None:
        for option, formats in ("gt_format", GT_FORMATS), ("dt_format", DT_FORMATS):
            if (given := getattr(self, option)) is not None:
                object.__setattr__(
                    self, option, _ALIASES.get(str(given).lower(), str(given).lower())
                )
                check_choice(getattr(self, option), formats, option)
        for option in ("box_format", "gt_box_format"):
            if getattr(self, option) is not None:
                check_choice(getattr(self, option), BOX_FORMATS, option)

    @cached_property
    def categories(self) -> list[dict[str, Any]] | None:
        """`names` as COCO lists its classes."""
        if self.names is None:
            return None
        from detmap.io.names import read_categories

        return read_categories(self.names)

    def format_of(self, role: str) -> str | None:
        return self.gt_format if role == "annotation" else self.dt_format
