"""One restart on one sample. A trial changes a good subtree's root, regrows and polishes it."""

import heapq
import math
import random
from collections.abc import Callable, Iterable

from bcart_jax._search.short.changes import any_rule, nearby_rule, rotated
from bcart_jax._search.short.drafts import LEAF, Draft, column_of, grafted, join
from bcart_jax._search.short.editor import Editor
from bcart_jax._search.short.graph import Graph, Scored, rounding
from bcart_jax._search.short.jobs import Task
from bcart_jax._search.short.space import Space

_NEVER = -math.inf
_MOST_SWEEPS = 6
_HOPE = 3.0  # how far behind, in log weight or in errors, a tree is still worth another sweep
_AT_MODAL_SIZE = 0.7  # the share of the trials
_EXTRA_LEAF = 0.3  # the chance that a regrown subtree gets one
_RANK_TAIL = 2.0  # a rule is passed over for those behind it with the chance 2 ** -this
_STAY, _TWIG = 2.0, 0.2  # the odds of changing a node, and of a last split, to each split below
_LEAST_JOBS_PER_TRIAL = 4
_STAY_IF_FIXED = 0.01
_MOST_REPAIRS, _OTHER_COLUMNS = 4, 3
# The odds of each change, which follow how often it improved on a tree for the jobs that it took.
_CHANGES = {"nudge": 2, "insert": 2, "good column": 3, "any column": 1, "used column": 2}
_CHANGES_OF_ORDER = {"rotate": 3, "lift": 3, "lift and regrow": 2, "drop": 2}


