"""The account of a short tree."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from bcart_jax._data import labels_to_json
from bcart_jax._fitted.nodes import whole_if_possible
from bcart_jax._formatting import leaves_in_words, to_the_width
from bcart_jax._present import edits
from bcart_jax._present.account import Account, Grid, Part, Rules, Share
from bcart_jax._present.tree import Reading
from bcart_jax._present.wording import Wording
from bcart_jax._search.short import ShortTree
from bcart_jax._search.short.edits import edits_table
from bcart_jax._summaries.validation.result import SHORT

_PER_ROW = {"rss": "mean squared error", "misclassified": "share misclassified"}


class ShortAccount(Account, Reading):
    short: ShortTree
    no_split, no_gain = "has no split", edits.NO_GAIN

    @classmethod
    def of(cls, result: ShortTree) -> Self:
        return cls(result.tree, SHORT, result, Wording())

    @property
    def headline(self) -> str:
        size, settled = self.tree.n_leaves, "not " * (not self.short.settled) + "settled"
        settled = "edited" if self.short.edits else settled
        name = self.tree.domain.leaf.baseline_name
        subject = f"{self.target} against the baseline {name}" if name else self.target
        return self.no_segment or f"Short tree for {subject}: {leaves_in_words(size)}, {settled}"

    @property
    def notices(self) -> list[str]:
        return [*self.short.warnings, *edits.notices(self.short)]

    def _parts(self) -> Iterable[Part]:
        yield Rules(self.tree, self.stability_notes)
        yield self.leaves
        if self.tree.domain.leaf.baseline_name is not None and self.tree.n_leaves > 1:
            yield " ".join(self._range())
        yield from (*self._of_the_job(), *self.settings_in_words)
        yield from self.job_tables
        yield self.about_intervals * (self.tree.n_leaves > 1)
        yield from (self.record, self.no_gain * bool(self.short.edits))
        if self.short.resamples:
            yield from (self.stability, self.sizes(), self.rivals)
        if self.short.back_end:
            yield f"Back end of the search: {self.short.back_end}."

    @property
    def stability(self) -> str:
        stability = bool(self.stabilities) * (
            f"{self._what_stability_is} A column that divides the rows alike is named, and counts "
            "as the same split. "
        )
        differences = ("Sides differ" in self.splits.headings) * (
            "A split's sides differ if a search of noise would find so clear a gap less than once "
            "in 20 times. They can differ though its stability is low, where other splits would "
            "serve as well."
        )
        return (stability + differences).strip()

    @property
    def _what_stability_is(self) -> str:
        return (
            f"Stability is the share of {self.short.resamples} resamples of the rows whose own "
            "tree makes that split too. Nine in ten of those cut within the likely range."
        )

    def sizes(self, only: Sequence[int] = ()) -> Grid:
        name = _PER_ROW.get(self.short.loss_name, f"mean {self.short.loss_name}").capitalize()
        columns = ["loss", "held_out_loss", "error", "behind", "behind_error"]
        table, rows = self.short.sizes.reindex(columns=columns) / self.tree.sums[0].sum(), []
        for size, loss, held_out, error, *behind in (
            table.loc[sorted({*only})] if only else table
        ).itertuples():
            width = 4 * error if error > 0 else abs(loss) / 100
            own, new, spread = (to_the_width(each, width) for each in (loss, held_out, error))
            new = "" if math.isnan(held_out) else f"{new} +/- {spread}"
            gap = " +/- ".join(
                to_the_width(each, 4 * behind[1]) for each in behind if behind[1] > 0
            )
            rows.append(
                {"Leaves": str(size), name: own, "On held-out rows": new, "Behind the best": gap}
            )
        fixed = ", with no gain counted for the fixed splits" * bool(self.short.n_fixed)
        return Grid(
            rows, f"What a further leaf buys{' the search' * bool(self.short.edits)}{fixed}"
        )

    @property
    def record(self) -> Grid:
        return edits.record(self.short.edits)

    @property
    def competitors(self) -> Grid:
        if (table := self.short.competitors) is None:
            return Grid([])
        table = table.join(self.short.splits["rule"].rename("own")).reset_index()
        return edits.competitors(table, "What else could stand at each split")

    @property
    def rivals(self) -> Grid:
        found = [
            (rival.difference if rival.tree.n_leaves > 1 else self.no_split, rival.share)
            for rival in self.short.rivals
        ]
        shown = [("is like this", self.short.share), *found] if found else []
        rows = [{"A tree that": words, "Share": Share.of(share)} for words, share in shown]
        return Grid(rows, "What the resamples chose")

    def _values(self) -> dict[str, Any]:
        short, tree = self.short, self.tree
        leaves = short.leaves.reset_index()
        if tree.domain.classes is not None:
            labels = labels_to_json(tree.domain.classes)["values"]
            leaves["class"] = np.array(labels, object)[short.leaf_values.outputs]
        return {
            **self._of_the_search(),
            "back_end": short.back_end,
            "leaves": leaves.to_dict("records"),
            **({} if tree.event is None else self._of_the_event()),
            **self.job_values(),
            "sizes": {
                size: row | {"tree": short.by_size[size - 1].summary()}
                for size, row in short.sizes.to_dict("index").items()
            },
        }

    def _of_the_search(self) -> dict[str, Any]:
        short, tree, slots = self.short, self.tree, self.tree.tree.positions.tolist()
        splits = short.splits.reset_index().to_dict("records")
        for split in splits:
            node = tree.nodes[split["node"]]
            slot, condition = slots.index(node.position), tree.nodes[node.children[0]].condition
            assert condition is not None
            cuts = short.stability.cuts[slot]
            for name, cut in ("cut_lower", cuts[0]), ("cut_upper", cuts[-1]):
                has_cut = cut >= 0 and not condition.only_missingness
                split[name] = condition.column.cut_json(cut) if has_cut else None
            split |= {"position": node.position, "rows": whole_if_possible(node.rows)}
        return {
            "tree": tree.summary(),
            "settled": short.settled,
            "cut_short": bool(short.is_cut_short),
            "resamples": short.resamples,
            "splits": splits,
            "edits": edits_table(short.edits).reset_index().to_dict("records"),
            "share": short.share,
            "rivals": [
                {"tree": rival.tree.summary(), "share": rival.share, "difference": rival.difference}
                for rival in short.rivals
            ],
        }

    def _of_the_event(self) -> dict[str, Any]:
        tree, classes = self.tree, self.tree.domain.classes
        assert classes is not None
        labels = dict(zip(classes.tolist(), labels_to_json(classes)["values"], strict=True))
        table = self.short.leaf_table.reset_index().to_dict("records")
        for row in table:
            row["prediction"] = labels[tree.nodes[row["node"]].prediction]
        return {"event": list(labels.values())[tree.event or 0], "leaf_table": table}
