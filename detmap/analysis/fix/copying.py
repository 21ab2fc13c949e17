"""Copying a folder of labels, with some of its files changed."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from detmap.errors import InputError
from detmap.io.folders import files_under
from detmap.support.atomic import link_or_copy
from detmap.support.spelling import IMAGE_SUFFIXES


def copy_tree(root: Path, copy: Path, edited: dict[str, bytes]) -> None:
    """Photos are linked. `edited` has the new contents of some paths, which need not exist."""
    start = Path(os.path.abspath(root))
    changed = {Path(os.path.abspath(path)): data for path, data in edited.items()}
    if copy.resolve().is_relative_to(start.resolve()):
        raise InputError(
            f"the copy would lie within {root}, among the labels.\nWrite it outside that folder."
        )
    for path in {*map(Path, files_under(start)), *changed}:
        target = copy / path.relative_to(start)
        target.parent.mkdir(parents=True, exist_ok=True)
        if path in changed:
            target.write_bytes(changed[path])
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            link_or_copy(path, target)
        elif path.suffix != ".cache":  # ultralytics' cache of the old labels
            shutil.copyfile(path, target)
