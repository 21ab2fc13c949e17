"""The tasks: read in pieces, decide the join once, deal by image and match. Dask runs and retries them."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any, NamedTuple

import distributed
import numpy as np
from dask.sizeof import sizeof

from detmap.dask import stages
from detmap.dask.outlines import Outline
from detmap.dask.pieces import Piece, TablePiece, pieces_of
from detmap.dask.stages import Plan, Start
from detmap.data import Boxes
from detmap.errors import InputError
from detmap.io.options import InputOptions
from detmap.io.records import Records
from detmap.streaming.running import RunningRemarks
from detmap.streaming.shards import Shard
from detmap.support.dtypes import Ints
from detmap.support.parallel import using_threads
from detmap.support.run_files import note_read, read_so_far, tracking


def _bytes_in(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict):
        return sum(map(_bytes_in, value.values()))
    if isinstance(value, tuple):
        return sum(map(_bytes_in, value))
    if is_dataclass(value):
        return sum(_bytes_in(getattr(value, column.name)) for column in fields(value))
    return 0


sizeof.register((Records, Boxes, Shard), _bytes_in)  # so that a worker knows when to spill them


class Dealt(NamedTuple):
    """Futures, but for the plan that the client holds."""

    plan: Plan
    shared_plan: Any
    objects: list[Any]  # per piece, a list with a share for each run
    detections: list[Any]
    remarks: list[RunningRemarks]


def _on_one_thread(stage: Callable[..., Any], *arguments: Any) -> Any:
    with using_threads(1):
        return stage(*arguments)


def _noting_files(stage: Callable[..., tuple[Any, ...]]) -> tuple[Any, ...]:
    """The files that it read come last, so that the client writes over none of them."""
    with tracking():
        return *stage(), read_so_far()


class Graph:
    def __init__(self, client: distributed.Client) -> None:
        self.client = client
        self.workers = max(sum(client.nthreads().values()), 1)

    def matched(
        self, gt: Any, dt: Any, options: InputOptions
    ) -> tuple[Plan, list[RunningRemarks], list[tuple[Shard, Ints, int]]]:
        cannot_be_cut = options.settings or options.protocol.tile_nms is not None
        pieces = [] if cannot_be_cut else pieces_of(dt)
        dealt = self._in_pieces(gt, dt, pieces, options) if pieces else self._whole(gt, dt, options)
        plan, remarks = dealt.plan, dealt.remarks
        runs = [self._run(dealt, run) for run in range(len(plan.runs) - 1)]
        del dealt  # or the workers would keep every share to the end
        return plan, remarks, [runs.pop(0).result() for _ in range(len(runs))]

    def _run(self, dealt: Dealt, run: int) -> Any:
        objects = [self._item(own, run) for own in dealt.objects]
        detections = [self._item(own, run) for own in dealt.detections]
        return self._submit(stages.matched, dealt.shared_plan, run, objects, detections)

    def _whole(self, gt: Any, dt: Any, options: InputOptions) -> Dealt:
        if isinstance(dt, str | os.PathLike) and not os.path.exists(dt):
            raise InputError(
                f"{dt} is no file or folder here, and matches no files that can be read in pieces."
                "\nA pattern or an address needs Parquet or JSON Lines, with a row for each box, "
                "and no --settings or tiles."
            )
        loaded = self._read(partial(stages.loaded_whole, gt, dt, options, self.workers))
        plan, objects, detections = (self._item(loaded, at) for at in range(3))
        return Dealt(plan.result(), plan, [objects], [detections], [])

    def _in_pieces(self, gt: Any, dt: Any, pieces: Sequence[Piece], options: InputOptions) -> Dealt:
        found = [self._submit(partial(stages.read_detections, own, options)) for own in pieces]
        truth_pieces = _truth_pieces(gt, options)
        read = [self._submit(partial(stages.read_truth, own, options)) for own in truth_pieces]
        read = read or [self._read(partial(stages.read_truth, gt, options))]
        truths = [self._item(own, 0) for own in read]
        settled = self._item(read[0], 1)
        mask_sizes = self._submit(operator.attrgetter("normalized"), truths[0])
        outlines = [self._submit(Outline.of, own, settled, mask_sizes) for own in found]
        truth = [self._submit(Outline.of, own, settled) for own in truths if truth_pieces]
        stage = partial(
            stages.joining, names=(str(gt) if truth_pieces else "", str(dt)), workers=self.workers
        )
        joined = self._submit(stage, truth or truths[0], outlines, settled)
        joining = self._item(joined, 0)
        plan = self._submit(operator.attrgetter("plan"), joining)

        objects = self._deal(stages.dealt_objects, truths, truth, joining)
        detections = self._deal(stages.dealt_detections, found, outlines, joining)
        reports = [self._item(own, 0) for own in (*objects, *detections)]
        objects = [self._item(own, 1) for own in objects or [joined]]
        detections = [self._item(own, 1) for own in detections]
        del found, read, truths, joined
        return Dealt(plan.result(), plan, objects, detections, [own.result() for own in reports])

    def _deal(self, stage: Any, pieces: list[Any], outlines: list[Any], joining: Any) -> list[Any]:
        sizes = [self._submit(_sizes_of, own) for own in outlines]
        starts = np.cumsum([Start(), *(own.result() for own in sizes)], axis=0)[:-1].tolist()
        return [
            self._submit(partial(stage, start=Start(*start)), piece, joining)
            for piece, start in zip(pieces, starts, strict=False)
        ]

    def _read(self, stage: Callable[[], tuple[Any, ...]]) -> Any:
        read = self._submit(partial(_noting_files, stage))
        note_read(*self._item(read, -1).result())
        return read

    def _submit(self, stage: Callable[..., Any], *futures: Any) -> Any:
        """Other arguments go in a partial, since Dask would look inside them for tasks."""
        name = getattr(getattr(stage, "func", stage), "__name__", "field")
        task = partial(_on_one_thread, stage)
        return self.client.submit(task, *futures, key=f"{name}-{os.urandom(16).hex()}")

    def _item(self, future: Any, place: int) -> Any:
        return self._submit(operator.getitem, future, place)


def _sizes_of(outline: Outline) -> tuple[int, int, int]:
    return outline.rows, len(outline.records), len(outline.labels.written)


def _truth_pieces(gt: Any, options: InputOptions) -> list[TablePiece]:
    """None, unless it is a plain table that nothing else has to be joined to."""
    others = options.images, options.image_labels, options.hierarchy, options.split
    if options.normalized or options.gt_normalized or any(own is not None for own in others):
        return []
    return [
        piece
        for piece in pieces_of(gt)
        if isinstance(piece, TablePiece) and not (piece.layout.groups or piece.layout.open_images)
    ]
