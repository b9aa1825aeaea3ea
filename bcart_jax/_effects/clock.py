"""A fit's time limit, and its progress before and after the search."""

import math
import time

from tqdm import tqdm

_SECONDS_BEFORE_PROGRESS = 2.0


class Clock:
    def __init__(self, max_time: float | None = None, verbose: bool = False) -> None:
        self.verbose, self._limit, self._started = verbose, max_time or math.inf, time.time()
        self.has_cut_short = False
        words, delay = "Effect tree: {desc} at {elapsed}", _SECONDS_BEFORE_PROGRESS
        self._line = tqdm(bar_format=words, delay=delay, leave=False, disable=not verbose)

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
        self._line.set_description_str(stage, refresh=False)
        self._line.update()

    def close(self) -> None:
        self._line.close()
