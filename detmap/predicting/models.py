"""Asking the user's own ultralytics or transformers to load a model and run it."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from detmap.errors import DetmapError, InputError, MissingExtraError, show
from detmap.io.folders import files_under
from detmap.support.run_files import note_read

LEAST_SCORE = 0.001
_LONG_TO_SHORT = 1333 / 800  # DETR's


class Settings(NamedTuple):
    device: str | None
    batch_size: int
    size: int | None
    limit: int  # of detections per image
    options: dict[str, Any]


class Model(NamedTuple):
    run: Callable[[list[Any]], list[Any]]  # from Pillow images to an output for each
    description: dict[str, Any]  # for the file
    identity: Any  # what tells it from other weights of that name, if anything does
    geometry: str | None = None  # if its boxes mean little


def load(model: Any, settings: Settings) -> Model:
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        is_hub_name = not os.path.exists(name) and name.count("/") == 1 and not _has_suffix(name)
        loader = (
            _from_transformers
            if is_hub_name or Path(name, "config.json").is_file()
            else _from_ultralytics
        )
        return loader(name, settings)
    if hasattr(model, "predict") and hasattr(model, "overrides"):  # loaded by ultralytics already
        return _of_ultralytics(model, str(model.model_name), settings)._replace(identity=None)
    if not callable(model):
        raise InputError(
            f"model is {show(model)}.\nGive a function of an image, or a model's name or path."
        )
    if settings.device or settings.size or settings.options or settings.batch_size > 1:
        raise InputError(
            "a function gets one image at a time, and chooses its own device and size.\n"
            "Leave out device, batch_size, size and model_options."
        )
    name = getattr(model, "__name__", type(model).__name__)
    return Model(lambda images: list(map(model, images)), {"model": name}, None)


def _has_suffix(name: str) -> bool:
    suffixes = ".pt", ".onnx", ".yaml", ".engine", ".torchscript", ".tflite", ".mlpackage", "_model"
    return name.lower().endswith(suffixes)


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise MissingExtraError(
            f"this model is run by {name}, which could not be imported ({error}).\n"
            f"Install it: pip install {name}."
        ) from error


@contextmanager
def _blaming(library: str, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).split())[:500] or type(error).__name__
        raise DetmapError(
            f"{library} could not {what}: {cause}\nCheck the model's name or path, and its options."
        ) from error


def _files_of(name: str) -> list[tuple[int, int]]:
    paths = files_under(name) if os.path.isdir(name) else [name] * os.path.isfile(name)
    note_read(*paths)
    return [(own.st_size, own.st_mtime_ns) for own in map(os.stat, paths)]


def _from_ultralytics(name: str, settings: Settings) -> Model:
    ultralytics = _library("ultralytics")
    options = dict(settings.options)
    with _blaming("ultralytics", f"load {name}"):
        model = ultralytics.YOLO(name, task=options.pop("task", None))
    return _of_ultralytics(model, name, settings._replace(options=options))


def _of_ultralytics(model: Any, name: str, settings: Settings) -> Model:
    chosen = {"conf": LEAST_SCORE, "max_det": settings.limit, "imgsz": settings.size}
    chosen["retina_masks"] = model.task == "segment" or None
    options = {key: value for key, value in chosen.items() if value is not None} | settings.options
    where = {} if settings.device is None else {"device": settings.device}

    def run(images: list[Any]) -> list[Any]:
        with _blaming("ultralytics", f"run {name}"):
            return list(model.predict(images, **{"verbose": False, **where, **options}))

    description = {
        "model": os.path.basename(name),
        "library": f"ultralytics {_library('ultralytics').__version__}",
        "batch_size": settings.batch_size,
        "options": options,
    }
    return Model(run, description, _files_of(name), "obb" if model.task == "obb" else None)


def _from_transformers(name: str, settings: Settings) -> Model:
    if settings.options.get("trust_remote_code"):
        raise InputError(
            "detmap never runs a model's own code.\nLoad it yourself, and give detmap.predict a function."
        )
    transformers = _library("transformers")
    torch = _library("torch")
    options = settings.options | {"trust_remote_code": False}
    shared = {
        key: options[key] for key in options.keys() & {"revision", "trust_remote_code", "cache_dir"}
    }
    device = settings.device or ("cuda" if torch.cuda.is_available() else "cpu")
    with _blaming("transformers", f"load {name}"):
        processor = transformers.AutoImageProcessor.from_pretrained(name, **shared)
        model = transformers.AutoModelForObjectDetection.from_pretrained(name, **options)
        model = model.to(int(device) if device.isdigit() else device).eval()
    sizing = {} if settings.size is None else {"size": _sized(dict(processor.size), settings.size)}

    def run(images: list[Any]) -> list[Any]:
        with _blaming("transformers", f"run {name}"), torch.inference_mode():
            inputs = processor(images=images, return_tensors="pt", **sizing)
            output = model(**inputs.to(device=model.device, dtype=model.dtype))
            found = processor.post_process_object_detection(
                output, threshold=LEAST_SCORE, target_sizes=[image.size[::-1] for image in images]
            )
        names = model.config.id2label
        return [
            own | {"class_name": [names.get(n) for n in own["labels"].tolist()]} for own in found
        ]

    description = {
        "model": os.path.basename(os.path.abspath(name)) if os.path.isdir(name) else name,
        "library": f"transformers {transformers.__version__}",
        "batch_size": settings.batch_size,
        "options": {"threshold": LEAST_SCORE, **sizing}
        | {k: v for k, v in settings.options.items() if k != "token"},
    }
    return Model(run, description, [getattr(model.config, "_commit_hash", None), _files_of(name)])


def _sized(own: dict[str, Any], size: int) -> dict[str, int]:
    """In the terms that the processor's own size has."""
    if own.get("shortest_edge"):
        longest = own.get("longest_edge") and max(own["longest_edge"], round(size * _LONG_TO_SHORT))
        return {"shortest_edge": size} | ({"longest_edge": longest} if longest else {})
    return {key: size for key, value in own.items() if value}