class Search:
    """With `every_size` it works on all sizes, and otherwise on those near the modal one."""

    def __init__(
        self, space: Space, sample: int, seed: int, every_size: bool, is_late: Callable[[], bool]
    ) -> None:
        self.space, self.sample, self.every_size, self.is_late = space, sample, every_size, is_late
        self._random, self._editor = random.Random(seed), Editor(space, sample)
        self._objective = space.objective(sample)
        self._finished: set[bytes] = set()
        self._outlines: set[object] = set()  # of the finished trees
        self._polished: set[tuple[bytes, bytes]] = set()
        self._reset(gain=0.0)

    @property
    def best(self) -> dict[int, Scored]:
        """By size."""
        return self._graph.best

    @property
    def modal(self) -> Scored:
        if self.space.by_error:
            least = max(found.gain for found in self.best.values()) * (1 + 1e-9)
            return self.best[min(size for size, found in self.best.items() if found.gain >= least)]
        return max(self.best.values(), key=lambda found: found.value)

    def start(self, always: bool) -> Task[None]:
        """From a greedy tree, which also gives a shared variance its value."""
        if not always and self.is_late():
            return
        guide = 0.0 if self.space.by_error else self._graph.rate
        tree = yield from self._editor.grow(
            b"", self.space.constraints.top, self._graph.most_leaves, guide
        )
        yield from self._add_with_top(tree)
        if self._objective.shape and self.best:
            self._reset(self.modal.gain)
            yield from self._add_with_top(tree)

    def explore(self, jobs: int) -> Task[None]:
        """A trial that was made before needs no jobs, so a small problem takes fewer."""
        last = self._editor.jobs + jobs
        for _ in range(jobs // _LEAST_JOBS_PER_TRIAL):
            if self._editor.jobs >= last or self.is_late() or len(self.best) == 1:
                break
            size = self._choose_size()
            yield from self._finish_size(size)
            yield from self._try(size)
        yield from self._finish()

    def adopt(self, trees: Iterable[Draft], polished: int, always: bool = False) -> Task[None]:
        """Take in other searches' trees, and polish those that come closest to its own."""
        behind = []
        for tree in trees:
            if not always and self.is_late():
                return
            value, size = (yield from self._add(b"", tree)), tree.n_leaves
            if (
                value > _NEVER
                and size > 1
                and size in self.best
                and tree.outline() not in self._outlines
            ):
                lag = self.modal.value - self.best[size].value
                behind.append((self._graph.value(b"", size) - value + lag, tree))
        for _, tree in heapq.nsmallest(polished, behind):
            if not self.is_late():
                yield from self._polish(b"", tree)
        yield from self._finish()

    def _reset(self, gain: float) -> None:
        rate = self._objective.rate(gain)
        self._graph = Graph(self.space, self._objective, rate, self._editor.step)
        self._values: dict[tuple[bytes, bytes], float] = {}

    def _add(self, path: bytes, tree: Draft) -> Task[float]:
        if (key := (path, tree.code)) not in self._values:
            terms = yield from self._editor.evaluate(path, tree)
            self._values[key] = self._graph.add(path, tree, terms)
        return self._values[key]

    def _add_with_top(self, tree: Draft) -> Task[None]:
        """The fixed splits may be in order only by themselves."""
        yield from self._add(b"", tree)
        if self.space.constraints.fixed:
            yield from self._add(b"", self.space.constraints.top)

    def _finish(self) -> Task[None]:
        while not self.is_late():
            sizes = self.best if self.every_size else [self.modal.tree.n_leaves]
            unfinished = [size for size in sizes if self.best[size].tree.code not in self._finished]
            if not unfinished:
                return
            yield from self._finish_size(max(unfinished))

    def _finish_size(self, size: int) -> Task[None]:
        """Until no one rule, and no exchange of leaves, improves the best tree of a size."""
        while (found := self.best[size]).tree.code not in self._finished and not self.is_late():
            self._finished.add(found.tree.code)
            self._outlines.add(found.tree.outline())
            rate = self._objective.rate(found.gain)
            tree = yield from self._editor.sweep(b"", found.tree, rate, fine=True, wide=True)
            yield from self._add(b"", tree)
            yield from self._mend(b"", tree)
            # With every leaf split once more, the recursion can trade any split for a better one.
            tree = yield from self._editor.split_leaves(b"", tree, self._graph.rate)
            yield from self._add(b"", tree)
            for leaves in (
                (size, size + 1) if tree.rule and self.space.constraints.is_monotone else ()
            ):
                yield from self._mend(b"", self._graph.best_under(b"", tree.rule, leaves)[1])

    def _choose_size(self) -> int:
        modal, sizes = self.modal.tree.n_leaves, sorted(self.best)[1:]
        if self._random.random() < _AT_MODAL_SIZE and modal > 2:
            return modal
        if self.every_size:
            return self._random.choice(sizes)
        return min(sizes[-1], modal + self._random.randint(1, 3))

    def _choose_subtree(self, size: int) -> Task[tuple[Draft, bytes]]:
        """Walk down the graph, mostly by the best rules but at times by those that lag."""
        path, rng = b"", self._random
        while True:
            contenders = self._graph.contenders(path, size)
            rank = int(rng.paretovariate(_RANK_TAIL)) - 1
            tree = contenders[rank % len(contenders)].tree
            if rank and (path, tree.code) not in self._polished:
                self._polished.add((path, tree.code))
                yield from self._polish(path, tree)
            odds = [_TWIG if side.n_leaves == 2 else side.n_leaves - 1 for side in tree.sides]
            is_fixed = path in self.space.constraints.fixed
            stay = _STAY_IF_FIXED if is_fixed else _STAY / (1 + bool(rank))
            [branch] = rng.choices([*tree.branches(path), None], [*odds, stay])
            if branch is None:
                return tree, path
            size, path = branch[0].n_leaves, branch[1]

    def _try(self, n_leaves: int) -> Task[None]:
        graph, rng = self._graph, self._random
        old, path = yield from self._choose_subtree(n_leaves)
        extra = rng.random() < _EXTRA_LEAF or old.n_leaves == 2
        size = min(old.n_leaves + extra, graph.most_leaves - len(path) // self._editor.step)
        # The error alone is a poor guide to splits that will have others below them.
        guide = 0.0 if self.space.by_error and rng.random() < 0.5 else graph.rate
        tree = yield from self._change_root(path, old, guide)
        if tree.n_leaves > 2:
            yield from self._add(path, tree)
            tree = graph.without_idle_splits(path, tree)
            yield from self._add(path, tree)
            tree = graph.best_under(path, tree.rule, size)[1] if tree.rule else tree
        if tree.rule:
            yield from self._polish(path, (yield from self._editor.grow(path, tree, size, guide)))

    def _change_root(self, path: bytes, old: Draft, guide: float) -> Task[Draft]:
        if path in self.space.constraints.fixed:
            return old
        rng, editor = self._random, self._editor
        rules = [tree.rule for tree, _ in old.nodes() if tree.rule]
        odds = _CHANGES | _CHANGES_OF_ORDER if len(rules) > 1 else _CHANGES
        match rng.choices(list(odds), list(odds.values()))[0]:
            case "rotate":
                return rotated(old, rng)
            case "lift":
                return join(rng.choice(rules[1:]), old, old)
            case "lift and regrow":
                return join(rng.choice(rules[1:]), LEAF, LEAF)
            case "drop":
                return max(old.sides, key=lambda side: side.n_leaves + rng.random())
            case "nudge":  # The subtrees follow the cut before it may move back.
                moved = join(nearby_rule(self.space, old.rule, rng), *old.sides)
                return (yield from editor.sweep_sides(path, moved, guide, fine=True))
            case "insert":
                sides = rng.sample([old, LEAF], 2)
                found = yield from editor.refit(path, join(editor.no_rule, *sides), guide)
                return join(found.rule, *sides) if found.gain > _NEVER else LEAF
            case "good column":
                ranked = (yield from editor.refit(path, editor.stump, guide)).columns
                column = rng.choice([at for at in ranked if at >= 0] or [column_of(old.rule)])
                found = yield from editor.refit(path, editor.stump, guide, column)
                return join(found.rule, LEAF, LEAF) if found.gain > _NEVER else LEAF
            case "used column":
                column = column_of(rng.choice(rules))
            case _:
                column = rng.choice(self.space.usable_columns)
        return join(any_rule(self.space, column, rng), LEAF, LEAF)

    def _polish(self, path: bytes, tree: Draft) -> Task[None]:
        """Refit every rule in turn, for as long as the tree may yet become its size's best."""
        graph, size = self._graph, tree.n_leaves
        hope = _HOPE * (graph.rate if self.space.by_error else 1.0)
        value = yield from self._add(path, tree)
        for sweep in range(_MOST_SWEEPS):
            tree = yield from self._editor.sweep(path, tree, graph.rate, fine=sweep > 0)
            if not tree.rule:
                return
            yield from self._add(path, tree)
            before, (value, tree) = value, graph.best_under(path, tree.rule, size)
            behind, progress = graph.value(path, size) - value, value - before
            is_done = sweep > 0 and progress <= rounding(value)
            if value == _NEVER or is_done or behind > progress + hope:
                break
        yield from self._mend(path, tree)

    def _mend(self, path: bytes, tree: Draft) -> Task[None]:
        """While a tree would be its size's best but for a direction, try to put it in order."""
        graph, constraints = self._graph, self.space.constraints
        for _ in range(_MOST_REPAIRS * constraints.is_monotone):
            value, size = (yield from self._add(path, tree)), tree.n_leaves
            is_allowed = size <= graph.most_leaves - len(path) // self._editor.step
            if not is_allowed or value <= graph.value(path, size) or self.is_late():
                return
            if not (pairs := graph.violations(path, tree)):
                return
            pair, closer = self._random.choice(pairs), []
            others = yield from self._other_twigs(path, tree, pair)
            for other in (*constraints.repairs(path, tree, pair, self._random), *others):
                value = yield from self._add(path, other)
                if value > _NEVER and 0 < len(graph.violations(path, other)) < len(pairs):
                    closer.append((value, other))
            if not closer:
                return
            tree = max(closer)[1]

    def _other_twigs(self, path: bytes, tree: Draft, leaves: Iterable[bytes]) -> Task[list[Draft]]:
        """The tree with the last split above one of the leaves on each of the next best columns."""
        editor, rate, found = self._editor, self._graph.rate, []
        parents = {leaf[: -editor.step] for leaf in leaves} - self.space.constraints.fixed.keys()
        for at in [at for node, at in tree.nodes(path) if at in parents and node.n_leaves == 2]:
            ranked = (yield from editor.refit(at, editor.stump, rate)).columns
            for column in [column for column in ranked[: 1 + _OTHER_COLUMNS] if column >= 0]:
                rule = (yield from editor.refit(at, editor.stump, rate, column)).rule
                found.append(grafted(tree, at[len(path) :], join(rule, LEAF, LEAF)))
        return found
