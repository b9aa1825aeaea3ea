"""The two things that a search asks of a back end, and the loop that batches many searches' asks.

A job is a header, a path and a tree. The tree is applied to one sample's rows at the path's end.

- To **evaluate** is to give each node, in preorder, its score and gain as a leaf, the log prior of
  its split and, if a column has a direction, a number that rises with its prediction. A node of too
  few rows has a score of minus infinity.
- To **refit** is to find the best rule for the tree's root, with both of its subtrees held. All
  cuts are scored at once, from histograms. With a zoom, only cuts near the present one are tried.
  On a column with a direction, the two sides as wholes must be in order.
"""

import struct
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

HEADER = struct.Struct("d4i")  # the rate, the sample, the path's depth, the column and the zoom
EVALUATE, EVERY_COLUMN = -2, -1  # in place of a column
DENSE, DENSE_BITS = -1, 4  # in place of a zoom: the whole column, in 16 times as many bins
RANKED = 8

Result = TypeVar("Result")
# Yields whether to refit and the job, and is sent the answer.
Task = Generator[tuple[bool, bytes], Any, Result]


class Refit(NamedTuple):
    gain: float  # over one leaf; minus infinity if no rule is allowed
    rule: bytes
    columns: tuple[int, ...]  # the best `RANKED`, filled up with -1


class BackEnd(Protocol):
    name: str

    def evaluate(self, jobs: Sequence[bytes]) -> list[list[float]]:
        """For each job, a list that starts with four numbers for each node."""

    def refit(self, jobs: Sequence[bytes]) -> list[Refit]: ...


def run_together(back_end: BackEnd, tasks: Sequence[Task[None]]) -> None:
    """Run the tasks to their ends, with one batch of each kind of job for all of them."""
    answered: list[tuple[Task[None], Any]] = [(task, None) for task in tasks]
    while answered:
        waiting: tuple[list[Any], list[Any]] = [], []
        for task, answer in answered:
            try:
                refits, job = task.send(answer)
            except StopIteration:
                continue
            waiting[refits].append((task, job))
        answered = []
        for refits, asked in (False, waiting[0]), (True, waiting[1]):
            if asked:
                askers, jobs = zip(*asked, strict=True)
                answers: list[Any] = back_end.refit(jobs) if refits else back_end.evaluate(jobs)
                answered += zip(askers, answers, strict=True)
