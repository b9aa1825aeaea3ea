"""Grows the graph of the graph move before each segment, from races and the group's own trees.

The graph is fixed while in use, and segments lengthen without bound, so adaptation fades.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bcart_jax._native import load_rows
from bcart_jax._sampler.adaptation import races
from bcart_jax._sampler.adaptation.base import Adaptation
from bcart_jax._sampler.adaptation.ladder import LadderAdaptation
from bcart_jax._sampler.adaptation.rules import RuleAdaptation
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.rounds import ends_round, segment_end, segment_length
from bcart_jax._sampler.kernels.base import SWEEP, Target
from bcart_jax._sampler.kernels.compiled_moves import has_compiled_moves
from bcart_jax._sampler.kernels.graph_move import Explorer, Graph, GraphMove, Pace, Splits
from bcart_jax._tree.arrays import concatenate, take
from bcart_jax._tree.rules import Rule

_MOST_ROWS, _MOST_LEAVES = 4096, 48  # A graph holds too little of a larger tree's posterior.
_FEW_LEAVES, _FEWEST_TRIPS = 16, 2  # Larger trees need so many for each restart, in a round.
_MOST_DRAWS = 2048
_LEAST_COOLED = 0.3  # The trees of hotter chains have little in common with the draws.
# Steps for each of the ladder's own: to walk, to race, and of the cold chain.
_WALKING, _RACING, _COLD = 0.4, 0.1, 0.75
_MANY_LEAVES = 24  # Smaller trees walk and race less, in proportion.
_MOST_WALKING = 1 << 23  # steps before a segment, which bounds the wait and the memory
# A full race takes this many steps for each row and squared leaf, and its walks a share of those.
# It finds families that any number of smaller races miss.
_FULL_RACE, _MOST_RACING, _WALKING_AFTER = 16, 1 << 26, 0.25
_RACES_OF_ONE_SIZE = 5  # Later ones grow, so that a longer run also searches deeper.
_STEPS_BETWEEN_JUMPS, _JUMPS_ALONE = 64, 3  # the second in each sweep, where there is no ladder
# Trees take their shape on these rungs, so steps there are what makes round trips.
_WARM_BETAS, _WARM_STEPS = (0.2, 0.75), 2 * SWEEP
_AMPLE_ROUND_TRIPS = 4  # for each restart, in the last three quarters of the run
_COLD_WITH_TRIPS = 3.0  # The ladder has then done its part, and precision comes from jumps.
_OF_GRAPH = (
    ("graph_positions", "uint32", "split"),
    ("graph_tests", "uint32", "split"),
    ("graph_subsets", "uint32", "split word"),
    ("graph_visits", "float32", "split"),
    ("graph_log_total", "float64", ""),
    ("graph_leaves", "float64", ""),
    ("graph_explained", "float64", ""),
)


class GraphAdaptation(Adaptation):
    learns = (*_OF_GRAPH, *races.LEARNS)
    starts_late = True

    def start(self, group: Group) -> Group:
        own = {key for key, *_ in self.learns}
        return replace(group, learned={k: v for k, v in group.learned.items() if k not in own})

    def adapt(self, group: Group) -> Group:
        if self.is_on(group):
            return self.explored(group)
        if has_graph(group):  # A run that goes on with another back end has to do without.
            group = self.start(group)
            return group if group.n_rungs > 1 else LadderAdaptation(self.problem).start(group)
        if self.is_due(group):
            return replace(self.explored(group), warm_up=group.step)  # Earlier draws are noisier.
        return group

    def is_due(self, group: Group) -> bool:
        """On large trees, ladders that seldom get about first have half of the default budget.

        Their chains hold many families, and so predict better than a graph that has yet to
        converge. A cap that the trees press on is no price for each leaf, as a graph assumes.
        """
        sizes = group.trees.n_leaves[:, 0]
        is_early = (
            ends_round(group.step)
            and plan.has_proved_hard(self.problem, group.step, group.n_rungs, 1 / 32)
            and not group.learned["independence"]
            and (sizes.mean() <= _FEW_LEAVES or group.last_trips >= _FEWEST_TRIPS * group.restarts)
        )
        return (
            (is_early or self.races_in_full(group))
            and sizes.max() < self.problem.most_leaves
            and sizes.mean() <= _MOST_LEAVES
            and group.betas[-1] == 0
            and self._suits
        )

    def races_in_full(self, group: Group) -> bool:
        """Ladders that have stood the first races make better use of the time."""
        start = segment_end(group.step) - segment_length(group.step)
        return group.n_rungs == 1 or (
            races.count(group) < races.FEWEST
            and _mean_leaves(group) > _FEW_LEAVES
            and plan.has_proved_hard(self.problem, start, group.n_rungs, 1 / 2)
            and self._full_race(group) <= _MOST_RACING
        )

    def explored(self, group: Group) -> Group:
        """With a graph for the coming segment. Warm chains' trees bring it what they have found."""
        betas = group.ladders.betas
        is_warm, draws = betas > _LEAST_COOLED, group.past_draws(_MOST_DRAWS)
        trees = concatenate([take(group.trees, is_warm), draws])
        betas = np.append(betas[is_warm], np.ones(len(draws.n_leaves)))
        earlier, is_full = self._graph(group), self.races_in_full(group)
        stream = group.seed << 32 ^ segment_end(group.step)
        n_wanted = group.restarts if is_full or races.count(group) else 0  # to start anew from
        graph, raced_total, from_graph = self._explorer(group).explore(
            earlier, trees, betas, stream, *self._efforts(group), n_wanted
        )
        (positions, rules, visits), *summary = graph
        arrays = positions, *rules, visits, *map(np.array, summary)
        learned = dict(zip((key for key, *_ in _OF_GRAPH), arrays, strict=True))
        group = replace(group, learned={**races.NO_RACES, **group.learned, **learned})
        return races.after(group, raced_total if is_full else None, earlier.log_total, from_graph)

    def is_on(self, group: Group) -> bool:
        return has_graph(group) and self._suits

    def kernel(self, group: Group) -> GraphMove:
        explorer = self._explorer(group)
        return GraphMove(explorer.moves, explorer.choices(self._graph(group)), _pace(group))

    def steps_to_adapt(self, group: Group) -> int:
        return sum(self._efforts(group)) if self.is_on(group) or self.is_due(group) else 0

    def extra_steps(self, group: Group) -> float:
        if not self.is_on(group):
            return 0.0
        pace, (least, most) = _pace(group), _WARM_BETAS
        n_warm = np.count_nonzero((least < group.betas) & (group.betas < most))
        in_a_sweep = int(pace.jumps * pace.cold_steps + n_warm * pace.warm_steps)
        exploring = self.steps_to_adapt(group) / segment_length(group.step)
        return group.restarts * in_a_sweep / SWEEP + exploring

    def _efforts(self, group: Group) -> tuple[int, int]:
        """The steps of the walks and of the races, before a segment."""
        full = self._full_race(group)
        if self.races_in_full(group):
            racing = max(full, full * races.count(group) // _RACES_OF_ONE_SIZE)
            return min(_MOST_WALKING, int(_WALKING_AFTER * full)), min(racing, _MOST_RACING)
        ladders = segment_length(group.step) * group.from_prior.size
        steps = ladders * min(1.0, _mean_leaves(group) / _MANY_LEAVES)
        return min(_MOST_WALKING, int(_WALKING * steps)), min(full, int(_RACING * steps))

    def _full_race(self, group: Group) -> int:
        leaves = max(_mean_leaves(group), _FEW_LEAVES)
        return int(_FULL_RACE * self.problem.data.n_rows * leaves**2)

    def _graph(self, group: Group) -> Graph:
        if not has_graph(group):
            return Graph(Splits.blank(0, self.problem.model.rules.words))
        positions, tests, subsets, visits, *summary = (group.learned[key] for key, *_ in _OF_GRAPH)
        return Graph(Splits(positions, Rule(tests, subsets), visits), *map(float, summary))

    def _explorer(self, group: Group) -> Explorer:
        return Explorer(self._target, self._rules.kernel(group))

    @cached_property
    def _suits(self) -> bool:
        model = self.problem.model
        return (
            self.is_on_cpp
            and self.problem.data.n_rows <= _MOST_ROWS
            and model.constraints is None
            and model.rules.words <= plan.MOST_PROPOSED_WORDS
            and has_compiled_moves(self._target)
            and self._target.rows.form == "bitset"
        )

    @cached_property
    def _target(self) -> Target:
        return Target(self.problem.model, load_rows(self.problem))

    @cached_property
    def _rules(self) -> RuleAdaptation:
        return RuleAdaptation(self.problem)


def _mean_leaves(group: Group) -> float:
    return float(group.learned.get("graph_leaves", group.trees.n_leaves[:, 0].mean()))


def _pace(group: Group) -> Pace:
    lacks_trips = sum(sample.round_trips.mean() for sample in group.past) < _AMPLE_ROUND_TRIPS
    cold = _COLD if lacks_trips else _COLD_WITH_TRIPS
    jumps = max(1, round(cold * SWEEP * group.n_rungs / _STEPS_BETWEEN_JUMPS))
    return Pace(
        np.int32(_JUMPS_ALONE if group.n_rungs == 1 else jumps),
        np.int32(_STEPS_BETWEEN_JUMPS),
        np.int32(_WARM_STEPS * lacks_trips),
        np.array(_WARM_BETAS),
    )


def has_graph(group: Group) -> bool:
    return "graph_positions" in group.learned
