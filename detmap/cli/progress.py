"""A progress bar for runs that turn out to be long."""

from __future__ import annotations

import time
from typing import Any

QUIET_SECONDS = 1.0


class Bars:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._bar: Any = None

    def update(self, stage: str, done: float) -> None:
        if done >= 1:
            self.close()
        elif self._bar is not None:
            self._bar.desc = stage
            self._bar.update(done - self._bar.n)
        elif time.monotonic() - self._started > QUIET_SECONDS:
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}% |{bar:30}|"
            self._bar = tqdm(desc=stage, total=1, initial=done, leave=False, bar_format=layout)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
