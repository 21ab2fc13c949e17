"""`merge`: scoring saved shards together."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from detmap.api.evaluate import announce
from detmap.api.evaluator import score_shard
from detmap.diagnostics.signs import detected_part
from detmap.errors import InputError
from detmap.scoring.confidence import Confidence
from detmap.scoring.result import Result
from detmap.streaming import shard_file, shards
from detmap.support.parallel import using_threads
from detmap.uncertainty.extras import Extras


def merge(
    paths: Iterable[str | os.PathLike[str]],
    *,
    confidence: Any = None,
    bootstrap: int | None = None,
    seed: int = 0,
    slice_by: Any = None,
    attributes: Any = None,
    save_matches: str | os.PathLike[str] | None = None,
    threads: int | None = None,
) -> Result:
    """Score the files that `save_matches` or `Evaluator.save` wrote, as one data set."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not listed:
        raise InputError("there are no files to merge. Give at least one.")
    given = None if confidence is None else Confidence.of(confidence)
    with using_threads(threads):
        parts = [shard_file.load(path) for path in dict.fromkeys(listed)]
        for path, part in zip(dict.fromkeys(listed), parts, strict=True):
            part.remarks.deviations[:] = [
                f"{os.fspath(path)}: {note}" for note in part.remarks.deviations
            ]
        whole = shards.merged(parts)
        result = score_shard(
            whole, given, Extras.of(bootstrap, seed, slice_by, attributes), warn_of_unfed=False
        )
        if save_matches is not None:
            shard_file.save(whole, save_matches)
    if not whole.fed.all() and (detected := detected_part(result._matches)) is not None:
        result.warnings.append(
            f"only {detected.sum():,} of {len(detected):,} images have detections, and the objects "
            "in the rest count as missed. Check that no shard is missing."
        )
    announce(result.warnings)
    return result
