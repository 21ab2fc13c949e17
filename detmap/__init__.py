"""Score object detectors. Start with `evaluate` for files, or `Evaluator` for a training loop."""

from importlib import import_module
from typing import TYPE_CHECKING

from detmap import _moved
from detmap import errors as errors
from detmap.errors import DetmapError as DetmapError
from detmap.errors import DetmapWarning as DetmapWarning
from detmap.errors import InputError as InputError
from detmap.version import __version__ as __version__

_MODULES = "curves", "plots", "compat", "dask", "torch", "ultralytics", "huggingface"
_NAMES = {
    "analysis.difference": ("Difference", "diff"),
    "analysis.error_analysis": ("ErrorAnalysis", "find_errors"),
    "analysis.explanation": ("Explanation", "explain"),
    "analysis.threshold_choice": ("ThresholdChoice",),
    "analysis.thresholds": ("threshold",),
    "ap.per_class": ("ap_per_class", "compute_ap", "smooth"),
    "api.convert": ("convert",),
    "api.evaluate": ("evaluate",),
    "api.evaluator": ("Evaluator",),
    "api.match": ("match",),
    "api.merge": ("merge",),
    "protocols": ("Protocol", "get_protocol"),
    "reporting": ("report",),
    "scoring.result": ("Result",),
    "tuning": ("Tuning", "tune"),
    "auditing": ("Audit", "audit"),
    "viewing": ("Viewer", "view"),
}

if TYPE_CHECKING:  # with no __getattr__ in sight, a misspelt name is a type error
    from detmap import compat as compat
    from detmap import curves as curves
    from detmap import dask as dask
    from detmap import huggingface as huggingface
    from detmap import plots as plots
    from detmap import torch as torch
    from detmap import ultralytics as ultralytics
    from detmap.analysis.difference import Difference as Difference
    from detmap.analysis.difference import diff as diff
    from detmap.analysis.error_analysis import ErrorAnalysis as ErrorAnalysis
    from detmap.analysis.error_analysis import find_errors as find_errors
    from detmap.analysis.explanation import Explanation as Explanation
    from detmap.analysis.explanation import explain as explain
    from detmap.analysis.threshold_choice import ThresholdChoice as ThresholdChoice
    from detmap.analysis.thresholds import threshold as threshold
    from detmap.ap.per_class import ap_per_class as ap_per_class
    from detmap.ap.per_class import compute_ap as compute_ap
    from detmap.ap.per_class import smooth as smooth
    from detmap.api.convert import convert as convert
    from detmap.api.evaluate import evaluate as evaluate
    from detmap.api.evaluator import Evaluator as Evaluator
    from detmap.api.match import match as match
    from detmap.api.merge import merge as merge
    from detmap.auditing import Audit as Audit
    from detmap.auditing import audit as audit
    from detmap.protocols import Protocol as Protocol
    from detmap.protocols import get_protocol as get_protocol
    from detmap.reporting import report as report
    from detmap.scoring.result import Result as Result
    from detmap.tuning import Tuning as Tuning
    from detmap.tuning import tune as tune
    from detmap.viewing import Viewer as Viewer
    from detmap.viewing import view as view
else:
    _HOMES = {name: home for home, names in _NAMES.items() for name in names}
    __all__ = ["DetmapError", "DetmapWarning", "InputError", "__version__", "curves", "plots"]
    __all__ += _HOMES

    def __getattr__(name):
        if name in _MODULES:
            return import_module(f"detmap.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'detmap' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"detmap.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__():
        return __all__


_moved.install()
