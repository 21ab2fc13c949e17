"""YOLO ground truth with its images: a data.yaml and split, or a labels folder."""

from __future__ import annotations

import os
from pathlib import Path

from detmap.errors import InputError, counted, show, show_some
from detmap.geometry.shapes import Geometry
from detmap.io import image_files, names
from detmap.io.folders import ending_in, files_under, image_entries, relative_names
from detmap.io.formats import text_folders
from detmap.io.options import InputOptions
from detmap.io.parsing.text_lines import read_lines
from detmap.io.records import Keys, Records
from detmap.io.sources import text_of
from detmap.io.spelling import IMAGE_SUFFIXES


def read_dataset(path: Path, options: InputOptions) -> Records:
    settings, split = names.read_yaml(path), options.split or "val"
    entries = settings.get(split) if isinstance(settings, dict) else None
    entries = [entries] if isinstance(entries, str) else entries
    if (
        not entries
        or not isinstance(entries, list)
        or not all(isinstance(e, str) and e for e in entries)
    ):
        splits = [
            key
            for key in ("train", "val", "test")
            if isinstance(settings, dict) and settings.get(key)
        ]
        raise InputError(
            f"{path} gives no paths for the split {show(split)}; it has "
            f"{show_some(splits) or 'none'}.\n"
            "Add them, or choose another split with --split."
        )
    images, folders = [], []
    for entry in entries:
        found = _resolve(path, root if isinstance(root := settings.get("path"), str) else "", entry)
        images += image_files.images_under(found) if found.is_dir() else _listed_images(found)
        folders += [found] if found.is_dir() else []
    if not images:
        raise InputError(f"{path}: the split {split} holds no images.\nCheck its paths.")
    images = list(dict.fromkeys(images))
    labels = [
        _swap_folder(image.rpartition(".")[0], "images", "labels") + ".txt" for image in images
    ]
    beside = [_swap_folder(os.path.join(folder, ""), "images", "labels") for folder in folders]
    others = [
        file
        for folder in beside
        if os.path.isdir(folder)
        for file in names.label_files(files_under(folder))
    ]
    present = set(others)
    pairs = [
        (label, place)
        for place, label in enumerate(labels)
        if label in present or os.path.isfile(label)
    ]
    records = _records(
        str(path),
        images,
        pairs,
        sorted(present - set(labels)),
        options.protocol.geometry,
        keypoints="kpt_shape" in settings,
    )
    if settings.get("names"):
        records.categories = names.as_categories(settings["names"], str(path))
    # Ultralytics numbers its predictions by COCO's 91 ids in just this case.
    records.is_coco = "coco" in str(found) and found.name in ("val2017.txt", "test-dev2017.txt")
    return records


def images_beside(folder: Path, files: list[str]) -> Path | None:
    """Where YOLO would look: in `images` for `labels`, or else among the labels."""
    sibling = Path(_swap_folder(os.path.join(folder.absolute(), ""), "labels", "images"))
    if sibling != folder.absolute() and sibling.is_dir():
        return sibling
    return folder if ending_in(files, *IMAGE_SUFFIXES) else None


def _records(
    source: str,
    images: list[str],
    pairs: list[tuple[str, int]],
    orphans: list[str],
    geometry: Geometry,
    *,
    keypoints: bool,
) -> Records:
    lines = read_lines([label for label, _ in pairs], source)
    records = text_folders.as_yolo(lines, source, "annotation", geometry, keypoints=keypoints)
    root = os.path.commonpath(list(map(os.path.dirname, images)))
    entries = image_entries(relative_names(root, images))
    records.images = [
        entry | size for entry, size in zip(entries, image_files.sizes_of(images), strict=True)
    ]
    records.image = Keys(lines.file, [entries[place]["id"] for _, place in pairs])
    if orphans:
        records.warnings.append(
            f"left out {counted(len(orphans), 'label file')} with no image, such as {orphans[0]}, "
            "as ultralytics does. Add the images to score them."
        )
    return records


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
        os.path.join(listing.parent, line)
        if not os.path.exists(line) or line.startswith("./")
        else line
        for line in lines
        if line
    )
    return [os.path.abspath(path) for path in paths]


def _swap_folder(path: str, old: str, new: str) -> str:
    return f"{os.sep}{new}{os.sep}".join(path.rsplit(f"{os.sep}{old}{os.sep}", 1))
