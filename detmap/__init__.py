"""detmap scores object detectors. Its names are imported on first use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from detmap.version import __version__

if TYPE_CHECKING:
    from detmap import curves, plots
    from detmap.analysis.difference import Difference, diff
    from detmap.analysis.error_analysis import ErrorAnalysis, find_errors
    from detmap.analysis.explanation import Explanation, explain
    from detmap.analysis.threshold_choice import ThresholdChoice
    from detmap.analysis.thresholds import threshold
    from detmap.ap import ap_per_class, compute_ap, smooth
    from detmap.conversion import convert
    from detmap.errors import DetmapError, DetmapWarning, InputError
    from detmap.evaluation import evaluate
    from detmap.evaluator import Evaluator
    from detmap.merging import merge
    from detmap.one_image import match
    from detmap.protocols import Protocol, get_protocol
    from detmap.reporting import report
    from detmap.result import Result

_HOMES = {
    "DetmapError": "errors",
    "DetmapWarning": "errors",
    "Difference": "analysis.difference",
    "ErrorAnalysis": "analysis.error_analysis",
    "Evaluator": "evaluator",
    "Explanation": "analysis.explanation",
    "InputError": "errors",
    "Protocol": "protocols",
    "Result": "result",
    "ThresholdChoice": "analysis.threshold_choice",
    "ap_per_class": "ap",
    "compute_ap": "ap",
    "convert": "conversion",
    "diff": "analysis.difference",
    "evaluate": "evaluation",
    "explain": "analysis.explanation",
    "find_errors": "analysis.error_analysis",
    "get_protocol": "protocols",
    "match": "one_image",
    "merge": "merging",
    "report": "reporting",
    "smooth": "ap",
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


def __getattr__(name: str) -> Any:
    if name in ("curves", "plots", "compat", "dask", "torch"):
        return import_module(f"detmap.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'detmap' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"detmap.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
