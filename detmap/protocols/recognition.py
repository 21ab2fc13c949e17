"""Telling a benchmark's ground truth by the names of its classes and images."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from detmap.protocols.rules import Protocol
from detmap.protocols.standard import standard_named

_CLASS_NAMES = {
    "dota": {"ground-track-field", "soccer-ball-field", "baseball-diamond", "storage-tank"},
    "visdrone": {"awning-tricycle", "motor"},
}
_IMAGE_NAMES = {
    "kaist": r"set(0[6-9]|1[01])/V\d{3}/I\d{5}",
    "widerface": r"\d{1,2}--[A-Za-z_]+/\d{1,2}_",
    "crowdhuman": r"\d{6,7},[0-9a-f]{9,}",
}


def advice(images: Sequence[dict[str, Any]], classes: Iterable[Any], protocol: Protocol) -> str:
    """Empty unless the data is a benchmark's, and another standard protocol is in force."""
    [first] = images[:1] or [{}]  # a slice is parsed on its own
    benchmark = _benchmark_of(first, classes)
    if benchmark in (None, protocol.name) or not standard_named(protocol.name):
        return ""
    return (
        f"the ground truth seems to be that of the benchmark {benchmark}, but the protocol is "
        f"{protocol.name}. For the figures that its papers report, pass --protocol {benchmark}."
    )


def _benchmark_of(image: dict[str, Any], classes: Iterable[Any]) -> str | None:
    if "crowdIndex" in image:
        return "crowdpose"
    stated = set(map(str, classes))
    for benchmark, names in _CLASS_NAMES.items():
        if len(names & stated) > 1:
            return benchmark
    name = str(image.get("im_name") or image.get("file_name"))
    if "im_name" in image and "_leftImg8bit" in name:  # Cityscapes itself has file_name
        return "citypersons"
    return next((key for key, sign in _IMAGE_NAMES.items() if re.match(sign, name)), None)
