"""Telling ultralytics' functions, as it released them, from those that someone has changed.

detmap stands in only for the former. Any other runs as it is, whether it came by a subclass, an
assignment, an edited file or a fork.
"""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

# The functions that the replaced ones call by name, in their own module.
_HELPERS = {"box_iou", "mask_iou", "kpt_iou", "batch_probiou", "compute_ap", "smooth"}
_STANDS_FOR = "_detmap_stands_for"


def mark(ours: Any, own: Any) -> None:
    """Note that a function of ours took the place of `own`."""
    setattr(ours, _STANDS_FOR, (ours, own))


def is_released(function: Any, name: str) -> bool:
    """Whether this is ultralytics' function of that name, and so are those that it calls."""
    # functools.wraps copies the mark to another's wrapper, so the mark names its owner.
    while hasattr(function, _STANDS_FOR) and getattr(function, _STANDS_FOR)[0] is function:
        function = getattr(function, _STANDS_FOR)[1]
    code = getattr(function, "__code__", None)
    if code is None or code.co_name != name or not _is_released_file(code.co_filename):
        return False
    helpers = _HELPERS.intersection(code.co_names)
    return all(is_released(function.__globals__.get(helper), helper) for helper in helpers)


def changed_steps(validator: Any, steps: tuple[str, ...]) -> list[str]:
    """A step may call that of any base class, so all of them are looked at."""
    owners = [vars(owner) for owner in (validator, *type(validator).__mro__)]
    return [
        step
        for step in steps
        if not all(is_released(owner[step], step) for owner in owners if step in owner)
    ]


@cache
def _is_released_file(path: str) -> bool:
    recorded = _recorded_files().get(Path(path).resolve())
    if recorded is None:
        return False
    digest = hashlib.new(recorded.mode, Path(path).read_bytes()).digest()
    return bool(base64.urlsafe_b64encode(digest).rstrip(b"=").decode() == recorded.value)


@cache
def _recorded_files() -> dict[Path, Any]:
    """The hashes that came with its wheel. One built from a folder or a repository may be a fork."""
    site = Path(import_module("ultralytics").__file__ or "").parents[1]
    wheels = map(metadata.PathDistribution, site.glob("ultralytics*.dist-info"))
    return {
        Path(site, file).resolve(): file.hash
        for wheel in wheels
        if wheel.read_text("direct_url.json") is None
        for file in wheel.files or ()
        if file.parts[0] == "ultralytics" and file.suffix == ".py"
    }
