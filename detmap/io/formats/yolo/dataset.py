"""YOLO ground truth with its images: a data.yaml and split, or a folder of labels."""

from __future__ import annotations

import math
import os
import re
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

_SUBSET = re.compile(r"obj_(.+)_data")
_SPLITS = "train", "val", "valid", "validation", "test"


def read_folder(source: Source) -> Records:
    """A data.yaml at the root of its data set still says what the labels mean."""
    yaml = (
        line_records.beside(source, "data.yaml")
        if "labels" in source.folder.absolute().parts[-2:]
        else None
    )
    settings = _settings_of(yaml) if yaml else {}
    source, is_split = _in_subset(source)
    pose = _pose_in(settings, str(yaml))
    records = yolo_lines.as_records(source, source.lines, pose, stated=bool(settings))
    records = line_records.with_file_per_image(records, source)
    records.is_split = is_split
    records.label_file = lambda image: source.file_of(image, ".txt")
    records.complete = False  # a background image needs no file
    _describe(
        records, settings if source.options.names is None else settings | {"names": None}, str(yaml)
    )
    mark_bad_labels(records, source.lines, source.options.protocol)
    if source.options.images is None and (beside := _images_beside(source)):
        image_files.complete(records, beside)
    return records


def _in_subset(source: Source) -> tuple[Source, bool]:
    """CVAT and Datumaro write a folder for each subset, such as `obj_valid_data`."""
    tops = {name.partition("/")[0] for name in source.file_names}
    folders = {found[1].lower(): found[0] for found in map(_SUBSET.fullmatch, tops) if found}
    split = source.options.split
    if not folders or (split is None and len(folders) == 1):
        return source, False
    if split is None or split.lower() not in folders:
        raise InputError(
            f"{source.name} holds the splits {show_some(sorted(folders))}.\n"
            "Pass --split with one of them."
        )
    folder = source.folder / folders[split.lower()]
    prefix = os.path.join(folder, "")
    paths = [path for path in source.paths if path.startswith(prefix)]
    return replace(source, folder=folder, paths=paths), True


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
    if not (split or _splits_in(settings)):  # as supervision writes it
        settings["val"] = "images" if source.given.with_name("images").is_dir() else None
    places = _split_paths(source.given, settings, split or "val")
    listed = (image_files.images_under(p) if p.is_dir() else _listed_images(p) for p in places)
    images = list(dict.fromkeys(chain.from_iterable(listed)))
    if not images:
        raise InputError(f"{source.name}: its split holds no images.\nCheck its paths.")
    labels = list(map(_label_of, images))
    beside = [_swap_folder(os.path.join(p, ""), "images", "labels") for p in places if p.is_dir()]
    present = {file for p in filter(os.path.isdir, beside) for file in label_files(files_under(p))}
    labelled = [at for at, label in enumerate(labels) if label in present or os.path.isfile(label)]
    dota = Path(_swap_folder(os.path.join(places[0], ""), "images", "labelTxt"))
    if not labelled and "labelTxt" in dota.parts and dota.is_dir():
        raise InputError(
            f"{source.name} has no YOLO labels, but DOTA's.\nGive their folder, {dota}."
        )

    lines = read_lines([labels[at] for at in labelled], source.name)
    records = yolo_lines.as_records(source, lines, _pose_in(settings, source.name), stated=True)
    root = os.path.commonpath(list({path.rpartition(os.sep)[0] + os.sep for path in images}))
    records.images = entries = image_entries(relative_names(root, images))
    records.label_file = lambda image: _label_of(os.path.join(root, image))
    if isinstance(stated := settings.get("image_sizes"), dict):
        records.images = _with_stated_sizes(entries, images, stated)
    elif not labelled or any(map(os.path.exists, images)):  # CVAT exports no images
        sizes = image_files.sizes_of(images)
        records.images = [entry | size for entry, size in zip(entries, sizes, strict=True)]
        records.photos = root
    records.is_split = True
    records.image = Keys(lines.file, [entries[at]["id"] for at in labelled])
    if not labelled:
        records.warnings.append(
            f"no image of {source.name} has a label file, such as {labels[0]}, so all are "
            "background. Check where the labels are."
        )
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


def _with_stated_sizes(
    entries: list[dict[str, Any]], paths: list[str], stated: dict[Any, Any]
) -> list[dict[str, Any]]:
    """`convert` notes them when it has no photos, by each path below the split's folder."""

    def size_of(path: str) -> dict[str, Any]:
        size = stated.get(path.replace(os.sep, "/").rpartition("/images/val/")[2])
        if isinstance(size, list) and len(size) == 2:
            return {"width": size[0], "height": size[1]}
        return image_files.sizes_of([path])[0]

    return [entry | size_of(path) for entry, path in zip(entries, paths, strict=True)]


def _splits_in(settings: dict[str, Any]) -> list[str]:
    return [key for key in settings if str(key).lower() in _SPLITS and settings[key]]


def _split_paths(yaml: Path, settings: dict[str, Any], split: str) -> list[Path]:
    splits = _splits_in(settings)
    # val, valid and Validation are one split.
    alike = (
        key for key in splits if split.lower() in _SPLITS and key[:3].lower() == split[:3].lower()
    )
    entries = settings.get(split) or settings.get(next(alike, split))
    root = settings.get("path")
    entries = entries if isinstance(entries, list) else [entries]
    if not entries or not all(isinstance(entry, str) and entry for entry in entries):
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
    lines = [line.strip().replace("\\", "/") for line in text_of(listing).splitlines()]
    lines = list(filter(None, lines))
    folder, extra = _start_of(lines, listing.parent)
    return [
        os.path.abspath(
            os.path.join(listing.parent if line[:2] == "./" else folder, line.removeprefix(extra))
        )
        for line in lines
    ]


def _start_of(lines: list[str], beside: Path) -> tuple[Path, str]:
    """Where a list's paths start, and any folders before that: CVAT's `data/`, or another machine's."""
    for line in lines:
        prefixes = [line[: at + 1] for at, letter in enumerate(line) if letter == "/"]
        for folder, extra in (beside, ""), (Path(), ""), *((beside, own) for own in prefixes):
            image = os.path.abspath(os.path.join(folder, line.removeprefix(extra)))
            if os.path.exists(image) or os.path.exists(_label_of(image)):
                return folder, extra
    return beside, ""


def _label_of(image: str) -> str:
    return _swap_folder(image.rpartition(".")[0], "images", "labels") + ".txt"


def _swap_folder(path: str, old: str, new: str) -> str:
    return f"{os.sep}{new}{os.sep}".join(path.rsplit(f"{os.sep}{old}{os.sep}", 1))
