"""Grows the graph of the graph move before each segment, from the group's own trees.

The graph is fixed while in use, and segments lengthen without bound, so adaptation fades.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bcart_jax._native import load_rows
from bcart_jax._sampler.adaptation.base import Adaptation
from bcart_jax._sampler.adaptation.ladder import on_ladder
from bcart_jax._sampler.adaptation.rules import RuleAdaptation
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.rounds import ends_round, segment_end, segment_length
from bcart_jax._sampler.kernels.base import SWEEP, Target
from bcart_jax._sampler.kernels.compiled_moves import has_compiled_moves
from bcart_jax._sampler.kernels.graph_move import Explorer, Graph, GraphMove, Pace
from bcart_jax._tree.arrays import concatenate, take
from bcart_jax._tree.rules import Rule

_MOST_ROWS, _MOST_LEAVES = 4096, 48  # A graph holds too little of a larger tree's posterior.
_FEW_LEAVES, _FEWEST_TRIPS = 16, 2  # Larger trees need so many for each restart, in a round.
_MOST_DRAWS = 2048
_LEAST_COOLED = 0.3  # The trees of hotter chains have little in common with the draws.
# Steps for each of the ladder's own: to explore, and of the cold chain.
_EXPLORING, _COLD = 0.5, 0.75
_MOST_EXPLORING = 1 << 24  # steps before a segment, which bounds the wait and the memory
_STEPS_BETWEEN_JUMPS = 64
# Trees take their shape on these rungs, so steps there are what makes round trips.
_WARM_BETAS, _WARM_STEPS = (0.2, 0.75), 2 * SWEEP
_AMPLE_ROUND_TRIPS = 8  # for each restart, in the last three quarters of the run


class GraphAdaptation(Adaptation):
    learns = (
        ("graph_positions", "uint32", "split"),
        ("graph_tests", "uint32", "split"),
        ("graph_subsets", "uint32", "split word"),
        ("graph_visits", "float32", "split"),
    )
    starts_late = True

    def start(self, group: Group) -> Group:
        own = {key for key, *_ in self.learns}
        return replace(group, learned={k: v for k, v in group.learned.items() if k not in own})

    def adapt(self, group: Group) -> Group:
        if has_graph(group):  # A run that goes on with another back end may have to do without.
            return self.explored(group) if self._suits else self.start(group)
        if ends_round(group.step) and self.is_due(group):
            return replace(self.explored(group), warm_up=group.step)  # Earlier draws are noisier.
        if ends_round(group.step) and self.needs_races(group):
            return self.explored(on_ladder(group, np.ones(1)))
        return group

    def needs_races(self, group: Group) -> bool:
        sizes = group.trees.n_leaves[:, 0]
        return (
            plan.has_proved_hard(self.problem, group.step, group.n_rungs, 1 / 32)
            and sizes.max() < self.problem.most_leaves
            and sizes.mean() <= _MOST_LEAVES
            and self._suits
        )

    def is_due(self, group: Group) -> bool:
        """Where the ladders seldom get about, a graph would gather a group's chains on the best
        family that it has found. Groups would then differ all the same, and predict worse.

        A cap that the trees press on is no price for each leaf, which a graph's sums assume.
        """
        sizes = group.trees.n_leaves[:, 0]
        return (
            plan.has_proved_hard(self.problem, group.step, group.n_rungs, 1 / 32)
            and not group.learned["independence"]
            and sizes.max() < self.problem.most_leaves
            and sizes.mean() <= _MOST_LEAVES
            and (sizes.mean() <= _FEW_LEAVES or group.last_trips >= _FEWEST_TRIPS * group.restarts)
            and group.betas[-1] == 0
            and self._suits
        )

    def explored(self, group: Group) -> Group:
        """With a graph for the coming segment. Warm chains' trees bring it what they have found."""
        end, words = segment_end(group.step), self.problem.model.rules.words
        betas, draws = group.ladders.betas, group.past_draws(_MOST_DRAWS)
        is_warm = betas > _LEAST_COOLED
        trees = concatenate([take(group.trees, is_warm), draws])
        betas = np.append(betas[is_warm], np.ones(len(draws.n_leaves)))
        steps = _exploring_steps(group)
        graph = self._graph(group) if has_graph(group) else Graph.blank(0, words)
        stream = group.seed << 32 ^ end
        positions, rules, visits = self._explorer(group).grown(graph, trees, betas, steps, stream, _racing_steps(group))
        keys = (key for key, *_ in self.learns)
        learned = dict(zip(keys, (positions, *rules, visits), strict=True))
        return replace(group, learned={**group.learned, **learned}, warm_up=group.step if group.n_rungs == 1 else group.warm_up)

    def is_on(self, group: Group) -> bool:
        return has_graph(group) and self._suits

    def kernel(self, group: Group) -> GraphMove:
        explorer = self._explorer(group)
        typical = take(group.past_draws(_MOST_DRAWS), np.s_[-1:])
        return GraphMove(
            explorer.moves, explorer.choices(self._graph(group), typical), _pace(group)
        )

    def extra_steps(self, group: Group) -> float:
        if not self.is_on(group):
            return 0.0
        pace, (least, most) = _pace(group), _WARM_BETAS
        n_warm = np.count_nonzero((least < group.betas) & (group.betas < most))
        in_a_sweep = int(pace.jumps * pace.cold_steps + n_warm * pace.warm_steps)
        exploring = (_exploring_steps(group) + _racing_steps(group)) / segment_length(group.step)
        return group.restarts * in_a_sweep / SWEEP + exploring

    def _graph(self, group: Group) -> Graph:
        positions, *rules, visits = (group.learned[key] for key, *_ in self.learns)
        return Graph(positions, Rule(*rules), visits)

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


import os
env = lambda k, v: float(os.environ.get(k, v))


def _racing_steps(group: Group) -> int:
    if not has_graph(group): return 500_000
    if group.n_rungs > 1 or not (ends_round(group.step) or group.step < 12000): return 0
    return int(min(24e6, env("RACE", 2.5) * 1e6 * (segment_length(group.step) / 2048) ** 1.6))


def _exploring_steps(group: Group) -> int:
    if group.n_rungs == 1:
        return int(env("STEPS", 1) * 1e6 * (segment_length(group.step) / 2048) ** 0.5)
    return min(
        _MOST_EXPLORING, int(_EXPLORING * segment_length(group.step) * group.from_prior.size)
    )


def _pace(group: Group) -> Pace:
    if group.n_rungs == 1:
        return Pace(np.int32(env("JUMPS", 8)), np.int32(env("COLD", 64)), np.int32(0), np.array(_WARM_BETAS))
    jumps = max(1, round(_COLD * SWEEP * group.n_rungs / _STEPS_BETWEEN_JUMPS))
    lacks_trips = sum(sample.round_trips.mean() for sample in group.past) < _AMPLE_ROUND_TRIPS
    warm_steps = np.int32(_WARM_STEPS * lacks_trips)
    return Pace(np.int32(jumps), np.int32(_STEPS_BETWEEN_JUMPS), warm_steps, np.array(_WARM_BETAS))


def has_graph(group: Group) -> bool:
    return "graph_positions" in group.learned
