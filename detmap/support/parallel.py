"""Spreading kernel calls over threads, and reporting how far they have come."""

from __future__ import annotations

import operator
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from detmap.errors import InputError, show
from detmap.support.cores import usable_cores
from detmap.support.crew import Crew

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

# Called with a stage's name and the share of it that is done.
progress: ContextVar[Callable[[str, float], None] | None] = ContextVar("progress", default=None)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)

# A task this size keeps its scratch arrays in a core's cache and still dwarfs the call overhead.
ROWS_PER_TASK = 1 << 16
_ROWS_PER_PASS = 1 << 17


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Set the thread count for this block, in this thread only. None keeps the current one."""
    if threads is not None and not (hasattr(threads, "__index__") and threads >= 1):
        raise InputError(f"threads is {show(threads)}. Give a whole number from 1 up.")
    token = _threads.set(_threads.get() if threads is None else operator.index(threads))
    try:
        yield
    finally:
        _threads.reset(token)


def thread_count() -> int:
    return _threads.get() or usable_cores()


def stream(
    work: Callable[[Task], Outcome], tasks: Sequence[Task], stage: str, *, ahead: int | None = None
) -> Generator[Outcome, None, None]:
    """Yield `work(task)` in task order, with at most `ahead` outcomes under way or waiting."""
    report = progress.get()
    with closing(_outcomes(work, tasks, ahead or len(tasks))) as outcomes:
        try:
            for done, outcome in enumerate(outcomes, start=1):
                if report:
                    report(stage, done / len(tasks))
                yield outcome
        finally:
            if report:
                report(stage, 1)


def run(
    work: Callable[[Task], object], tasks: Sequence[Task], stage: str, *, threaded: bool = True
) -> None:
    for _ in stream(work, tasks, stage, ahead=None if threaded else 1):
        pass


def _outcomes(
    work: Callable[[Task], Outcome], tasks: Sequence[Task], ahead: int
) -> Generator[Outcome, None, None]:
    workers = min(len(tasks), ahead)
    workers = min(workers, thread_count()) if workers > 1 else 1
    if workers <= 1:
        yield from map(work, tasks)
        return
    # glibc hands freed memory back to the system until it has seen a larger block freed. Without
    # this, every task would fault its scratch arrays in afresh. The block is never touched.
    np.empty(24 << 20, np.uint8)
    yield from Crew(work, tasks, ahead).outcomes(helpers=workers - 1)


def spans(starts: np.ndarray[Any, Any], most: int | None = None) -> list[tuple[int, int]]:
    """Cut groups, given by their first rows and the total, into runs of about equal work."""
    groups = len(starts) - 1
    if starts[-1] <= ROWS_PER_TASK:
        return [(0, groups)]
    tasks = -(-starts[-1] // ROWS_PER_TASK)
    tasks = min(tasks, most or tasks)
    cuts = np.searchsorted(starts, np.arange(1, tasks) * starts[-1] // tasks)
    return list(pairwise(sorted({0, *cuts.tolist(), groups})))


def by_rows(work: Callable[[slice], Outcome], rows: int) -> list[Outcome]:
    """Share one quick pass over a column among the threads, if it is long enough to gain."""
    if rows <= _ROWS_PER_PASS:
        return [work(slice(0, rows))]
    parts = [slice(first, first + _ROWS_PER_PASS) for first in range(0, rows, _ROWS_PER_PASS)]
    return list(_outcomes(work, parts, len(parts)))
