"""detmap scores object detectors. Its names are imported on first use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from detmap import _moved, errors
from detmap.version import __version__

if TYPE_CHECKING:
    from detmap import curves, plots
    from detmap.analysis.difference import Difference, diff
    from detmap.analysis.error_analysis import ErrorAnalysis, find_errors
    from detmap.analysis.explanation import Explanation, explain
    from detmap.analysis.threshold_choice import ThresholdChoice
    from detmap.analysis.thresholds import threshold
    from detmap.ap.per_class import ap_per_class, compute_ap, smooth
    from detmap.api.convert import convert
    from detmap.api.evaluate import evaluate
    from detmap.api.evaluator import Evaluator
    from detmap.api.match import match
    from detmap.api.merge import merge
    from detmap.errors import DetmapError, DetmapWarning, InputError
    from detmap.protocols import Protocol, get_protocol
    from detmap.reporting import report
    from detmap.scoring.result import Result

_HOMES = {
    "DetmapError": "errors",
    "DetmapWarning": "errors",
    "Difference": "analysis.difference",
    "ErrorAnalysis": "analysis.error_analysis",
    "Evaluator": "api.evaluator",
    "Explanation": "analysis.explanation",
    "InputError": "errors",
    "Protocol": "protocols",
    "Result": "scoring.result",
    "ThresholdChoice": "analysis.threshold_choice",
    "ap_per_class": "ap.per_class",
    "compute_ap": "ap.per_class",
    "convert": "api.convert",
    "diff": "analysis.difference",
    "evaluate": "api.evaluate",
    "explain": "analysis.explanation",
    "find_errors": "analysis.error_analysis",
    "get_protocol": "protocols",
    "match": "api.match",
    "merge": "api.merge",
    "report": "reporting",
    "smooth": "ap.per_class",
    "threshold": "analysis.thresholds",
}
__all__ = [
    "DetmapError",
    "DetmapWarning",
    "Difference",
    "ErrorAnalysis",
    "Evaluator",
    "Explanation",
    "InputError",
    "Protocol",
    "Result",
    "ThresholdChoice",
    "__version__",
    "ap_per_class",
    "compute_ap",
    "convert",
    "curves",
    "diff",
    "errors",
    "evaluate",
    "explain",
    "find_errors",
    "get_protocol",
    "match",
    "merge",
    "plots",
    "report",
    "smooth",
    "threshold",
]

_moved.install()


def __getattr__(name: str) -> Any:
    if name in ("curves", "plots", "compat", "dask", "torch"):
        return import_module(f"detmap.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'detmap' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"detmap.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
