"""Score object detectors. Start with `evaluate` for files, or `Evaluator` for a training loop."""

from importlib import import_module
from typing import TYPE_CHECKING

from detmap import errors as errors
from detmap.errors import DetmapError as DetmapError
from detmap.errors import DetmapWarning as DetmapWarning
from detmap.errors import InputError as InputError
from detmap.migrations import moved as _moved
from detmap.version import __version__ as __version__

_MODULES = "curves", "plots", "compat", "dask", "torch", "ultralytics", "huggingface"
_NAMES = {
    "analysis.diff": ("Difference", "diff"),
    "analysis.errors": ("ErrorAnalysis", "find_errors"),
    "analysis.fix": ("Fixed", "fix"),
    "analysis.explain": ("Explanation", "explain"),
    "analysis.rank": ("Leaderboard", "rank"),
    "analysis.thresholds.result": ("ThresholdChoice",),
    "analysis.thresholds": ("threshold",),
    "ap.per_class": ("ap_per_class", "compute_ap", "smooth"),
    "evaluation.convert": ("convert",),
    "evaluation.evaluate": ("evaluate",),
    "evaluation.evaluation": ("Evaluation",),
    "evaluation.outcomes": ("Outcomes",),
    "evaluation.evaluator": ("Evaluator",),
    "evaluation.match": ("match",),
    "evaluation.merge": ("merge",),
    "predicting": ("predict",),
    "protocols": ("Protocol", "get_protocol"),
    "pages.report": ("report",),
    "scoring.result": ("Result",),
    "analysis.tuning": ("Tuning", "tune"),
    "analysis.audit": ("Audit", "audit"),
    "pages.viewer": ("Viewer", "view"),
}

if TYPE_CHECKING:  # with no __getattr__ in sight, a misspelt name is a type error
    from detmap import compat as compat
    from detmap import curves as curves
    from detmap import dask as dask
    from detmap import huggingface as huggingface
    from detmap import plots as plots
    from detmap import torch as torch
    from detmap import ultralytics as ultralytics
    from detmap.analysis.audit import Audit as Audit
    from detmap.analysis.audit import audit as audit
    from detmap.analysis.diff import Difference as Difference
    from detmap.analysis.diff import diff as diff
    from detmap.analysis.errors import ErrorAnalysis as ErrorAnalysis
    from detmap.analysis.errors import find_errors as find_errors
    from detmap.analysis.explain import Explanation as Explanation
    from detmap.analysis.explain import explain as explain
    from detmap.analysis.fix import Fixed as Fixed
    from detmap.analysis.fix import fix as fix
    from detmap.analysis.rank import Leaderboard as Leaderboard
    from detmap.analysis.rank import rank as rank
    from detmap.analysis.thresholds import threshold as threshold
    from detmap.analysis.thresholds.result import ThresholdChoice as ThresholdChoice
    from detmap.analysis.tuning import Tuning as Tuning
    from detmap.analysis.tuning import tune as tune
    from detmap.ap.per_class import ap_per_class as ap_per_class
    from detmap.ap.per_class import compute_ap as compute_ap
    from detmap.ap.per_class import smooth as smooth
    from detmap.evaluation.convert import convert as convert
    from detmap.evaluation.evaluate import evaluate as evaluate
    from detmap.evaluation.evaluation import Evaluation as Evaluation
    from detmap.evaluation.evaluator import Evaluator as Evaluator
    from detmap.evaluation.match import match as match
    from detmap.evaluation.merge import merge as merge
    from detmap.evaluation.outcomes import Outcomes as Outcomes
    from detmap.pages.report import report as report
    from detmap.pages.viewer import Viewer as Viewer
    from detmap.pages.viewer import view as view
    from detmap.predicting import predict as predict
    from detmap.protocols import Protocol as Protocol
    from detmap.protocols import get_protocol as get_protocol
    from detmap.scoring.result import Result as Result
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
