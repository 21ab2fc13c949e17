"""Reference packages that need help to run: install each with `pip install --no-deps`."""

import contextlib
import importlib
import importlib.util
import sys
import types
from unittest import mock

import numpy as np
import pytest

_ONLY_FOR_DRAWING = "cv2", "seaborn", "appdirs"


@contextlib.contextmanager
def reference(package, *modules):
    """Import some modules without their package's __init__, under the NumPy that they expect."""
    spec = importlib.util.find_spec(package)
    if spec is None:
        pytest.skip(f"{package} is not installed")
    with pytest.MonkeyPatch.context() as patch:
        bare = types.ModuleType(package)
        bare.__path__ = list(spec.submodule_search_locations)
        patch.setitem(sys.modules, package, bare)
        for name in _ONLY_FOR_DRAWING:
            patch.setitem(sys.modules, name, mock.MagicMock())
        for name, value in ("float", float), ("float_", np.float64), ("NAN", np.nan):
            patch.setitem(vars(np), name, value)
        yield [importlib.import_module(f"{package}.{module}") for module in modules]
