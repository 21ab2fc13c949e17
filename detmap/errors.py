"""What detmap raises and warns with, and the wording those messages share."""

from __future__ import annotations

import importlib
import os
import reprlib
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType


class DetmapError(Exception):
    """The root of every error that detmap raises on purpose."""


class InputError(DetmapError, ValueError):
    """Data or an option that cannot be scored. The message gives the place and the remedy."""


class MissingExtraError(DetmapError, ImportError):
    """An optional dependency is not installed."""


class DetmapWarning(UserWarning):
    """The input was scored as written, but looks like a mistake."""


_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80
_brief.maxlevel = 2


def show(value: object) -> str:
    """Quote a user's value, short enough for a message."""
    return _brief.repr(value)


def show_some(values: Sequence[object], most: int = 5) -> str:
    listed = ", ".join(map(show, values[:most]))
    return listed if len(values) <= most else f"{listed} and {len(values) - most:,} more"


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("s", "x")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def announce(messages: Sequence[str]) -> None:
    """Warn at the line that called detmap."""
    package = os.path.dirname(__file__) + os.sep
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level += 1
    for message in messages:
        warnings.warn(str(message), DetmapWarning, stacklevel=level)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module.partition('.')[0]}, which could not be imported ({error}).\n"
            f"Install the '{extra}' extra: in a detmap checkout, pip install '.[{extra}]'."
        ) from error
