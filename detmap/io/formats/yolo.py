"""YOLO: a folder of labels or of predictions, or a data.yaml with its images."""

from __future__ import annotations

import os
from itertools import chain
from pathlib import Path
from typing import Any

from detmap.errors import InputError, counted, show, show_some
from detmap.io import image_files, names
from detmap.io.folders import ending_in, files_under, image_entries, label_files, relative_names
from detmap.io.formats import line_records, yolo_lines
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import read_lines
from detmap.io.records import Keys, Records
from detmap.io.sources import text_of
from detmap.io.spelling import IMAGE_SUFFIXES


def recognises(source: Source) -> bool:
    return not source.is_folder or yolo_lines.are_yolos(source)


def read(source: Source) -> Records:
    if not source.is_folder:
        return _read_dataset(source)
    pose = yolo_lines.wants_keypoints(source) or (source.truth is not None and source.truth.pose)
    records = yolo_lines.as_records(source, source.lines, pose=pose)
    records = line_records.with_file_per_image(records, source)
    records.complete = False  # a background image needs no file
    if (
        source.truth is None
        and source.options.images is None
        and (beside := _images_beside(source))
    ):
        image_files.complete(records, beside)
    return records


def _images_beside(source: Source) -> Path | None:
    """Where YOLO would look: in `images` for `labels`, or else among the labels."""
    folder = source.folder.absolute()
    sibling = Path(_swap_folder(os.path.join(folder, ""), "labels", "images"))
    if sibling != folder and sibling.is_dir():
        return sibling
    return source.folder if ending_in(source.files, *IMAGE_SUFFIXES) else None


def _read_dataset(source: Source) -> Records:
    settings = names.read_yaml(source.given)
    settings = settings if isinstance(settings, dict) else {}
    places = _split_paths(source.given, settings, source.options.split or "val")
    listed = (image_files.images_under(p) if p.is_dir() else _listed_images(p) for p in places)
    images = list(dict.fromkeys(chain.from_iterable(listed)))
    if not images:
        raise InputError(f"{source.name}: its split holds no images.\nCheck its paths.")
    labels = [_swap_folder(path.rpartition(".")[0], "images", "labels") + ".txt" for path in images]
    beside = [_swap_folder(os.path.join(p, ""), "images", "labels") for p in places if p.is_dir()]
    present = {file for p in filter(os.path.isdir, beside) for file in label_files(files_under(p))}
    labelled = [at for at, label in enumerate(labels) if label in present or os.path.isfile(label)]

    lines = read_lines([labels[at] for at in labelled], source.name)
    records = yolo_lines.as_records(source, lines, pose="kpt_shape" in settings)
    root = os.path.commonpath(list(map(os.path.dirname, images)))
    entries, sizes = image_entries(relative_names(root, images)), image_files.sizes_of(images)
    records.images = [entry | size for entry, size in zip(entries, sizes, strict=True)]
    records.image = Keys(lines.file, [entries[at]["id"] for at in labelled])
    if orphans := present - set(labels):
        records.warnings.append(
            f"left out {counted(len(orphans), 'label file')} with no image, such as {min(orphans)}, "
            "as ultralytics does. Add the images to score them."
        )
    if settings.get("names"):
        records.categories = names.as_categories(settings["names"], source.name)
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
