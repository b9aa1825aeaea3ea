"""What happens between the chunks of a run: the progress bar and checkpoints."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from bcart_jax._estimators.rescue import write_or_rescue
from bcart_jax._io import files
from bcart_jax._io.checkpoints import Checkpoint, Fingerprint
from bcart_jax._model.problem import Problem
from bcart_jax._notices import notify
from bcart_jax._sampler.posterior import Progress
from bcart_jax._sampler.run import Run

CHECKPOINT_SECONDS = 10.0
# Most fits stop long before their budget, so it is shown as a limit and not as a bar to fill.
_UNTIL_CONVERGED = "{desc}: {n_fmt} steps in {elapsed}, of {total_fmt} at most"


class Watcher:
    def __init__(
        self, problem: Problem, settings: dict[str, Any], path: files.PathLike | None, bar: tqdm
    ) -> None:
        self._path, self._bar, self._settings = path, bar, settings
        self._table = None if path is None else Fingerprint.of(problem)
        self._due = 0.0

    def update(self, progress: Progress) -> None:
        self._bar.set_description_str(
            f"Waiting for {progress.awaited}" if progress.awaited else "Sampling", refresh=False
        )
        self._bar.bar_format = _UNTIL_CONVERGED if progress.awaited else None
        self._bar.total = progress.budget
        self._bar.update(progress.steps - self._bar.n)
        if time.monotonic() >= self._due:
            self.keep(progress.run)

    def keep(self, run: Run | None, is_last: bool = False) -> None:
        if self._path is None or self._table is None or run is None:
            return
        write = write_or_rescue if is_last else files.write
        try:
            write(self._path, "checkpoint", Checkpoint(self._settings, self._table, run))
        except OSError as error:  # The run is worth more than its copy.
            notify(f"{error.strerror}.{' The run goes on without it.' * (not is_last)}")
        self._due = time.monotonic() + CHECKPOINT_SECONDS


@contextmanager
def watch(
    problem: Problem, settings: dict[str, Any], path: files.PathLike | None, verbose: bool
) -> Iterator[Watcher]:
    with tqdm(
        desc="Compiling",
        bar_format="{desc}",
        unit=" steps",
        unit_scale=True,
        mininterval=0.5,
        disable=not verbose,
    ) as bar:
        yield Watcher(problem, settings, path, bar)
        if verbose and bar.bar_format:
            bar.bar_format = "Sampled {n_fmt} steps in {elapsed}"
