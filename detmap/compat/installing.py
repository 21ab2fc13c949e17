"""Standing in for the packages pycocotools and faster_coco_eval themselves."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib import import_module, metadata
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any, NamedTuple

from detmap.errors import announce
from detmap.support.checks import check_choice

_ORIGIN = "detmap.compat"


class _Package(NamedTuple):
    version: str
    packages: dict[str, str | None]  # within it, each with the module whose names it has
    modules: dict[str, str]


_FASTER = {"coco": "faster.coco", "cocoeval": "faster.cocoeval", "mask": "mask"}
_PACKAGES = {
    "pycocotools": _Package(
        "2.0.11",
        {"": None},
        {"coco": "coco", "cocoeval": "cocoeval", "mask": "mask", "_mask": "mask"},
    ),
    "faster_coco_eval": _Package(
        "1.8.1",
        {"": "faster", ".core": "faster", ".utils": None},
        {f"core.{name}": ours for name, ours in _FASTER.items()}
        | {"core.faster_eval_api": "faster.cocoeval", "utils.pytorch": "faster.pytorch"},
    ),
}


def _spelled(name: object) -> str:
    return str(name).lower().replace("-", "_")


class _Distribution(metadata.Distribution):
    def __init__(self, name: str) -> None:
        self._described = (
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {_PACKAGES[name].version}\n"
        )

    def read_text(self, filename: str) -> str | None:
        return self._described if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path


class _Finder(metadata.DistributionFinder):
    """Answers `importlib.metadata.version`, which torchmetrics and ultralytics ask."""

    def find_spec(self, *_: Any, **__: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        if (name := _spelled(getattr(context, "name", ""))) in _PACKAGES and _is_installed(name):
            yield _Distribution(name)


def install(*packages: str) -> None:
    """Make importing these packages give detmap, in this process. Call it before other imports.

    Parameters
    ----------
    *packages
        "pycocotools", "faster_coco_eval" or both. By default, pycocotools alone.

    Examples
    --------
    >>> install("pycocotools", "faster_coco_eval")  # doctest: +SKIP
    >>> from pycocotools.cocoeval import COCOeval  # doctest: +SKIP
    """
    names = list(map(_spelled, packages or ["pycocotools"]))
    for name in names:
        check_choice(name, _PACKAGES, "the package")
    for name in names:
        if _is_installed(name):
            continue
        if sys.modules.get(name) is not None:
            announce(
                [
                    f"{name} was imported before install(), and the code that did so keeps using "
                    "it. Call install() before any other import."
                ]
            )
        _register(name, _PACKAGES[name])


def init_as_pycocotools() -> None:
    """faster_coco_eval's own way to stand in for pycocotools, with its classes."""
    _register("pycocotools", _PACKAGES["pycocotools"]._replace(modules=_FASTER))


def _is_installed(name: str) -> bool:
    return getattr(getattr(sys.modules.get(name), "__spec__", None), "origin", None) == _ORIGIN


def _register(name: str, package: _Package) -> None:
    def add(path: str, module: Any) -> None:
        sys.modules[path] = module
        if "." in path:
            parent, _, child = path.rpartition(".")
            setattr(sys.modules[parent], child, module)

    for inner, ours in package.packages.items():
        module = module_from_spec(ModuleSpec(name + inner, None, origin=_ORIGIN, is_package=True))
        names = import_module(f"{_ORIGIN}.{ours}") if ours else None
        vars(module).update({key: getattr(names, key) for key in getattr(names, "__all__", ())})
        vars(module)["__version__"] = package.version
        add(name + inner, module)
    for inner, ours in package.modules.items():
        add(f"{name}.{inner}", import_module(f"{_ORIGIN}.{ours}"))
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
