"""Defaults that follow from a table's size. None reads a clock, the cores or the free memory."""

import numpy as np

from bcart_jax._data import MAX_ROWS
from bcart_jax._model.problem import Problem
from bcart_jax._tree.arrays import padding_for
from bcart_jax._tree.padding import power_of_two

GROUPS = 4
FEWEST_RUNGS = 4
USUAL_RUNGS = 8
MOST_RUNGS = 64
MOST_PROPOSED_WORDS = 2  # 64 levels. A proposal of whole trees reads every level at every node.
_GPU_FACTOR = 4
_FEW_LEAVES, _CAPPED_FACTOR = 16, 2  # Under so small a cap, the kernel remembers most leaves' sums.
# (the most rows x rules, restarts): harder problems get fewer and longer restarts.
_RESTARTS = ((1e5, 128), (5e5, 32), (1e8, 16), (np.inf, 8))
_SHORTEST_USEFUL_CHAIN = 50_000
# Easy problems converge sooner, and a move of whole trees would only slow them. The easiest get
# many restarts, and a group of those must wait longer.
_EARLIEST_HARD_STEP, _STEPS_PER_RESTART = 1 << 13, 256
_MOST_DRAWS = 16_384
_MOST_POOLED = 8192
_FEWEST_POOLED = 4, 16  # draws of each restart: of very many, and otherwise
_FEWEST_DRAWS = 128
_ROWS_TIMES_DRAWS = 1.6e7


def table_rows(problem: Problem) -> float:
    """Rows count by weight, so that a weight of 2 gives the run of a repeated row."""
    return float(min(max(problem.data.total_weight, 1), MAX_ROWS))


def default_restarts(problem: Problem, platform: str) -> int:
    size = table_rows(problem) * problem.model.rules.n_bins.sum() * problem.model.leaf.step_cost
    restarts = next(restarts for most, restarts in _RESTARTS if size <= most)
    return restarts * (1 if platform == "cpu" else _GPU_FACTOR)


def restarts_by_group(restarts: int) -> list[np.ndarray]:
    """The numbers of each group's restarts."""
    return np.array_split(np.arange(restarts), min(GROUPS, restarts))


def group_seeds(seed: int, n_groups: int) -> list[int]:
    return np.random.SeedSequence(seed).generate_state(n_groups).tolist()


def default_budget(problem: Problem, platform: str = "cpu") -> int:
    """The steps of all chains: about a minute on two cores at 1,000 rows, and fewer beyond."""
    is_capped = problem.most_leaves <= _FEW_LEAVES and table_rows(problem) > 1000
    factor = (_CAPPED_FACTOR if is_capped else 1) * (1 if platform == "cpu" else _GPU_FACTOR)
    return _usual_budget(problem) * factor


def default_steps_per_restart(problem: Problem) -> int:
    return _usual_budget(problem) // default_restarts(problem, "cpu")


def has_proved_hard(problem: Problem, step: int, n_rungs: int, share: float) -> bool:
    """Whether a group's chains are long, and have spent that share of the default budget."""
    earliest = max(_EARLIEST_HARD_STEP, _STEPS_PER_RESTART * default_restarts(problem, "cpu"))
    return step >= earliest and step * n_rungs >= share * default_steps_per_restart(problem)


def _usual_budget(problem: Problem) -> int:
    rows = table_rows(problem)
    core_seconds = 120 * max(1.0, rows / 1000) ** 0.25
    return int(core_seconds / ((250 + 0.7 * rows) * 1e-9 * problem.model.leaf.step_cost))


def most_rungs(problem: Problem) -> int:
    """Past this, a default run's chains would be too short to be of use."""
    affordable = power_of_two(default_steps_per_restart(problem) // _SHORTEST_USEFUL_CHAIN + 1) // 2
    return int(np.clip(affordable, FEWEST_RUNGS, MOST_RUNGS))


def affordable_trees(problem: Problem) -> int:
    """How many trees pooling can rescore in a few seconds. Longer tables have larger trees."""
    rows = table_rows(problem)
    cost = rows * max(1.0, rows / 1000) ** 0.5 * problem.model.leaf.step_cost
    return min(max(power_of_two(int(_ROWS_TIMES_DRAWS / cost)), _FEWEST_DRAWS), _MOST_POOLED)


def pooled_draws(problem: Problem, restarts: int) -> int:
    """Of each restart."""
    fewest = np.clip(_MOST_POOLED // restarts, *_FEWEST_POOLED)
    return max(int(fewest), affordable_trees(problem) // restarts)


def pooled_best_trees(problem: Problem) -> int:
    """By weight, and as many by fit."""
    return affordable_trees(problem) // 2


def kept_draws(problem: Problem, padding: int) -> int:
    """Of all restarts in a round. The adaptations learn from more than pooling can afford."""
    return max(affordable_trees(problem), _MOST_DRAWS * 32 // max(padding, 32))


def first_padding(problem: Problem) -> int:
    """A guess at the largest tree, to spare a compilation. It changes no draw."""
    usual = min(problem.most_leaves, 16 if problem.data.n_rows <= 256 else 32)
    return padding_for(max(usual, problem.fewest_leaves))
