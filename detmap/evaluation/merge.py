"""`merge`: scoring saved shards together."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from detmap.errors import InputError
from detmap.evaluation import scored
from detmap.evaluation.confidence import GivenConfidence
from detmap.evaluation.entry import entry_point
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.extras import Extras
from detmap.streaming import shard_file, shards
from detmap.support.run_files import note_read


@entry_point()
def merge(
    paths: Iterable[str | os.PathLike[str]],
    *,
    confidence: Any = None,
    bootstrap: int | None = None,
    seed: int = 0,
    slice_by: Any = None,
    attributes: Any = None,
    group_by: str | None = None,
    counts_by: Any = None,
    save_matches: str | os.PathLike[str] | None = None,
    threads: int | None = None,
) -> Evaluation:
    """Score saved matches as one data set.

    Parameters
    ----------
    paths
        Files that `save_matches` or `Evaluator.save` wrote. They may overlap.
    confidence
        The confidence threshold of the operating point: a number, or a choice from `threshold`
        or its file. By default it is where the smoothed F1 is best.
    bootstrap, seed
        Add 95% intervals, from that many resamples of the images.
    slice_by, attributes
        Add AP for each value of these image attributes. `attributes` is a table of them.
    group_by
        Resample images in groups, such as videos: an image attribute, or "folder".
    counts_by
        Add precision and recall at the operating point by "subset", "folder" or an image attribute.
    save_matches
        A file to write the merged matches to.
    threads
        By default, every core that the process may use. Results do not depend on it.

    Returns
    -------
    Evaluation
        The same as `evaluate` gives for all the images together.

    Examples
    --------
    >>> import tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> import detmap
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> _ = detmap.evaluate(gt, dt, save_matches=f"{folder.name}/a.npz")
    >>> merge([f"{folder.name}/a.npz"])
    <Result coco: AP 1.0000>
    >>> folder.cleanup()
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not listed:
        raise InputError("there are no files to merge. Give at least one.")
    note_read(*listed)
    extras = Extras.of(bootstrap, seed, slice_by, attributes, group_by, counts_by)
    given = None if confidence is None else GivenConfidence.of(confidence)
    parts = {os.fspath(path): shard_file.load(path) for path in listed}
    for path, part in parts.items():
        part.remarks.deviations[:] = [f"{path}: {note}" for note in part.remarks.deviations]
    whole = shards.merged(list(parts.values()))
    evaluation = extras.added_to(scored.of_shard(whole, "what merge gives", given))
    if save_matches is not None:
        shard_file.save(whole, save_matches)
    return evaluation
