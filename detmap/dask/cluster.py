"""`evaluate` on a cluster: the workers match, and the client scores their flags as `merge` would."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import distributed
import numpy as np

from detmap.dask.graph import Graph
from detmap.dask.stages import Plan
from detmap.data import Remarks
from detmap.errors import DetmapError, InputError, show
from detmap.evaluation import scored
from detmap.evaluation.entry import entry_point
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.extras import Extras
from detmap.evaluation.options import ScoringOptions
from detmap.evaluation.pipeline import Pipeline
from detmap.io.join.classes import unjudged_line
from detmap.io.join.subsets import wanted_images
from detmap.io.options import Unpack
from detmap.streaming import shard_file, shards
from detmap.streaming.running import RunningRemarks
from detmap.streaming.shards import Shard
from detmap.support.dtypes import Ints
from detmap.support.parallel import thread_count


@entry_point(ScoringOptions)
def evaluate(
    gt: Any,
    dt: Any,
    *,
    scheduler: str | distributed.Client | None = None,
    confidence: Any = None,
    bootstrap: int | None = None,
    seed: int = 0,
    slice_by: str | Sequence[str] | None = None,
    attributes: Any = None,
    group_by: str | None = None,
    counts_by: Any = None,
    save_matches: str | os.PathLike[str] | None = None,
    **options: Unpack[ScoringOptions],
) -> Evaluation:
    """Score on a Dask cluster, so that no process holds all the shapes.

    Parameters
    ----------
    gt, dt
        As for `detmap.evaluate`, at paths that every worker can read. Parquet and JSON Lines
        are read in pieces, and may be patterns. docs/clusters.md has the details.
    scheduler
        An address or a Client. Without one, a local cluster of `threads` processes is started
        and closed.
    confidence, bootstrap, seed, slice_by, attributes, group_by, counts_by, save_matches, **options
        As for `detmap.evaluate`.

    Returns
    -------
    Evaluation
        The figures of `detmap.evaluate`. Like what `merge` gives, it has no shapes.

    Examples
    --------
    >>> evaluate("gt.json", "detections/*.parquet")  # doctest: +SKIP
    """
    extras = Extras.of(bootstrap, seed, slice_by, attributes, group_by, counts_by)
    pipeline = Pipeline(gt, [dt], options, count=1, confidence=confidence)
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")  # there, input outlives a worker
        client = scheduler
        if not isinstance(client, distributed.Client):
            client = stack.enter_context(_connect(client))
        try:
            plan, remarks, runs = Graph(client).matched(gt, dt, pipeline.options)
        except distributed.KilledWorker as error:
            raise DetmapError(
                f"workers kept dying: {error}\nGive each worker more memory."
            ) from error
    whole = _merged(plan, remarks, runs)
    del runs
    evaluation = extras.added_to(scored.of_cluster(whole, plan.method, pipeline.confidence))
    if save_matches is not None:
        shard_file.save(whole, save_matches)
    return evaluation


def _connect(address: str | None) -> Any:
    if address is None:
        return distributed.Client(
            n_workers=thread_count(),
            threads_per_worker=1,
            dashboard_address=None,
            set_as_default=False,
        )
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach the scheduler {show(address)}: {error}.\nCheck its address."
        ) from error


def _merged(
    plan: Plan, of_pieces: list[RunningRemarks], runs: list[tuple[Shard, Ints, int]]
) -> Shard:
    parts, objects, unjudged = zip(*runs, strict=True)
    whole = shards.merged(parts)
    remarks = plan.remarks.followed_by(_summed(of_pieces))
    wanted = wanted_images(plan.images, np.concatenate(objects), whole.fed, plan.options, remarks)
    # What only a sample shows is taken from one run, or each would tell of it in other figures.
    largest = max(parts, key=lambda part: len(part.matches.object_image))
    signs = [
        part.remarks if part is largest else replace(part.remarks, warnings=[]) for part in parts
    ]
    remarks = remarks.followed_by(_summed(signs), Remarks([], unjudged_line(sum(unjudged))))
    whole = replace(whole if wanted.all() else whole.of_images(wanted), remarks=remarks)
    return replace(whole, matches=whole.matches.within_class_limit(of_one_source=True))


def _summed(parts: Sequence[Any]) -> Remarks:
    total = RunningRemarks()
    for part in parts:
        total.add(part)
    return Remarks([], [line for part in parts for line in part.deviations]).followed_by(
        total.summed()
    )
