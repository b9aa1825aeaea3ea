"""A fit's time limit, and its progress before and after the search."""

import math
import time
from typing import Any

from tqdm import tqdm

_SECONDS_BEFORE_PROGRESS = 2.0


class Clock:
    def __init__(self, max_time: float | None = None, verbose: bool = False) -> None:
        self.verbose, self._limit, self._started = verbose, max_time or math.inf, time.time()
        self.has_cut_short = False
        self._line: tqdm[Any] | None = None

    def left_until(self, share: float) -> float | None:
        """The seconds until that share of the limit has passed, if there is one."""
        left = self._started + share * self._limit - time.time()
        return None if left == math.inf else max(left, 1e-3)

    def is_past(self, share: float) -> bool:
        """Whoever asks leaves some work undone if so."""
        is_past = time.time() > self._started + share * self._limit
        self.has_cut_short |= is_past
        return is_past

    def show(self, stage: str) -> None:
        if self.verbose and (elapsed := time.time() - self._started) > _SECONDS_BEFORE_PROGRESS:
            if self._line is None:
                self._line = tqdm(bar_format="{desc}", leave=False)
            self._line.set_description_str(
                f"Effect tree: {stage} at {tqdm.format_interval(elapsed)}"
            )

    def close(self) -> None:
        """It leaves the line to another, until the next stage is shown."""
        if self._line is not None:
            self._line.close()
        self._line = None
