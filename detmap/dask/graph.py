"""The graph: read, shuffle by image, match, shuffle by class, tally. Dask runs and retries it."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import dask
import dask.bytes
import dask.dataframe as dd
import distributed
import numpy as np
from fsspec.core import url_to_fs

from detmap.api.evaluate import announce, choose_protocol
from detmap.dask import stages
from detmap.data import Detections, Images, Remarks, Truths
from detmap.errors import DetmapError, InputError, show
from detmap.geometry.boxes import BoxFormat
from detmap.io.load import load_truth
from detmap.io.options import InputOptions
from detmap.io.records import Keys
from detmap.matching.matcher import find_matches
from detmap.protocols import Protocol
from detmap.scoring.confidence import Confidence
from detmap.scoring.result import Result
from detmap.scoring.summarize import summarise
from detmap.support.parallel import thread_count

PIECE_BYTES = 48 << 20
_OBJECTS_PER_PIECE = 1 << 19
_NEED_EVERY_DETECTION = "only_detected_images", "classes", "image_ids"


def evaluate(
    gt: Any,
    dt: str | os.PathLike[str],
    *,
    scheduler: str | distributed.Client | None = None,
    protocol: str | Protocol = "coco",
    geometry: str | None = None,
    sigmas: Any = None,
    iou: float | Sequence[float] | None = None,
    max_detections: int | Sequence[int] | None = None,
    class_agnostic: bool | None = None,
    confidence: float | None = None,
    threads: int | None = None,
    **input_options: Any,
) -> Result:
    """Score Parquet or JSON Lines detections, given as a file, folder or pattern, on a cluster.

    `scheduler` is an address or a Client. Without one, a local cluster of `threads` processes is
    started and closed. The result equals that of `detmap.evaluate`.
    """
    rules = choose_protocol(protocol, iou, max_detections, class_agnostic, geometry, sigmas)
    options = InputOptions(protocol=rules, **input_options)
    if (
        rules.geometry != "bbox"
        or rules.labels != "complete"
        or rules.ignore_field
        or rules.max_per_image
    ):
        raise InputError(
            "a cluster scores only boxes, and not by the rules of lvis or openimages. Score in "
            "one process, or in shards with --save-matches."
        )
    given = None if confidence is None else Confidence.of(confidence)
    if refused := [name for name in _NEED_EVERY_DETECTION if getattr(options, name)] + [
        "a saved threshold"
    ] * bool(given and given.saved):
        raise InputError(
            f"{refused[0]} cannot be used on a cluster. Leave it out, or score in one process."
        )
    remarks = Remarks()
    truth, truths = load_truth(gt, options, remarks)
    # Pieces are joined apart, so the lists of images and classes cannot grow to suit them.
    empty = Keys(np.empty(0, np.int32), [])
    header = replace(
        truth,
        image=empty,
        label=empty,
        boxes=np.empty((0, 4)),
        numbers={},
        ids=None,
        locator=None,
        faults=[],
        images=[],
        categories=[],
        complete=True,
        format="coco" if truth.format == "table" else truth.format,
    )

    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Sending large graph"
        )  # in the graph, objects outlive a worker
        pieces = _pieces(os.fspath(dt))
        client = (
            scheduler
            if isinstance(scheduler, distributed.Client)
            else stack.enter_context(_connect(scheduler, threads))
        )
        graph = _graph(pieces, header, truths, options, rules, given.value if given else None)
        try:
            accumulated, reports = client.gather(client.compute(graph))
        except distributed.KilledWorker as error:
            raise DetmapError(
                f"workers kept dying: {error}\nGive each worker more memory."
            ) from error
    for report in reports:
        remarks.warnings += report.warnings
        remarks.deviations += report.deviations
    result = summarise(replace(accumulated, images=len(truths.images)), remarks, None)
    announce(result.warnings)
    return result


def _connect(address: str | None, threads: int | None) -> Any:
    if address is None:
        workers = threads or thread_count()
        return distributed.Client(
            n_workers=workers, threads_per_worker=1, dashboard_address=None, set_as_default=False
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
    pieces = []
    for name in names:
        url, packed = files.unstrip_protocol(name), name.endswith(".gz")
        head = files.cat_file(name, 0, 1 << 16)
        if head.startswith(b"PAR1"):
            table = dd.read_parquet(
                url,
                split_row_groups="adaptive",
                blocksize=PIECE_BYTES,
                dtype_backend="pyarrow",
                index=False,
            )
            parts = table.to_delayed()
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
    header: Any,
    truths: Truths,
    options: InputOptions,
    rules: Protocol,
    confidence: float | None,
) -> list[Any]:
    def held(value: Any) -> Any:
        """One node for a value that many tasks use. Dask need not look inside it."""
        return dask.delayed(_Held(value), traverse=False).value

    no_objects = truths.take(np.arange(0))
    shared = held(header), held(no_objects), held(options)
    read = [
        dask.delayed(stages.read_piece, nout=2)(piece, number, source, *shared)
        for number, (source, piece) in enumerate(pieces)
    ]
    kinds = stages.OBJECT + stages.CROWD * truths.crowd + stages.DIFFICULT * truths.difficult
    objects = stages.as_rows(truths, truths.area, kinds, -len(truths))
    chunks = [
        held(objects.iloc[at : at + _OBJECTS_PER_PIECE].copy())
        for at in range(0, len(truths) + 1, _OBJECTS_PER_PIECE)
    ]
    reports = dask.delayed(list)([report for _, report in read])
    table = dd.from_delayed(
        [*chunks, *(frame for frame, _ in read)], meta=objects.iloc[:0], verify_meta=False
    )

    formats = dask.delayed(_formats)(truths.box_format, reports)
    classes = held(truths.classes)
    by_image = table.shuffle("image", ignore_index=True).to_delayed(optimize_graph=False)
    matched = [
        dask.delayed(stages.match_partition)(part, formats, classes, held(rules))
        for part in by_image
    ]
    meta = stages.match_partition(objects.iloc[:0], ("xywh", "xywh"), truths.classes, rules)
    by_class = dd.from_delayed(matched, meta=meta, verify_meta=False).shuffle(
        "label", ignore_index=True
    )

    nothing = Detections.none()
    counts = find_matches(truths, nothing, rules).objects
    blank = find_matches(replace(no_objects, images=Images([], [])), nothing, rules)
    common = held(blank), held(counts), dask.delayed(stages.grid_of)(reports), confidence
    accumulated = [
        dask.delayed(stages.tally_partition)(part, *common)
        for part in by_class.to_delayed(optimize_graph=False)
    ]
    while len(accumulated) > 1:
        accumulated = [*accumulated[2:], dask.delayed(operator.add)(*accumulated[:2])]
    return [accumulated[0], reports]


class _Held:
    def __init__(self, value: Any) -> None:
        self.value = value


def _formats(truth: BoxFormat, reports: list[stages.Report]) -> tuple[BoxFormat, BoxFormat]:
    found = {report.box_format for report in reports if report.box_format}
    if len(found) > 1:
        raise InputError(
            "the detections' files give their boxes in different formats.\nGive them one schema."
        )
    return truth, found.pop() if found else "xywh"
