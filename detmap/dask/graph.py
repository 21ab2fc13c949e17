"""The graph: read, shuffle by image, match, shuffle by class, accumulate. Dask runs and retries it."""

from __future__ import annotations

import operator
import os
import warnings
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import dask
import dask.bytes
import dask.dataframe as dd
import distributed
import numpy as np
from fsspec.core import url_to_fs

from detmap.ap.envelope import PLAIN
from detmap.dask import point, stages
from detmap.data import Detections, Remarks
from detmap.diagnostics.signs import without_boxes
from detmap.errors import DetmapError, InputError, show
from detmap.evaluation.basis import Basis
from detmap.evaluation.confidence import GivenConfidence
from detmap.evaluation.entry import entry_point
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.options import (
    ScoringOptions,
    protocol_of,
)
from detmap.evaluation.sources import NoShapes, reading_keywords
from detmap.io.options import InputOptions, Unpack
from detmap.matching.ignore_rules import without_unscored
from detmap.matching.matcher import find_matches
from detmap.matching.matches import operating_threshold
from detmap.protocols import Protocol
from detmap.protocols.rules import CONDITIONS
from detmap.protocols.values import DISTRACTOR
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.operating_point import Choice, ClassRates, Tally, operating_point
from detmap.scoring.reading import Method
from detmap.scoring.summarize import summarise
from detmap.streaming.known_truth import KnownTruth
from detmap.support.dtypes import Ints
from detmap.support.parallel import thread_count
from detmap.support.run_files import note_read

PIECE_BYTES = 48 << 20
_OBJECTS_PER_PIECE = 1 << 19
_ONE_PROCESS_RULES = (
    *CONDITIONS,
    *("subsets", "metrics", "max_per_class", "order", "empty_images", "clip_to_image", "tile_nms"),
)
_NEED_EVERY_DETECTION = "only_detected_images", "classes", "image_ids", "settings"


@entry_point(ScoringOptions)
def evaluate(
    gt: Any,
    dt: str | os.PathLike[str],
    *,
    scheduler: str | distributed.Client | None = None,
    confidence: float | None = None,
    **options: Unpack[ScoringOptions],
) -> Evaluation:
    """Score boxes on a Dask cluster, so that no process holds all the detections.

    Parameters
    ----------
    gt
        As for `detmap.evaluate`. The client reads it whole.
    dt
        Parquet or JSON Lines: a file, folder or pattern that every worker can read.
    scheduler
        An address or a Client. Without one, a local cluster of `threads` processes is started
        and closed.
    confidence, **options
        As for `detmap.evaluate`. docs/clusters.md lists what a cluster refuses.

    Returns
    -------
    Evaluation
        The same figures as `detmap.evaluate` gives, but no curves and no analyses.

    Examples
    --------
    >>> evaluate("gt.json", "detections/*.parquet")  # doctest: +SKIP
    """
    rules = protocol_of(options)
    if (
        rules._spec.fields
        or rules.labels != "complete"
        or rules.ignore_field
        or rules.max_per_image
        or any(getattr(rules, rule) != getattr(Protocol, rule) for rule in _ONE_PROCESS_RULES)
        or rules.interpolation in PLAIN
        or rules.classes_averaged == "by-images"
    ):
        raise InputError(
            "a cluster scores only boxes, by AP, and not by the rules of lvis, openimages or the "
            "benchmarks. Score in "
            "one process, or in shards with --save-matches."
        )
    keywords = reading_keywords(options)
    reading = InputOptions.of(rules, keywords)
    given = None if confidence is None else GivenConfidence.of(confidence)
    refused = [name for name in _NEED_EVERY_DETECTION if name in keywords]
    if refused or (given and given.protocol):
        what = refused[0] if refused else "a saved threshold"
        raise InputError(
            f"{what} cannot be used on a cluster. Leave it out, or score in one process."
        )
    known, reading = KnownTruth.read(gt, reading)
    if (fields := known.truths.fields) and DISTRACTOR in fields and (fields[DISTRACTOR] == 1).any():
        raise InputError(
            "a cluster cannot excuse detections on distractors.\nScore in one process."
        )
    graph = _graph(_pieces(os.fspath(dt)), known, reading, given.choice if given else None)
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")  # there, objects outlive a worker
        client = scheduler
        if not isinstance(client, distributed.Client):
            client = stack.enter_context(_connect(client))
        try:
            return _evaluation(known, *client.gather(client.compute(graph)))
        except distributed.KilledWorker as error:
            raise DetmapError(
                f"workers kept dying: {error}\nGive each worker more memory."
            ) from error


