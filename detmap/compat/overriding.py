"""Finding the methods that a caller has replaced. A fast path must not pass over any of them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

_FOLDER = os.path.dirname(__file__) + os.sep


def replaced(owner: Any, names: Iterable[str]) -> list[str]:
    """Those that a subclass, or an assignment to a class, an object or a module, has replaced."""
    return [name for name in names if not _is_ours(getattr(owner, name, None), name)]


def _is_ours(method: Any, name: str) -> bool:
    code = getattr(method, "__code__", None)  # a wrapper may copy the name, but not this
    return code is not None and code.co_name == name and code.co_filename.startswith(_FOLDER)
