"""A short tree in words, and in plain values."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bcart_jax._data import labels_to_json
from bcart_jax._fitted.conditions import plain
from bcart_jax._fitted.exports import text_lines
from bcart_jax._fitted.nodes import counted, whole_if_possible
from bcart_jax._formatting import rate
from bcart_jax._present import markup
from bcart_jax._present.posterior import for_json, wrapped

if TYPE_CHECKING:
    from bcart_jax._search.short.result import ShortTree

_RIVALS = 3
_PER_ROW = {"rss": "mean squared error", "misclassified": "share misclassified"}


class LeafInWords(NamedTuple):
    rule: str
    rows: str
    value: str
    interval: str  # empty without resamples


def caveats(short: ShortTree) -> list[str]:
    """What the user must know before trusting the result."""
    found = []
    if not short.settled:
        found.append(
            f"The short tree is not settled: {short.agreeing} of {short.restarts} independent "
            "searches reached its score, so a slightly better tree may exist. "
            + ("Raise max_time." if short.is_cut_short else "Fewer leaves are easier to settle.")
        )
    if short.is_cut_short:
        found.append(
            f"The short tree's search stopped at the time limit, with {short.resamples} resamples "
            "begun. Its stability, intervals and held-out losses are rough, or missing."
        )
    return found


def leaves_in_words(short: ShortTree) -> list[LeafInWords]:
    if short.tree.event is not None:
        return [
            LeafInWords(
                leaf.rule,
                counted(leaf.rows).split()[0],
                f"{rate(leaf.rate)} {short.tree.nodes[0].event_name}",
                "" if math.isnan(leaf.lower) else f"{rate(leaf.lower)} to {rate(leaf.upper)}",
            )
            for leaf in short.leaf_table.itertuples()
        ]
    found = []
    for leaf in short.leaves.to_dict("records"):
        ends = leaf["lower"], leaf["upper"]
        width = ends[1] - ends[0] if ends[1] > ends[0] else abs(leaf["value"]) / 100
        value, lower, upper = (to_the_width(each, width) for each in (leaf["value"], *ends))
        value = f"{value} {plain(leaf['class'])}" if "class" in leaf else value
        interval = "" if math.isnan(ends[0]) else f"{lower} to {upper}"
        found.append(LeafInWords(leaf["rule"], counted(leaf["rows"]).split()[0], value, interval))
    return found


def sizes_in_words(short: ShortTree) -> list[tuple[str, ...]]:
    """A heading, and then a row for each size."""
    name = _PER_ROW.get(short.loss_name, f"mean {short.loss_name}")
    rows: list[tuple[str, ...]] = [("Leaves", name.capitalize(), "On held-out rows")]
    for size, loss, held_out, error in (short.sizes / short.tree.sums[0].sum()).itertuples():
        width = 4 * error if error > 0 else abs(loss) / 100
        own, new, spread = (to_the_width(each, width) for each in (loss, held_out, error))
        rows.append((str(size), own, "" if math.isnan(held_out) else f"{new} +/- {spread}"))
    return rows


def as_text(short: ShortTree) -> str:
    tree, settled = short.tree, "settled" if short.settled else "not settled"
    size, target = markup.leaves_in_words(tree.n_leaves), plain(tree.domain.target_name)
    sections = [f"Short tree for {target}: {size}, {settled}\n{_annotated_tree(short)}"]
    sections += map(wrapped, filter(None, [tree.domain.directions_in_words, tree.domain.leaf.note]))
    if tree.event is not None:
        sections.append(_event_table(short))
    if short.resamples:
        sections.append(
            wrapped(
                f"Stability is the share of {short.resamples} resamples of the rows whose own "
                "short tree makes that split too. Nine in ten of those cut in the range shown. A "
                "leaf's 90% interval allows for the tree's having been chosen on these rows."
            )
        )
        sections.append(aligned(sizes_in_words(short)))
    if short.rivals:
        lines = [f"{markup.percent(short.share)} of the resamples chose a tree like this. Others:"]
        lines += (
            f"  {markup.percent(rival.share):>4}  {rival.difference}"
            for rival in short.rivals[:_RIVALS]
        )
        sections.append("\n".join(lines))
    if short.back_end:
        sections.append(f"Back end of the search: {short.back_end}.")
    return "\n\n".join([*sections, *map(wrapped, caveats(short))])


def as_summary(short: ShortTree) -> dict[str, Any]:
    tree, slots = short.tree, short.tree.tree.positions.tolist()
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
    leaves = short.leaves.reset_index()
    if tree.domain.classes is not None:
        labels = labels_to_json(tree.domain.classes)["values"]
        leaves["class"] = np.array(labels, object)[short.leaf_values.outputs]
    summary = {
        "tree": tree.summary(),
        "settled": short.settled,
        "resamples": short.resamples,
        "back_end": short.back_end,
        "splits": splits,
        "leaves": leaves.to_dict("records"),
        **({} if tree.event is None else _event_summary(short)),
        "sizes": {
            size: row | {"tree": short.by_size[size - 1].summary()}
            for size, row in short.sizes.to_dict("index").items()
        },
        "share": short.share,
        "rivals": [
            {"tree": rival.tree.summary(), "share": rival.share, "difference": rival.difference}
            for rival in short.rivals
        ],
    }
    return for_json(summary)


def _event_summary(short: ShortTree) -> dict[str, Any]:
    tree, classes = short.tree, short.tree.domain.classes
    assert classes is not None
    labels = dict(zip(classes.tolist(), labels_to_json(classes)["values"], strict=True))
    table = short.leaf_table.reset_index().to_dict("records")
    leaves = (node for node in tree.nodes if node.is_leaf)
    for row, node in zip(table, leaves, strict=True):
        row["prediction"] = labels[node.prediction]
    return {"event": list(labels.values())[tree.event or 0], "leaf_table": table}


def _event_table(short: ShortTree) -> str:
    rows: list[tuple[str, ...]] = [("Rows", "Events", "Rate", "90% interval", "Lift", "Rule")]
    for words, leaf in zip(leaves_in_words(short), short.leaf_table.itertuples(), strict=True):
        events = counted(leaf.events).split()[0]
        rows.append(
            (words.rows, events, rate(leaf.rate), words.interval, f"{leaf.lift:.2f}", leaf.rule)
        )
    return aligned(rows)


def _annotated_tree(short: ShortTree) -> str:
    """The rules, with each split's notes beside its first branch, and each leaf's beside it."""
    nodes, splits = short.tree.nodes, markup.by_node(short.splits, "stability")
    leaves = dict(zip(short.leaves.index, leaves_in_words(short), strict=True))
    rows: list[tuple[str, ...]] = [("", "Stability", "Cut", "Leaf, 90% interval", "Twins")]
    for node, line in ((nodes[at], line) for at, line in text_lines(nodes).items()):
        stability = cuts = twins = interval = ""
        if node.parent is not None and nodes[node.parent].children[0] == node.id:
            split = splits[node.parent]
            stability = markup.percent(split["support"]) if short.resamples else ""
            cuts, twins = split["cuts"], ", ".join(map(plain, split["twins"]))
        if node.is_leaf and node.rate is None and leaves[node.id].interval:
            _, _, of_class = leaves[node.id].value.partition(" ")
            interval = f"{leaves[node.id].interval} {of_class}"
        rows.append((line, stability, cuts, interval, twins))
    return aligned(rows)


def aligned(rows: list[tuple[str, ...]]) -> str:
    """The first row is the heading. Columns with nothing under it are left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    lines = ("  ".join(("", *row)).rstrip() for row in zip(*padded, strict=True))
    return "\n".join(filter(None, lines))


def to_the_width(value: float, width: float) -> str:
    """With enough digits to show two of the width's."""
    if not (0 < width < math.inf and math.isfinite(value)):
        return f"{value:.4g}"
    decimals = 1 - math.floor(math.log10(width))
    if -9 <= decimals <= 9 and abs(value) < 1e15:
        return f"{value:.{max(decimals, 0)}f}"
    return f"{value:.{min(15, 2 + math.ceil(math.log10(max(abs(value) / width, 1))))}g}"
