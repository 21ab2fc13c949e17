"""Pascal VOC's XML: a file per image."""

from __future__ import annotations

from pathlib import Path

from detmap.errors import InputError, show
from detmap.io.folders import relative_names
from detmap.io.formats.drawings import Drawings
from detmap.io.formats.source import Source
from detmap.io.parsing.xml_tree import roots, starts_with, text_at
from detmap.io.records import Records
from detmap.io.sources import text_of
from detmap.io.spelling import stem


def recognises(source: Source) -> bool:
    return starts_with(source.head, "annotation")


def read(source: Source) -> Records:
    drawings = Drawings(source.name, "voc")
    paths = _in_split(source.given, source.paths, source.options.split)
    parsed = roots(paths, source.shown(paths), "annotation")
    for (root, where), name in zip(parsed, relative_names(source.folder, paths), strict=True):
        size = text_at(root, "size/width"), text_at(root, "size/height")
        drawings.add_image_of_file(name, text_at(root, "filename") or "", *size)
        for count, item in enumerate(root.findall("object"), start=1):
            corners = [text_at(item, f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
            label, difficult = text_at(item, "name"), text_at(item, "difficult")
            drawings.add(f"{where}, object {count}", label, corners, difficult=difficult)
    return drawings.records()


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
