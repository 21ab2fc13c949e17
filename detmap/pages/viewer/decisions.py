"""A reviewer's decisions, kept on disk as a review list that `fix` takes."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from detmap.analysis.audit import review_list
from detmap.analysis.audit.result import ISSUE_COLUMNS
from detmap.analysis.audit.review_list import Entry
from detmap.data import Truths
from detmap.streaming.shards import truth_fingerprints
from detmap.support import export
from detmap.support.scalars import number

COLUMNS = [*ISSUE_COLUMNS, "decision"]
Key = tuple[Any, ...]


def usual_file(truths: Truths) -> Path:
    """One for each set of labels, wherever those lie."""
    digest = hashlib.sha256(truth_fingerprints(truths).tobytes())
    digest.update(
        ascii([truths.images.names, truths.classes.keeping(truths.classes.judged).names]).encode()
    )
    return Path(click.get_app_dir("detmap"), "reviews", f"{digest.hexdigest()[:16]}.csv")


def key_of(row: Mapping[str, Any]) -> Key:
    """The same for an issue and for its row in the file."""
    boxes = (number(row[prefix + side]) for prefix in ("", "new_") for side in "xywh")
    names = (str(row[name] or "").strip() for name in ("kind", "file_name", "class", "new_class"))
    return *names, number(row["object"]), *(f"{side:.6g}" for side in boxes)


class Decisions:
    """The file is read for each use, since another viewer may have changed it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()

    def entries(self) -> list[Entry]:
        entries = review_list.read(self.path) if self.path.exists() else []
        return [own._replace(cells=dict.fromkeys(COLUMNS, "") | own.cells) for own in entries]

    def by_issue(self) -> dict[Key, dict[str, Any]]:
        return {key_of(own.cells): own.cells | {"decision": own.decision} for own in self.entries()}

    def set(self, issue: Mapping[str, Any], decision: str | None) -> None:
        rows = self.by_issue()
        rows[key_of(issue)] = rows.get(key_of(issue), {}) | {**issue, "decision": decision}
        names = list(dict.fromkeys([*COLUMNS, *(name for row in rows.values() for name in row)]))
        export.write_csv(export.of_rows([*map(_with_numbers, rows.values())], names), self.path)


def _with_numbers(row: dict[str, Any]) -> dict[str, Any]:
    """As text, a negative number would be taken for a formula."""
    numeric = ("object", *(prefix + side for prefix in ("", "new_") for side in "xywh"))
    read = {name: number(row[name]) for name in numeric if row[name] not in ("", None)}
    return row | {name: int(value) if value.is_integer() else value for name, value in read.items()}
