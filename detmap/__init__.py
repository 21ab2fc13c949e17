"""detmap scores object detectors. Its names are imported on first use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from detmap.version import __version__

if TYPE_CHECKING:
    from detmap.ap import ap_per_class, compute_ap, smooth
    from detmap.errors import DetmapError, DetmapWarning, InputError
    from detmap.evaluation import evaluate
    from detmap.one_image import match
    from detmap.protocols import Protocol, get_protocol
    from detmap.result import Result

_HOMES = {
    "DetmapError": "errors",
    "DetmapWarning": "errors",
    "InputError": "errors",
    "Protocol": "protocols",
    "Result": "result",
    "ap_per_class": "ap",
    "compute_ap": "ap",
    "evaluate": "evaluation",
    "get_protocol": "protocols",
    "match": "one_image",
    "smooth": "ap",
}
__all__ = [
    "DetmapError",
    "DetmapWarning",
    "InputError",
    "Protocol",
    "Result",
    "__version__",
    "ap_per_class",
    "compute_ap",
    "evaluate",
    "get_protocol",
    "match",
    "smooth",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'detmap' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"detmap.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
