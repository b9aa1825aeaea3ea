"""What each informed move is worth. Every mix goes on from the same warmed-up ladders."""

import time
from dataclasses import replace

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._sampler.adaptation.rules import RuleAdaptation
from bcart_jax._sampler.adaptation.trees import with_independence
from bcart_jax._sampler.diagnostics.verdict import judge
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.kernels.local_moves import MIX, LocalMoves, schedule_for
from bcart_jax._sampler.run import Settings
from bcart_jax._sampler.run.runner import Runner
from scripts.benchmark import cases
from scripts.benchmark.stepping import each_group, with_graphs
from scripts.benchmark.trial_moves import ALL_MOVES, TRIAL_MOVES, TrialMoves

NAMES = ["Hitters"]
_TRIAL_SHARE = 1 / 16


class _Mix(RuleAdaptation):
    def __init__(self, problem: Problem, learns_rules: bool, **shares: float) -> None:
        super().__init__(problem)
        self._learns_rules, self._mix = learns_rules, MIX | shares

    def kernel(self, group: Group) -> LocalMoves:
        usual, kind = super().kernel(group), TrialMoves if len(self._mix) > len(MIX) else LocalMoves
        learned = usual.learned if self._learns_rules else None
        return kind(learned, usual.pairs, schedule_for(self._mix, ALL_MOVES))


def measure(name: str, short: bool) -> cases.Rows:
    problem, steps = cases.load(name).problem(), 2**15 if short else 2**17
    runner = Runner(problem, Settings())
    rules, ladders, graphs, trees = runner.adaptations
    runner.adaptations = [rules, ladders]
    warm = runner.advance_to(runner.start(), steps)
    warm = each_group(
        warm, lambda own: with_independence(replace(own, settled=True, warm_up=steps))
    )
    trial_share = _TRIAL_SHARE * sum(MIX.values())
    mixes = {
        "The nine blind moves": [_Mix(problem, False, surrogate=0), ladders],
        "With the rule proposal": [_Mix(problem, True, surrogate=0), ladders],
        "With the surrogate move": [_Mix(problem, False), ladders],
        "With both": [_Mix(problem, True), ladders],
        "With both, and the independence move": [_Mix(problem, True), ladders, trees],
        "With both, and the graph move": [_Mix(problem, True), ladders, graphs],
    }
    for move in TRIAL_MOVES:
        mixes[f"With both, and {move}"] = [_Mix(problem, True, **{move: trial_share}), ladders]
    for label, adaptations in mixes.items():
        runner = Runner(problem, Settings())
        runner.adaptations = adaptations
        started = time.process_time()
        run = with_graphs(runner, warm) if graphs in adaptations else warm
        run = runner.advance_to(run, 2 * steps)
        seconds = time.process_time() - started
        verdict = judge(problem.data.schema, run)
        draws = float(np.sqrt(verdict.ess["leaf count"] * verdict.ess["root column"]))
        yield {
            "Table": name,
            "Moves": label,
            "CPU seconds": seconds,
            "Round trips": verdict.round_trips,
            "Effective draws": draws,
            "Draws a second": draws / seconds,
        }