def _evaluation(
    known: KnownTruth,
    accumulated: Accumulated,
    remarks: Remarks,
    method: Method,
    detected: Ints,
    choice: Choice,
    counts: tuple[Tally, ClassRates],
) -> Evaluation:
    images = len(known.truths.images)
    accumulated = replace(accumulated, images=images)
    protocol = accumulated.protocol
    iou = protocol.iou_thresholds[operating_threshold(protocol)]
    point = operating_point(*counts, choice, round(iou, 12), accumulated.classes, images)
    remarks = known.remarks.followed_by(remarks, Remarks(without_boxes(accumulated)))
    reading = method.with_counts(
        int(detected[0]), images, detected[1:] > 0, accumulated.objects[0] > 0
    )
    result = summarise(accumulated, point, counts[1], remarks, None, reading)
    source = NoShapes("a result from a cluster", "Score in one process")
    return Evaluation(**vars(result), basis=Basis(source, protocol, None, remarks))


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


def _pieces(pattern: str) -> list[tuple[str, Any]]:
    """Each piece of the input, in order, with the name that messages give it."""
    files, path = url_to_fs(pattern)
    names = files.find(path) if files.isdir(path) else files.glob(path)
    names = sorted(name for name in names if not name.rpartition("/")[2].startswith((".", "_")))
    if not names:
        raise InputError(
            f"no file matches {pattern}.\nGive a Parquet or JSON Lines file, folder or pattern."
        )
    note_read(*names)
    pieces = []
    for name in names:
        url, packed = files.unstrip_protocol(name), name.endswith(".gz")
        head = files.cat_file(name, 0, 1 << 16)
        if head.startswith(b"PAR1"):
            sizes = {"split_row_groups": "adaptive", "blocksize": PIECE_BYTES}
            parts = dd.read_parquet(url, dtype_backend="pyarrow", index=False, **sizes).to_delayed()
        elif packed or not head.strip() or head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{"):
            size = None if packed else PIECE_BYTES
            _, [parts] = dask.bytes.read_bytes(url, delimiter=b"\n", blocksize=size, sample=False)
        else:
            raise InputError(
                f"{name} is neither Parquet nor JSON Lines, so it cannot be split.\n"
                "Save it as one of those."
            )
        pieces += [
            (name if len(parts) == 1 else f"{name}, part {n}", part)
            for n, part in enumerate(parts, start=1)
        ]
    return pieces


def _graph(
    pieces: list[tuple[str, Any]],
    known: KnownTruth,
    options: InputOptions,
    confidence: Choice | None,
) -> list[Any]:
    def held(value: Any) -> Any:
        """One node for a value that many tasks use. Dask need not look inside it."""
        return dask.delayed(SimpleNamespace(value=value), traverse=False).value

    rules = options.protocol
    truths, _ = without_unscored(known.truths, Detections.none(), rules)
    # Images are joined piece by piece, so their list cannot grow to suit the detections.
    header = known.header._replace(lists_every_image=True)
    one_of_each = np.unique(truths.label * 2 + truths.crowd, return_index=True)[
        1
    ]  # to join classes by
    shared = held(KnownTruth(header, truths.take(one_of_each), Remarks())), held(options)
    read = [
        dask.delayed(stages.read_piece, nout=2)(piece, number, source, *shared)
        for number, (source, piece) in enumerate(pieces)
    ]
    kinds = stages.OBJECT + stages.CROWD * truths.crowd + stages.DIFFICULT * truths.difficult
    objects = stages.as_rows(truths, truths.area, kinds, -len(truths))
    starts = range(0, len(truths) + 1, _OBJECTS_PER_PIECE)
    chunks = [held(objects.iloc[at : at + _OBJECTS_PER_PIECE].copy()) for at in starts]
    frames = [*chunks, *(frame for frame, _ in read)]
    table = dd.from_delayed(frames, meta=objects.iloc[:0], verify_meta=False)

    counts = held(find_matches(truths, Detections.none(), rules).objects)
    whole = dask.delayed(stages.settle_whole)([report for _, report in read], *shared, counts)
    by_image = table.shuffle("image", ignore_index=True).to_delayed(optimize_graph=False)
    matched = [dask.delayed(stages.match_partition)(part, whole) for part in by_image]
    meta = stages.as_flag_rows(find_matches(truths.take(np.arange(0)), Detections.none(), rules))
    flags = dd.from_delayed(matched, meta=meta, verify_meta=False)
    by_class = flags.shuffle("label", ignore_index=True).to_delayed(optimize_graph=False)
    classes = [dask.delayed(stages.class_partition)(part, whole) for part in by_class]
    counted = point.counted(
        classes, whole, confidence, as_ultralytics=rules.summary == "ultralytics"
    )
    parts = list(map(dask.delayed(stages.accumulate_partition), classes))
    while len(parts) > 1:
        parts = [*parts[2:], dask.delayed(operator.add)(*parts[:2])]
    detected = dask.delayed(sum)(
        [dask.delayed(stages.detected_in)(part, whole) for part in matched]
    )
    return [parts[0], whole.remarks, whole.method, detected, *counted]
