"""Standing in for the pycocotools package itself."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from importlib import import_module, metadata
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from detmap.errors import DetmapWarning

NAME, VERSION = "pycocotools", "2.0.11"
_MODULES = {"coco": "coco", "cocoeval": "cocoeval", "mask": "mask", "_mask": "mask"}


class _Distribution(metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        described = f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {VERSION}\n"
        return described if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path


class _Finder(metadata.DistributionFinder):
    """Answers `importlib.metadata.version`, which torchmetrics asks."""

    def find_spec(self, *_: Any, **__: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        if str(getattr(context, "name", "")).lower() == NAME:
            yield _Distribution()


def install() -> None:
    """Make `import pycocotools` give detmap, in this process. Call it before other imports.

    Examples
    --------
    >>> install()  # doctest: +SKIP
    >>> from pycocotools.cocoeval import COCOeval  # doctest: +SKIP
    """
    if any(isinstance(finder, _Finder) for finder in sys.meta_path) and NAME in sys.modules:
        return
    if sys.modules.get(NAME) is not None:
        warnings.warn(
            f"{NAME} was imported before install(), and the code that did so keeps using it. Call "
            "install() before any other import.",
            DetmapWarning,
            stacklevel=2,
        )
    package = module_from_spec(ModuleSpec(NAME, None, origin="detmap.compat", is_package=True))
    vars(package)["__version__"] = VERSION
    for name, ours in _MODULES.items():
        sys.modules[f"{NAME}.{name}"] = vars(package)[name] = import_module(f"detmap.compat.{ours}")
    sys.modules[NAME] = package
    sys.meta_path.insert(0, _Finder())
