"""The steps by which a person changes a short tree."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._data.schema import column_position
from bcart_jax._errors import suggest
from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.nodes import Node
from bcart_jax._search.editing.bench import Bench
from bcart_jax._search.editing.rounding import round_cuts
from bcart_jax._search.short.competitors import (
    Competitor,
    change_in,
    competitors,
    first_branch,
    loss_of,
    nearest_competitors,
    search_under,
    ways_to_place,
)
from bcart_jax._search.short.conversion import convert_alone
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.edits import Edit
from bcart_jax._search.short.fit import rivals_of, stability_of
from bcart_jax._search.short.given_trees import recut
from bcart_jax._search.short.positions import is_under, moved, outside, with_sides_swapped
from bcart_jax._search.short.result import ShortTree
from bcart_jax._search.short.search import MOST_LEAVES
from bcart_jax._tree.arrays import MAX_DEPTH, to_splits
from bcart_jax._tree.rules import Rule, goes_left, make_rule

_JOBS_PER_LEAF = 256  # of a subtree's search, as in a fit's restart
_SIGNS_OF_A_RULE = "<", ">", "=", " in ", " is "


class Editor:
    """A step that is refused changes nothing."""

    def __init__(self, bench: Bench, short: ShortTree) -> None:
        self.bench, self.short, self.edits = bench, short, list(short.edits)
        self._found = bench.refitted(short.found)

    @property
    def tree(self) -> FittedTree:
        return self.edits[-1].tree if self.edits else self.short.found

    @property
    def fixed(self) -> set[int]:
        """The positions of those `top_splits` that no edit has touched."""
        top = self.bench.problem.top
        kept = to_splits(top).keys() & to_splits(self.tree.tree).keys() if top else set()
        return {at for at in kept if not any(is_under(at, own) for own in self._by_hand)}

    def competitors(self, node: Any) -> pd.DataFrame:
        position, bench, rows = self._node(node).position, self.bench, []
        own = bench.rows_at(self.tree)[position]
        loss = loss_of(bench.space, bench.refitted(self.tree))
        found = self._competitors(position)
        if position in to_splits(self.tree.tree):
            # With no rule that suits the splits below, a column shows its best without them.
            draft = Draft.of(outside(dict(bench.converted(self.tree).draft.splits()), position))
            done = [*self._barred_at(position, self._barred), *(each.column for each in found)]
            alone = competitors(bench.space, draft, position, done, len(self._names))
            found += [each._replace(loss=math.nan) for each in alone]
        for column, rule, other_loss, tree in found:
            codes = bench.codes_under(tree, column)
            stability = bench.stability(tree, position, own, codes)
            rows.append((self._names[column], rule, change_in(other_loss, loss), stability))
        table = pd.DataFrame(rows, columns=["column", "rule", "loss_change", "stability"])
        return table.astype({"loss_change": float, "stability": float})

    def split(self, node: Any, by: Any) -> None:
        own = self._node(node)
        if own.children:
            raise ValueError(f"Node {own.id} is split already. Use replace, or prune it first.")
        if self.tree.n_leaves >= MOST_LEAVES or own.depth >= MAX_DEPTH:
            raise ValueError(
                f"A short tree may have {MOST_LEAVES} leaves and depth {MAX_DEPTH}. Prune it first."
            )
        self._put("split", own, by)

    def replace(self, node: Any, by: Any) -> None:
        if (own := self._node(node)).is_leaf:
            raise ValueError(f"Node {own.id} is a leaf, and has no rule to replace. Use split.")
        self._put("replace", own, by)

    def prune(self, node: Any) -> None:
        if (own := self._node(node)).is_leaf:
            remedy = "" if own.parent is None else f" To merge it, prune node {own.parent}."
            raise ValueError(f"Node {own.id} is a leaf already.{remedy}")
        rules = self.bench.rules_of(self.tree)
        tree = self._checked(self.bench.fitted(outside(rules, own.position)), "Pruning it")
        merged = len(rules) - tree.n_leaves + 2
        said = f"Merged the {merged} leaves under node {own.id} ({self.tree.rule_of(own.id)})"
        by_hand = [at for at in self._by_hand if not is_under(at, own.position)]
        self._record("prune", own, None, said, tree, by_hand, self._barred_down_to(own), [own.id])

    def forbid(self, column: Any, under: Any) -> None:
        own, name = self._node(under), self._names[self._column(column)]
        position, tree, by_hand = own.position, self.bench.refitted(self.tree), self._by_hand
        rules = moved(self.bench.rules_of(tree), position, 1).values()
        is_used = any(rule.column in self._reading([name]) for rule in rules)
        barred = self._barred_down_to(own) if is_used else dict(self._barred)
        barred[position] = sorted({name, *barred.get(position, ())})
        said, changed = f"Forbade {name} under node {own.id}, where no split used it", []
        if is_used:
            tree = self._search_again(position, self._barred_at(position, barred))
            nodes = [node for node in tree.nodes if is_under(node.position, position)]
            by_hand = [at for at in by_hand if not is_under(at, position)]
            by_hand += [node.position for node in nodes if node.children]
            said = f"Searched again under node {own.id}, without {name}"
            changed = [node.id for node in nodes]
        is_new = position in by_hand and bool(changed)
        self._record("forbid", own, name, said, tree, by_hand, barred, changed, is_new)

    def round_cuts(self) -> None:
        tree, changed, left_alone = round_cuts(
            self.bench, self.bench.refitted(self.tree), self.fixed
        )
        said = f"Rounded {'; '.join(changed.values()) or 'no cut'}"
        said += f". Left alone: {'; '.join(left_alone.values())}" * bool(left_alone)
        self._record("round_cuts", None, None, said, tree, self._by_hand, self._barred, [*changed])

    def undo(self) -> None:
        if not self.edits:
            raise ValueError("There is no edit to undo: this is the tree that the search found.")
        self.edits.pop()

    def result(self) -> ShortTree:
        """With all that is known of the tree as it stands. The sizes stay those of the search."""
        bench, short, shown = (
            self.bench,
            self.short,
            self.bench.converted(self.bench.refitted(self.tree)),
        )
        problem, domain = bench.problem, shown.tree.domain
        resampled = bench.resampled and recut(bench.resampled, domain)
        others = [resampled.tree(index) for index in range(len(resampled))] if resampled else []
        tree, fields = bench.findings(shown, short)
        edits = [replace(edit, tree=recut(edit.tree, domain)) for edit in self.edits[:-1]]
        edits += [replace(edit, tree=tree) for edit in self.edits[-1:]]
        share, rivals = rivals_of(problem, bench.space.repeats, tree, others)
        return replace(
            short,
            **fields,
            by_size=[recut(each, domain) for each in short.by_size],
            stability=stability_of(problem, bench.space.ranks, tree, others, self.fixed),
            rivals=[rival._replace(tree=bench.with_bounds(rival.tree)) for rival in rivals],
            share=share,
            resampled=resampled,
            competitors=nearest_competitors(bench.space, shown) if others else None,
            edits=tuple(edits),
        )

    def _put(self, action: str, node: Node, by: Any) -> None:
        """A new rule at a node, above any subtrees that it has."""
        bench, position = self.bench, node.position
        rule = self._rule(node, by)
        rules = bench.rules_of(self.tree)
        column, ways = bench.problem.data.schema.columns[rule.column], [False]
        if rules.keys() & {2 * position, 2 * position + 1}:
            data, rows = bench.problem.data, bench.rows_at(self.tree)[position]
            old, new = (~goes_left(r, data.codes[r.column, rows]) for r in (rules[position], rule))
            shared = np.bincount(2 * old + new, data.weights[rows], 4).reshape(2, 2).astype(float)
            ways = ways_to_place(shared, column.categorical)
        masks, trees = bench.problem.model.rules.level_masks, []
        for is_swapped in ways:
            own = rules | {position: rule}
            if is_swapped and column.categorical:  # The levels change sides, so nothing else must.
                others = ~rule.subset & masks[rule.column]
                own[position] = make_rule(np.int64(rule.column), 0, not rule.missing_left, others)
            elif is_swapped:
                own = with_sides_swapped(own, position)
            trees.append(bench.fitted(own, [position]))
        allowed = [tree for tree in trees if not bench.objection(tree)]
        tree = min(allowed, key=lambda tree: loss_of(bench.space, tree), default=trees[0])
        text = first_branch(self._checked(tree, "That rule"), position)
        by_hand, barred = dict.fromkeys([*self._by_hand, position]), self._barred
        said = f"Split node {node.id} ({self.tree.rule_of(node.id)}) by {text}"
        if node.children:
            said = f"Replaced {first_branch(self.tree, position)} by {text}, at node {node.id}"
        if ways == [True]:
            by_hand = with_sides_swapped(by_hand, position)
            barred = with_sides_swapped(barred, position)
            said += ". Its subtrees changed sides, to stay with their rows"
        asked = self._names[by] if isinstance(by, Integral) else by and str(by)
        self._record(action, node, asked, said, tree, by_hand, barred, [node.id], True)

    def _rule(self, node: Node, by: Any) -> Rule:
        position, bench = node.position, self.bench
        if not isinstance(by, str | Integral | None):
            raise TypeError(f'`by` must be a column or a rule such as "age <= 30", not {by!r}.')
        text = by if isinstance(by, str) and by not in self._names else ""
        if any(sign in text for sign in _SIGNS_OF_A_RULE):
            rule = bench.read(text)
            self._check_use(int(rule.column), position)
            return rule
        only = None if by is None else self._check_use(self._column(by), position)
        if not (found := self._competitors(position, only)):
            rules = "No rule" if only is None else f"No rule on {self._names[only]!r}"
            raise ValueError(
                f"{rules} at node {node.id} leaves enough rows in every leaf (min_samples_leaf is "
                f"{bench.problem.min_samples_leaf:g})"
                + ", and keeps the directions" * bench.problem.is_monotone
                + (". Prune below it first." if node.children else ". Choose another.")
            )
        return bench.rules_of(found[0].tree)[position]

    def _competitors(self, position: int, only: int | None = None) -> list[Competitor]:
        if self.tree.n_leaves == MOST_LEAVES and position not in to_splits(self.tree.tree):
            return []
        every, draft = range(len(self._names)), self.bench.converted(self.tree).draft
        barred = self._barred_at(position, self._barred) if only is None else {*every} - {only}
        return competitors(self.bench.space, draft, position, barred, len(every))

    def _search_again(self, position: int, barred: Iterable[int]) -> FittedTree:
        """With the subtree that is modal, or else the largest below that which is allowed."""
        bench, space = self.bench, self.bench.space
        draft = bench.converted(self.tree).draft
        rest = outside(dict(draft.splits()), position)
        room = max(space.problem.max_leaves, draft.n_leaves) - len(rest)
        search = search_under(space, draft, position, [*barred], room)
        search.start()
        cost = space.leaf.step_cost if space.table.is_scored_in_jax else 1
        search.explore(math.ceil(_JOBS_PER_LEAF * room / math.sqrt(cost)))
        modal = search.modal or Draft.of({})
        sizes = search.tidied([each for each in search.by_size if each.n_leaves <= modal.n_leaves])
        for subtree in sizes[::-1] or [modal]:
            whole = Draft.of(rest | moved(dict(subtree.splits()), 1, position))
            new = moved(bench.rules_of(convert_alone(space, [whole])[0].tree), position, position)
            tree = bench.fitted(outside(bench.rules_of(self.tree), position) | new)
            if not bench.objection(tree):
                break
        return self._checked(tree, "Every subtree that was found without it")

    def _record(
        self,
        action: str,
        node: Node | None,
        by: str | None,
        said: str,
        tree: FittedTree,
        by_hand: Iterable[int],
        barred: Mapping[int, Sequence[str]],
        changed: Sequence[int],
        has_new_split: bool = False,
    ) -> None:
        bench, asked = self.bench, (action, node.id if node else None, by)
        cost = *bench.cost(tree, self._found), bench.rows_moved(tree, self._found)
        edit = Edit(*asked, f"{said}.", tree, sorted(by_hand), barred, changed, *cost)
        if node and has_new_split:
            rule, rows = bench.rules_of(tree)[node.position], bench.rows_at(tree)[node.position]
            codes = bench.problem.data.codes[rule.column]
            stability = bench.stability(recut(tree, bench.domain), node.position, rows, codes)
            edit = replace(edit, stability=stability, supported=bench.differs(tree, node.position))
        self.edits.append(edit)

    def _checked(self, tree: FittedTree, subject: str) -> FittedTree:
        if reason := self.bench.objection(tree):
            raise ValueError(f"{subject} would {reason}. The tree is as it was.")
        return tree

    def _node(self, node: Any) -> Node:
        nodes = self.tree.nodes
        if (
            not isinstance(node, Integral)
            or isinstance(node, bool)
            or node not in range(len(nodes))
        ):
            raise ValueError(
                f"This tree has no node {node!r}. Give an id from 0, the root, to {len(nodes) - 1}."
            )
        return nodes[int(node)]

    def _column(self, key: Any) -> int:
        if (position := column_position(key, self._names)) is None:
            raise ValueError(f"There is no column {key!r}.{suggest(str(key), self._names)}")
        return position

    def _check_use(self, column: int, position: int) -> int:
        name = self._names[column]
        if column in self._barred_at(position, self._barred):
            raise ValueError(f"An earlier edit forbids {name!r} there. Undo it, or choose another.")
        if self.bench.problem.model.rules.log_prior[column] == -math.inf:
            raise ValueError(
                f"No tree splits on {name!r}: it is left out, constant, or used by the leaves. "
                "Choose another."
            )
        return column

    def _barred_at(self, position: int, barred: Mapping[int, Sequence[str]]) -> list[int]:
        above = (names for at, names in barred.items() if is_under(position, at))
        return self._reading(name for names in above for name in names)

    def _barred_down_to(self, node: Node) -> dict[int, Sequence[str]]:
        """Once the nodes below that one are gone, it takes over what was forbidden at them."""
        below = moved(self._barred, node.position, 1).values()
        names = sorted({name for names in below for name in names})
        return outside(self._barred, node.position) | ({node.position: names} if names else {})

    def _reading(self, names: Iterable[str]) -> list[int]:
        """Those columns, and the oblique ones that have them as terms."""
        wanted, columns = {*names}, self.bench.problem.data.schema.columns
        return [at for at, own in enumerate(columns) if wanted & {own.name, *dict(own.terms)}]

    @property
    def _names(self) -> tuple[str, ...]:
        return self.bench.problem.data.schema.names

    @property
    def _by_hand(self) -> list[int]:
        return list(self.edits[-1].by_hand) if self.edits else []

    @property
    def _barred(self) -> Mapping[int, Sequence[str]]:
        return self.edits[-1].barred if self.edits else {}
