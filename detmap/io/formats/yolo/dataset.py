"""YOLO ground truth with its images: a data.yaml and split, or a folder of labels."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from detmap.data import Keys
from detmap.errors import InputError, counted, show, show_some
from detmap.io import image_files, names
from detmap.io.folders import ending_in, files_under, image_entries, label_files, relative_names
from detmap.io.formats import line_records
from detmap.io.formats.source import Source
from detmap.io.formats.yolo import lines as yolo_lines
from detmap.io.formats.yolo.checks import mark_bad_labels
from detmap.io.parsing.text_lines import read_lines
from detmap.io.records import Records
from detmap.io.sources import text_of
from detmap.support.scalars import number
from detmap.support.spelling import IMAGE_SUFFIXES


def read_folder(source: Source) -> Records:
    """A data.yaml at the root of its data set still says what the labels mean."""
    yaml = (
        line_records.beside(source, "data.yaml")
        if "labels" in source.folder.absolute().parts[-2:]
        else None
    )
    settings = _settings_of(yaml) if yaml else {}
    records = yolo_lines.as_records(source, source.lines, _pose_in(settings, str(yaml)))
    records = line_records.with_file_per_image(records, source)
    records.complete = False  # a background image needs no file
    _describe(
        records, settings if source.options.names is None else settings | {"names": None}, str(yaml)
    )
    mark_bad_labels(records, source.lines, source.options.protocol)
    if source.options.images is None and (beside := _images_beside(source)):
        image_files.complete(records, beside)
    return records


def _settings_of(yaml: Path) -> dict[str, Any]:
    settings = names.read_yaml(yaml)
    return settings if isinstance(settings, dict) else {}


def _numbers_in(settings: dict[str, Any], key: str, yaml: str) -> tuple[float, ...]:
    given = settings.get(key) or []
    numbers = tuple(map(number, given)) if isinstance(given, list) else (math.nan,)
    if not all(0 < value < 10_000 for value in numbers):
        raise InputError(f"{yaml}: {key} is {show(given)}.\nGive a list of numbers above 0.")
    return numbers


def _pose_in(settings: dict[str, Any], yaml: str) -> tuple[int, ...]:
    shape = _numbers_in(settings, "kpt_shape", yaml)
    if shape and (shape[1:] not in ((2,), (3,)) or not shape[0].is_integer()):
        raise InputError(
            f"{yaml}: kpt_shape is {show(shape)}.\nGive the number of keypoints, then 2 or 3."
        )
    return tuple(map(int, shape))


def _describe(records: Records, settings: dict[str, Any], yaml: str) -> None:
    if settings.get("names"):
        records.categories = names.as_categories(settings["names"], yaml)
    records.sigmas = _numbers_in(settings, "kpt_oks_sigmas", yaml) or None


def _images_beside(source: Source) -> Path | None:
    """Where YOLO would look: in `images` for `labels`, or else among the labels."""
    folder = source.folder.absolute()
    sibling = Path(_swap_folder(os.path.join(folder, ""), "labels", "images"))
    if sibling != folder and sibling.is_dir():
        return sibling
    return source.folder if ending_in(source.files, *IMAGE_SUFFIXES) else None


def read_yaml(source: Source) -> Records:
    settings, split = _settings_of(source.given), source.options.split
    if not (split or settings.keys() & {"train", "val", "test"}):  # as supervision writes it
        settings["val"] = "images" if source.given.with_name("images").is_dir() else None
    places = _split_paths(source.given, settings, split or "val")
    listed = (image_files.images_under(p) if p.is_dir() else _listed_images(p) for p in places)
    images = list(dict.fromkeys(chain.from_iterable(listed)))
    if not images:
        raise InputError(f"{source.name}: its split holds no images.\nCheck its paths.")
    labels = [_swap_folder(path.rpartition(".")[0], "images", "labels") + ".txt" for path in images]
    beside = [_swap_folder(os.path.join(p, ""), "images", "labels") for p in places if p.is_dir()]
    present = {file for p in filter(os.path.isdir, beside) for file in label_files(files_under(p))}
    labelled = [at for at, label in enumerate(labels) if label in present or os.path.isfile(label)]

    lines = read_lines([labels[at] for at in labelled], source.name)
    records = yolo_lines.as_records(source, lines, _pose_in(settings, source.name))
    root = os.path.commonpath(list({path.rpartition(os.sep)[0] + os.sep for path in images}))
    entries, sizes = image_entries(relative_names(root, images)), image_files.sizes_of(images)
    records.images = [entry | size for entry, size in zip(entries, sizes, strict=True)]
    records.photos = root
    records.is_split = True
    records.image = Keys(lines.file, [entries[at]["id"] for at in labelled])
    if orphans := present - set(labels):
        records.warnings.append(
            f"left out {counted(len(orphans), 'label file')} with no image, such as {min(orphans)}, "
            "as ultralytics does. Add the images to score them."
        )
    if lines.paths and not settings.get("names"):
        line_records.add_names(records, replace(source, folder=Path(lines.paths[0]).parent))
    _describe(records, settings, source.name)
    mark_bad_labels(records, lines, source.options.protocol)
    # Ultralytics numbers its predictions by COCO's 91 ids in just this case.
    last = places[-1]
    records.is_coco = "coco" in str(last) and last.name in ("val2017.txt", "test-dev2017.txt")
    return records


def _split_paths(yaml: Path, settings: dict[str, Any], split: str) -> list[Path]:
    entries, root = settings.get(split), settings.get("path")
    entries = entries if isinstance(entries, list) else [entries]
    if not entries or not all(isinstance(entry, str) and entry for entry in entries):
        splits = [key for key in ("train", "val", "test") if settings.get(key)]
        raise InputError(
            f"{yaml} gives no paths for the split {show(split)}; it has "
            f"{show_some(splits) or 'none'}.\n"
            "Add them, or choose another split with --split."
        )
    return [_resolve(yaml, root if isinstance(root, str) else "", entry) for entry in entries]


def _resolve(yaml: Path, root: str, entry: str) -> Path:
    """A data set is often moved after its data.yaml is written, and Roboflow adds a stray `../`."""
    here, entry = yaml.absolute().parent, entry.replace("\\", "/")
    roots = [here / root, Path(root), here] if root else [here]
    for candidate in (base / form for base in roots for form in (entry, entry.removeprefix("../"))):
        if candidate.exists():
            return Path(os.path.abspath(candidate))
    raise InputError(
        f"{yaml}: there is no {here / root / entry}.\nCorrect `path`, or the split's own path."
    )


def _listed_images(listing: Path) -> list[str]:
    lines = (line.strip().replace("\\", "/") for line in text_of(listing).splitlines())
    paths = (
        line if os.path.exists(line) and line[:2] != "./" else os.path.join(listing.parent, line)
        for line in filter(None, lines)
    )
    return [os.path.abspath(path) for path in paths]


def _swap_folder(path: str, old: str, new: str) -> str:
    return f"{os.sep}{new}{os.sep}".join(path.rsplit(f"{os.sep}{old}{os.sep}", 1))
