"""Threads that work through a list of tasks, beside the thread that takes the outcomes.

A `ThreadPoolExecutor` leaves the caller idle and waits for each thread to start. With its import,
that was a quarter of the work on an everyday data set.
"""

from __future__ import annotations

import _thread
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Generic, TypeVar

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


class Crew(Generic[Task, Outcome]):
    def __init__(self, work: Callable[[Task], Outcome], tasks: Sequence[Task], ahead: int) -> None:
        self._work, self._tasks, self._ahead = work, tasks, ahead
        self._changed = threading.Condition()  # guards all that follows
        self._begun = 0
        self._taken = 0
        self._end = len(tasks)
        self._helpers: set[int] = set()  # the threads that have started and not yet finished
        self._outcomes: dict[int, Outcome] = {}
        self._errors: dict[int, BaseException] = {}

    def outcomes(self, helpers: int) -> Generator[Outcome, None, None]:
        """In task order. No work outlives the generator, so a later fork is safe."""
        try:
            with suppress(RuntimeError):  # if no thread can start, this one does it all
                for _ in range(helpers):
                    _thread.start_new_thread(copy_context().run, (self._help,))
            for place in range(len(self._tasks)):
                yield self._take(place)
        finally:
            with self._changed:
                self._end = 0
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._helpers)

    def _take(self, place: int) -> Outcome:
        def is_done() -> bool:
            return place in self._outcomes or place in self._errors

        while (other := self._claim(until=is_done)) is not None:
            self._do(other, Exception)  # Ctrl-C does not wait for its turn
        with self._changed:
            self._taken += 1
            self._changed.notify()
            if place in self._errors:
                raise self._errors.pop(place)
            return self._outcomes.pop(place)

    def _help(self) -> None:
        with self._changed:
            self._helpers.add(threading.get_ident())
        try:
            while (place := self._claim(until=lambda: self._begun >= self._end)) is not None:
                self._do(place, BaseException)
        finally:
            with self._changed:
                self._helpers.remove(threading.get_ident())
                self._changed.notify_all()

    def _claim(self, until: Callable[[], bool]) -> int | None:
        """Wait for a task that may begin. Give None as soon as `until` holds."""
        with self._changed:
            while not until():
                if self._begun < min(self._end, self._taken + self._ahead):
                    self._begun += 1
                    return self._begun - 1
                self._changed.wait()
        return None

    def _do(self, place: int, kept: type[BaseException]) -> None:
        try:
            self._outcomes[place] = self._work(self._tasks[place])
        except kept as error:
            self._errors[place] = error
        with self._changed:
            self._changed.notify_all()
