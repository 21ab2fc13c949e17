"""Choosing the reader for a folder, by the files in it."""

from __future__ import annotations

import os
from pathlib import Path

from detmap.errors import InputError, import_extra, show
from detmap.io import catalogs, names
from detmap.io.folders import ending_in, files_under
from detmap.io.formats import text_folders
from detmap.io.options import InputOptions
from detmap.io.records import Records, Role
from detmap.io.sources import contents, text_of
from detmap.io.spelling import NOT_FOUND, Lookup, stem

_SUFFIXES = {
    "voc": (".xml",),
    "cvat": (".xml",),
    "labelme": (".json",),
    "coco": (".json", ".jsonl", ".json.gz", ".jsonl.gz"),
    "table": (".parquet", ".csv", ".tsv"),
    "yolo": (".txt",),
    "text": (".txt",),
    "dota": (".txt",),
}


def read_folder(
    folder: Path, role: Role, options: InputOptions, truth: Records | None
) -> Records | Path:
    """Read the folder, or return the one file in it that should be read."""
    kind, source = options.format_of(role), str(folder)
    if truth is None and kind in (None, "yolo") and (folder / "data.yaml").is_file():
        return folder / "data.yaml"
    root, folder = folder, _inner_folder(folder, options.split)
    files = files_under(folder)
    groups = {name: ending_in(files, *suffixes) for name, suffixes in _SUFFIXES.items()}
    groups["yolo"] = groups["text"] = groups["dota"] = names.label_files(files)
    if truth is not None:
        groups["voc"] = groups["text"]
    # The kind with the most files: a README or a list of splits may lie among them.
    paths = groups[kind] if kind else max(groups.values(), key=len)
    if (
        not paths
        and (files or truth is None)
        and not (truth is None and options.images and not files)
    ):
        wanted = f"{kind} files" if kind else "text, XML, JSON or table files"
        raise InputError(f"{folder} holds no {wanted}.\nGive the folder that holds the {role}s.")
    suffix = os.path.splitext(paths[0])[1].lower() if paths else ".txt"

    if suffix == ".txt":
        return _read_texts(folder, paths, files, options, truth)
    if suffix == ".xml" and truth is None:
        from detmap.io.formats import xml_formats

        return xml_formats.read(folder, _in_split(root, paths, options.split), source, kind)
    if (
        suffix == ".json"
        and truth is None
        and kind != "coco"
        and (len(paths) > 1 or b'"imagePath"' in contents(paths[0]))
    ):
        from detmap.io.formats import labelme

        return labelme.read(folder, paths, source)
    if len(paths) == 1:
        return Path(paths[0])
    if paths == ending_in(paths, ".parquet"):
        import_extra("pyarrow", "tables")
        from detmap.io.formats import table_records
        from detmap.io.parsing import table_files

        return table_records.read(*table_files.from_parquet(paths, source), source, role)
    raise InputError(
        f"{folder} holds {len(paths):,} files such as {show(os.path.basename(paths[0]))}, which "
        f"are not read together as {role}s.\n"
        "Give one file, and check that the ground truth comes first."
    )


def _inner_folder(folder: Path, split: str | None) -> Path:
    """Step into a data set's or a run's folder of labels, and into its split."""
    inner = next(
        (
            folder / name
            for name in ("Annotations", "labelTxt", "labels")
            if (folder / name).is_dir()
        ),
        folder,
    )
    if split and (inner / split).is_dir():
        return inner / split
    splits = [name for name in ("train", "val", "valid", "test") if (inner / name).is_dir()]
    if len(splits) > 1:
        raise InputError(
            f"{inner} holds the splits {', '.join(splits)}.\n"
            "Give one of those folders, or pass --split."
        )
    return inner


def _in_split(root: Path, paths: list[str], split: str | None) -> list[str]:
    """Keep the files that VOC's ImageSets lists for a split."""
    if split is None or not (root / "ImageSets").is_dir():
        return paths
    listing = root / "ImageSets" / "Main" / f"{split}.txt"
    wanted = {line.split()[0] for line in text_of(listing).splitlines() if line.strip()}
    if lacking := wanted - set(map(stem, paths)):
        raise InputError(
            f"{listing} lists {show(min(lacking))}, which has no XML file.\nAdd the file."
        )
    return [path for path in paths if stem(path) in wanted]


def _read_texts(
    folder: Path, paths: list[str], files: list[str], options: InputOptions, truth: Records | None
) -> Records:
    geometry = options.protocol.geometry
    if truth is not None:
        kind = options.dt_format
        if kind == "voc" or (kind in (None, "dota") and _is_file_per_class(paths, truth)):
            return text_folders.read_devkit(paths, str(folder), geometry)
        described = options.box_format is not None or options.normalized
        like_yolo = truth.format == "yolo" and options.box_format in (None, "cxcywh")
        likely = "yolo" if like_yolo else "text" if described else None
        records = text_folders.read(
            folder, paths, "detection", kind, likely=likely, geometry=geometry, pose=truth.pose
        )
    else:
        records = text_folders.read(
            folder, paths, "annotation", options.gt_format, likely=None, geometry=geometry
        )
        if records.format == "yolo" and options.images is None:
            from detmap.io import image_files
            from detmap.io.formats import yolo

            if beside := yolo.images_beside(folder, files):
                image_files.complete(records, beside)
    if not paths:
        records.warnings.append(
            f"{folder} is empty, so it gives no boxes. Check that it is the right folder."
        )
    listings = [path for path in files if os.path.basename(path).lower() in names.NAME_FILES]
    if (
        listings
        and options.names is None
        and all(isinstance(label, int) for label in records.label.values)
    ):
        records.categories = names.read_categories(listings[0])
    return records


def _is_file_per_class(paths: list[str], truth: Records) -> bool:
    stems = list(map(stem, paths))
    if all(text_folders.DEVKIT_NAME.fullmatch(name) for name in stems):
        return bool(stems)
    as_class = Lookup.of_names(catalogs.classes_of(truth).names if truth.format != "yolo" else [])
    if not any(not name.isdigit() and as_class(name) != NOT_FOUND for name in stems):
        return False
    images = catalogs.images_of(truth)
    as_image = Lookup.of_files(
        [name or key for name, key in zip(images.file_names, images.ids, strict=True)]
    )
    return all(as_image(name) == NOT_FOUND for name in stems)
